# What one step of Newton's method needs, for the likelihood of a GARCH(1, 1) model.
level, shock, memory, mean = theta
v = 1; loss = 0
for e in returns - mean:
    loss = loss + log(v) + e**2 / v
    v = level + shock * e * e + memory * v
gradient = grad(loss, theta)
curvature = hessian(loss, theta)
return loss, gradient, curvature
