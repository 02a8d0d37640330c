# An Asian option on n paths of a stochastic volatility over 12 months, with first and second Greeks.
s = spot; a = log_volatility; total = 0
s = s * exp(exp(a) * z[0] * 0.29 - exp(2 * a) / 24); a = 0.9 * a + wobble * (w[0] - 0.6 * z[0]) - 0.16; total = total + s
s = s * exp(exp(a) * z[1] * 0.29 - exp(2 * a) / 24); a = 0.9 * a + wobble * (w[1] - 0.6 * z[1]) - 0.16; total = total + s
s = s * exp(exp(a) * z[2] * 0.29 - exp(2 * a) / 24); a = 0.9 * a + wobble * (w[2] - 0.6 * z[2]) - 0.16; total = total + s
s = s * exp(exp(a) * z[3] * 0.29 - exp(2 * a) / 24); a = 0.9 * a + wobble * (w[3] - 0.6 * z[3]) - 0.16; total = total + s
s = s * exp(exp(a) * z[4] * 0.29 - exp(2 * a) / 24); a = 0.9 * a + wobble * (w[4] - 0.6 * z[4]) - 0.16; total = total + s
s = s * exp(exp(a) * z[5] * 0.29 - exp(2 * a) / 24); a = 0.9 * a + wobble * (w[5] - 0.6 * z[5]) - 0.16; total = total + s
s = s * exp(exp(a) * z[6] * 0.29 - exp(2 * a) / 24); a = 0.9 * a + wobble * (w[6] - 0.6 * z[6]) - 0.16; total = total + s
s = s * exp(exp(a) * z[7] * 0.29 - exp(2 * a) / 24); a = 0.9 * a + wobble * (w[7] - 0.6 * z[7]) - 0.16; total = total + s
s = s * exp(exp(a) * z[8] * 0.29 - exp(2 * a) / 24); a = 0.9 * a + wobble * (w[8] - 0.6 * z[8]) - 0.16; total = total + s
s = s * exp(exp(a) * z[9] * 0.29 - exp(2 * a) / 24); a = 0.9 * a + wobble * (w[9] - 0.6 * z[9]) - 0.16; total = total + s
s = s * exp(exp(a) * z[10] * 0.29 - exp(2 * a) / 24); a = 0.9 * a + wobble * (w[10] - 0.6 * z[10]) - 0.16; total = total + s
s = s * exp(exp(a) * z[11] * 0.29 - exp(2 * a) / 24); a = 0.9 * a + wobble * (w[11] - 0.6 * z[11]) - 0.16; total = total + s
price = mean(softplus(20 * (total / 12 - 1))) / 20
delta = grad(price, spot); vega = grad(price, log_volatility); gwobble = grad(price, wobble)
gamma = grad(delta, spot); vanna = grad(delta, log_volatility)
return price, delta, vega, gwobble, gamma, vanna
