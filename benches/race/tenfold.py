"""Runs each feature at its usual size and with ten times the work, each in a process of its own.

Needs Linux, the Python package and PyTorch. Prints one Markdown table.
"""

import argparse
import functools
import itertools
import multiprocessing
import resource
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import Any, NamedTuple

import gradfuse
import numpy as np

from measure import MEASURE_S, median_time
from race import HERE, keep_memory
from report import digits, duration, table

Call = Callable[[], object]


class Case(NamedTuple):
    """The work grows as the size to this `power`."""

    usual_size: int
    make: Callable[[int], Call]
    power: int = 1


class Cost(NamedTuple):
    first_seconds: float
    seconds: float
    added_bytes: int


def uniform(*shape: int) -> Any:
    return np.random.default_rng(shape).uniform(0.1, 0.3, shape)


def positions(count: int, end: int) -> Any:
    return np.random.default_rng(0).integers(0, end, count)


def text(source: str, **inputs: Any) -> Call:
    return lambda: compiled(source)(**inputs)


@functools.cache
def compiled(source: str) -> Any:
    return gradfuse.compile(source)


def loop(name: str, **inputs: Any) -> Call:
    return text((HERE.parent / "loops" / f"{name}.gf").read_text(), **inputs)


def traced(function: Callable[..., Any], *args: Any) -> Call:
    return functools.partial(gradfuse.grad(function), *args)


def recurrent_network(steps: int) -> Call:
    source = "h = 0 * x\nfor _ in range(STEPS):\n  h = tanh(h @ w + x)\ngrad(sum(h), w)"
    return text(source.replace("STEPS", str(steps)), x=uniform(64, 64), w=uniform(64, 64) / 16)


def delay_line(carries: int) -> Call:
    def loss(rate: Any, x: Any) -> Any:
        def step(line: Any, new: Any) -> Any:
            return (new + rate * line[-1], *line[:-1]), line[-1]

        return np.sum(gradfuse.scan(step, (x[0],) * carries, x)[1])

    return traced(loss, 0.5, uniform(2000))


def laplacian(coordinates: int) -> Call:
    source = "grad(mean(laplacian(tanh(tanh(x @ a) @ b) @ c, x, batch=1)**2), b)"
    weights = {"a": uniform(coordinates, 64) / coordinates, "b": uniform(64, 64), "c": uniform(64)}
    return text(source, x=uniform(1024, coordinates), **weights)


def python_loop(steps: int) -> Call:
    def loss(x: Any) -> Any:
        return np.sum(functools.reduce(lambda y, _: np.sin(y) + x, range(steps), x))

    return traced(loss, uniform(1000))


def python_writes(count: int) -> Call:
    def loss(x: Any) -> Any:
        y = np.zeros_like(x)
        for at in range(1, count):
            y[at] = 0.5 * y[at - 1] + x[at] ** 2
        return np.sum(y)

    return traced(loss, uniform(count))


def many_arguments(count: int) -> Call:
    arrays = {f"w{at}": uniform(64) for at in range(count)}
    return traced(lambda given: sum(np.sum(np.sin(w)) for w in given.values()), arrays)


def torch_step(points: int, layers: int) -> Call:
    import torch

    from torch_models import leaf, mlp, slope

    net, x = mlp([1, *[32] * layers, 1], torch.nn.Tanh), leaf(points, 1)

    @torch.compile(backend="gradfuse", options={"fallback": False})
    def loss(x: Any) -> Any:
        return slope(slope(net(x), x), x).square().mean()

    # Dynamo loads most of itself at its first use.
    torch.compile(lambda x: x + 1, backend="gradfuse")(x)
    return lambda: loss(x).backward()


