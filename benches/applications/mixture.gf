# The likelihood of a mixture of 12 Gaussians in 16 dimensions, its gradient, and a Newton product.
z = (x[:, None, :] - centre) * exp(-log_scale)
joint = weight - logsumexp(weight) - sum(z * z / 2 + log_scale, axis=2)
loss = -mean(logsumexp(joint, axis=1))
gcentre = grad(loss, centre); gscale = grad(loss, log_scale); gweight = grad(loss, weight)
curvature = grad(gcentre, centre, head=step)
return loss, gcentre, gscale, gweight, curvature
