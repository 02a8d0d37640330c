# Smoothed total variation of a colour image, its gradient, and a Hessian-vector product.
across = image[:-1, 1:, :] - image[:-1, :-1, :]
down = image[1:, :-1, :] - image[:-1, :-1, :]
edge = sqrt(sum(across * across + down * down, axis=2) + 0.01)
energy = sum((image - noisy)**2) / 2 + 0.2 * sum(edge)
slope = grad(energy, image)
curvature = grad(slope, image, head=step)
return energy, slope, curvature
