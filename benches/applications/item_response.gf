# The likelihood of n answers by 5,000 people to 500 questions, its gradient, and a Newton product.
z = take(sharpness, item) * (take(ability, person) - take(difficulty, item))
loss = sum(softplus(z) - right * z)
gability = grad(loss, ability); gdifficulty = grad(loss, difficulty); gsharpness = grad(loss, sharpness)
curvature = grad(gability, ability, head=step)
return loss, gability, gdifficulty, gsharpness, curvature