FILL = "y = 0 * x\nfor t in range(1, len(x)):\n  y[t] = a * y[t - 1] + x[t]\ngrad(sum(y), x)"
REGRESSION = "hessian(sum(softplus(x @ beta)), beta)"
SOLVE = "grad(sum(solve(a + len(b) * eye(len(b)), b)**2), a)"
CASES = {
    "steps of `garch_newton`": Case(
        5000, lambda n: loop("garch_newton", theta=uniform(4), returns=uniform(n))
    ),
    "steps of `kalman_gradient`": Case(
        2000, lambda n: loop("kalman_gradient", noise=uniform(4), observed=uniform(n))
    ),
    "rows of `predator_prey_batch`": Case(
        10_000, lambda n: loop("predator_prey_batch", rates=uniform(n, 4))
    ),
    "paths of `asian_greeks`": Case(
        50_000, lambda n: loop("asian_greeks", market=1 + uniform(3), noise=uniform(64, n))
    ),
    "steps of a recurrent network": Case(500, recurrent_network),
    "elements that a loop fills": Case(100_000, lambda n: text(FILL, x=uniform(n), a=0.5)),
    "carries of a delay line": Case(20, delay_line),
    "rows looked up in an embedding": Case(
        32_768,
        lambda n: text("grad(sum(w[k]**2), w)", w=uniform(n, 64), k=positions(n, n)),
    ),
    "numbers assigned by index": Case(
        1_000_000,
        lambda n: text("y = 0 * x; y[k] = x; grad(y @ y, x)", x=uniform(n), k=positions(n, n)),
    ),
    "elements of a `cumsum`": Case(
        4_000_000, lambda n: text("grad(sum(cumsum(x)**2), x)", x=uniform(n))
    ),
    "elements of a `sort`": Case(200_000, lambda n: text("grad(sort(x) @ x, x)", x=uniform(n))),
    "small solves": Case(100_000, lambda n: text(SOLVE, a=uniform(n, 3, 3), b=uniform(3, 1))),
    "side of one solve": Case(512, lambda n: text(SOLVE, a=uniform(n, n), b=uniform(n, 1)), 3),
    "rows under a `hessian`": Case(
        20_000, lambda n: text(REGRESSION, x=uniform(n, 50), beta=uniform(50))
    ),
    "side of a `hessian`": Case(
        1000, lambda n: text(REGRESSION, x=uniform(200, n), beta=uniform(n) / n), 2
    ),
    "coordinates of a `laplacian`": Case(8, laplacian),
    "rows of a `vmap`": Case(
        50_000,
        lambda n: functools.partial(
            gradfuse.vmap(gradfuse.hessian(lambda f: np.linalg.det(f) ** 2)), uniform(n, 3, 3)
        ),
    ),
    "elements in f16": Case(
        4_000_000,
        lambda n: text("astype(grad(tanh(x), x), float16)", x=uniform(n).astype(np.float16)),
    ),
    "steps of a traced Python loop": Case(200, python_loop),
    "traced writes to one array": Case(100, python_writes),
    "arrays in a traced dict": Case(100, many_arguments),
    "points under PyTorch": Case(4096, lambda n: torch_step(n, layers=4)),
    "layers under PyTorch": Case(4, lambda n: torch_step(4096, layers=n)),
}


def peak_bytes() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024


def measure(name: str, size: int) -> Cost:
    call = CASES[name].make(size)
    before, start = peak_bytes(), time.perf_counter()
    call()
    first = time.perf_counter() - start
    return Cost(first, median_time(call, MEASURE_S, 3), peak_bytes() - before)


def cells(name: str, pool: ProcessPoolExecutor) -> list[str]:
    size, _, power = CASES[name]
    sizes = [size, round(size * 10 ** (1 / power))]
    usual, tenfold = pool.map(measure, itertools.repeat(name), sizes)
    return [
        name,
        " to ".join(f"{each:,}" for each in sizes),
        duration(usual.seconds),
        digits(tenfold.seconds / usual.seconds),
        duration(usual.first_seconds),
        duration(tenfold.first_seconds),
        digits(tenfold.added_bytes / 1e6),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="only cases whose name holds this text")
    names = [name for name in CASES if parser.parse_args().only in name]
    keep_memory()
    headings = ["what grows", "size", "a call", "growth", "first call", "at ten times", "MB added"]
    with ProcessPoolExecutor(
        1, multiprocessing.get_context("spawn"), max_tasks_per_child=1
    ) as pool:
        print(table("Features at ten times the work", headings, (cells(it, pool) for it in names)))


if __name__ == "__main__":
    main()
