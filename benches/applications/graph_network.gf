# A learned energy on the bonds of a crystal: its forces, and its gradient to the weights.
h = tanh(position @ lift)
message = silu(take(h @ w1, first) + take(h @ w2, second))
energy = sum(tanh(message @ w3))
force = -grad(energy, position)
glift = grad(energy, lift); g1 = grad(energy, w1); g2 = grad(energy, w2); g3 = grad(energy, w3)
return energy, force, glift, g1, g2, g3
