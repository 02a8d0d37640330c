# Negative binomial likelihood of each count, with its gradient and Hessian in the logarithms of
# the mean (eta) and of the size (s): one Newton step of a model that predicts both.
size = exp(s)
total = log(size + exp(eta))
ways = lgamma(count + size) - lgamma(size) - lgamma(count + 1)
loss = size * (total - s) + count * (total - eta) - ways
g_eta = grad(loss, eta); g_s = grad(loss, s)
h_eta_eta = grad(g_eta, eta); h_eta_s = grad(g_eta, s); h_s_s = grad(g_s, s)
return loss, g_eta, g_s, h_eta_eta, h_eta_s, h_s_s
