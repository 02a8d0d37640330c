# The sensitivities of an Asian option under constant elasticity of variance, from simulated paths.
spot, volatility, elasticity = market
s = spot * ones_like(noise[0]); path = []
for z in noise:
    s = maximum(s + volatility * s**elasticity * z / 8, 1e-3)
    path.append(s)
greeks = grad(mean(maximum(mean(stack(path), axis=0) - 1, 0)), market)
