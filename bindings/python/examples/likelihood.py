"""Fits a gamma distribution by Newton's method, with the score and the Hessian from one pass."""

import numpy as np

import gradfuse

# The parameters are logarithms, so that every step stays in range.
newton = gradfuse.compile("""
    shape = exp(a); rate = exp(b)
    likelihood = sum(shape * b + (shape - 1) * log(data) - rate * data - lgamma(shape))
    score = partials(likelihood, [a, b], order=1)
    curvature = partials(likelihood, [a, b], order=2)
    return score, curvature
""")


def main() -> None:
    truth = np.array([2.5, 0.5])
    data = np.random.default_rng(0).gamma(truth[0], 1 / truth[1], 1_000_000)
    logarithms = np.log([1.5, 1.5 / data.mean()])
    for _ in range(8):
        outputs = newton(a=logarithms[0], b=logarithms[1], data=data)
        hessian = outputs["curvature"][[[0, 1], [1, 2]]]
        logarithms -= np.linalg.solve(hessian, outputs["score"])
    estimates = np.exp(logarithms)
    errors = estimates * np.sqrt(np.diag(np.linalg.inv(-hessian)))
    for name, estimate, error in zip(["shape", "rate"], estimates, errors, strict=True):
        print(f"{name} = {estimate:.4f} ± {error:.4f}")
    np.testing.assert_array_less(np.abs(estimates - truth), 4 * errors)


if __name__ == "__main__":
    main()
