# Many Lotka-Volterra systems, each with the gradient of its end to its own four rates.
def change(s):
    met = s[:, 0] * s[:, 1]
    return stack([rates[:, 0] * s[:, 0] - rates[:, 1] * met, rates[:, 3] * met - rates[:, 2] * s[:, 1]], axis=1)

h = 0.02
s = broadcast_to(array([1, 2]), (len(rates), 2))
for _ in range(200):
    a = change(s)
    b = change(s + h / 2 * a)
    c = change(s + h / 2 * b)
    s = s + h / 6 * (a + 2 * b + 2 * c + change(s + h * c))
gradient = grad(sum((s - 1)**2), rates)
