"""Fits a gamma distribution by Newton's method, with standard errors from the Hessian."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import gammaln

import gradfuse

Array = NDArray[np.float64]


def likelihood(logarithms: Array, data: Array) -> Any:
    """The parameters are logarithms, so that every step stays in range."""
    shape, rate = np.exp(logarithms)
    return np.sum(shape * np.log(rate) + (shape - 1) * np.log(data) - rate * data - gammaln(shape))


@gradfuse.jit
def newton(logarithms: Array, data: Array) -> tuple[Array, Array]:
    """The next parameters, and the Hessian. Both derivatives come from one pass over the data."""
    score = gradfuse.grad(likelihood)(logarithms, data)
    hessian = gradfuse.hessian(likelihood)(logarithms, data)
    return logarithms - np.linalg.solve(hessian, score), hessian


def main() -> None:
    truth = np.array([2.5, 0.5])
    data = np.random.default_rng(0).gamma(truth[0], 1 / truth[1], 1_000_000)
    logarithms = np.log([1.5, 1.5 / data.mean()])
    for _ in range(8):
        logarithms, hessian = newton(logarithms, data)
    estimates = np.exp(logarithms)
    errors = estimates * np.sqrt(np.diag(np.linalg.inv(-hessian)))
    for name, estimate, error in zip(["shape", "rate"], estimates, errors, strict=True):
        print(f"{name} = {estimate:.4f} ± {error:.4f}")
    np.testing.assert_array_less(np.abs(estimates - truth), 4 * errors)


if __name__ == "__main__":
    main()
