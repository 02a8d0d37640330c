"""Fits a negative binomial regression to data in chunks, on a local Dask cluster of two processes.

The chunks stay on the workers. Each step sends them the parameters, and adds up what comes back.
"""

from typing import Any

import numpy as np
from distributed import Client, LocalCluster
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import gammaln

import gradfuse

Array = NDArray[Any]

# The logarithm of the shape, and then the weights.
TRUTH = np.array([1.0, 0.5, -0.3, 0.2])
CHUNKS, ROWS = 8, 100_000


def loss(theta: Array, chunk: tuple[Array, Array]) -> Any:
    """Minus the log-likelihood of a chunk, up to a constant."""
    features, counts = chunk
    shape, log_mean = np.exp(theta[0]), features @ theta[1:]
    log_total = np.logaddexp(theta[0], log_mean)
    odds = shape * (theta[0] - log_total) + counts * (log_mean - log_total)
    return -np.sum(gammaln(counts + shape) - gammaln(shape) + odds)


def draw(seed: int) -> tuple[Array, Array]:
    rng = np.random.default_rng(seed)
    features = rng.normal(size=(ROWS, len(TRUTH) - 1))
    shape, mean = np.exp(TRUTH[0]), np.exp(features @ TRUTH[1:])
    return features, rng.negative_binomial(shape, shape / (shape + mean))


def evaluate(chunk: tuple[Array, Array], function: Any, theta: Array) -> Any:
    return function(theta, chunk)


def fit(client: Client) -> Any:
    chunks = client.map(draw, range(CHUNKS))
    # Dask supplies the parallelism. Each worker gets the function once, and so traces it once.
    both = gradfuse.jit(gradfuse.value_and_grad(loss), threads=1)
    function = client.scatter(both, broadcast=True)

    def mean_loss(theta: Array) -> tuple[float, Array]:
        parts = client.gather(client.map(evaluate, chunks, function=function, theta=theta))
        values, gradients = zip(*parts, strict=True)
        return sum(values) / (CHUNKS * ROWS), np.sum(gradients, axis=0) / (CHUNKS * ROWS)

    return minimize(mean_loss, np.zeros_like(TRUTH), jac=True, method="BFGS")


def main() -> None:
    cluster = LocalCluster(n_workers=2, threads_per_worker=1, dashboard_address=None)
    with cluster, Client(cluster) as client:
        result = fit(client)
    print(f"{result.nfev} passes over {CHUNKS * ROWS:,} rows: {result.x.round(3)}, of {TRUTH}")
    np.testing.assert_allclose(result.x, TRUTH, atol=0.02)


if __name__ == "__main__":
    main()
