# Lennard-Jones energy and forces over a neighbour list, which names each close pair once.
d = take(position, first) - take(position, second)
inverse6 = (1 / sum(d * d, axis=1))**3
energy = sum(4 * inverse6 * (inverse6 - 1))
force = -grad(energy, position)
return energy, force
