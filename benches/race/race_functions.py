"""Race Python functions under gradfuse against the best of JAX's ways, both called from Python."""

import argparse
import runpy
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import folx
import gradfuse
import jax
import jax.numpy as jnp
import numpy as np

from measure import MEASURE_S, median_time
from race import keep_memory
from report import digits

jax.config.update("jax_enable_x64", True)
jax.config.update("jax_cpu_enable_async_dispatch", False)

Function = Callable[..., Any]
TOLERANCE = {"float32": 1e-3, "float64": 1e-9}


def jax_way(grad: Function, hessian: Function, laplacian: Function) -> SimpleNamespace:
    shared = {"vmap": jax.vmap, "scan": jax.lax.scan, "reverse_grad": jax.grad}
    return SimpleNamespace(grad=grad, hessian=hessian, laplacian=laplacian, **shared)


RIVALS = {
    "jax": jax_way(jax.grad, jax.hessian, lambda f: lambda x: jnp.trace(jax.hessian(f)(x))),
    "jax-forward, folx": jax_way(
        jax.jacfwd,
        lambda f: jax.jacfwd(jax.jacfwd(f)),
        lambda f: lambda x: folx.forward_laplacian(f)(x).laplacian,
    ),
}


def measure(function: Function, arguments: list[Any], wait: Function) -> tuple[Any, float, float]:
    """The result, and the seconds of the first call and of a later one."""
    start = time.perf_counter()
    result = wait(function(*arguments))
    first = time.perf_counter() - start
    return result, first, median_time(lambda: wait(function(*arguments)), MEASURE_S, 5)


def rival(job: Function, way: SimpleNamespace) -> tuple[Any, float, float]:
    function, arguments = job(way, jnp, np.random.default_rng(0))
    return measure(jax.jit(function), jax.tree.map(jnp.asarray, arguments), jax.block_until_ready)


def ours(job: Function) -> tuple[Any, float, float]:
    names = {name: getattr(gradfuse, name) for name in ("grad", "hessian", "laplacian", "vmap")}
    way = SimpleNamespace(scan=gradfuse.scan, reverse_grad=gradfuse.grad, **names)
    function, arguments = job(way, np, np.random.default_rng(0))
    return measure(gradfuse.jit(function), arguments, lambda result: result)


def check(result: Any, expected: Any) -> None:
    for got, want in zip(jax.tree.leaves(result), jax.tree.leaves(expected), strict=True):
        bound = TOLERANCE[want.dtype.name] * float(abs(want).max())
        np.testing.assert_allclose(got, np.asarray(want), rtol=0, atol=bound, strict=True)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=Path, default=Path(__file__).with_name("functions.py"))
    parser.add_argument("--only", default="", help="only jobs whose name holds this text")
    parser.add_argument("--mean", type=float, default=4, help="the least geometric mean")
    parser.add_argument("--worst", type=float, default=1, help="the least single ratio")
    args = parser.parse_args()
    keep_memory()

    jobs = [job for job in runpy.run_path(str(args.jobs))["JOBS"] if args.only in job.__name__]
    print("| job | gradfuse, ms | JAX, ms | speed-up | first call, ms | JAX's, ms |")
    print("| --- | ---: | ---: | ---: | ---: | ---: |")
    ratios, waits = [], []
    for job in jobs:
        results, firsts, laters = zip(*(rival(job, way) for way in RIVALS.values()), strict=True)
        for result in results:
            check(result, results[0])
        try:
            result, first, later = ours(job)
            check(result, results[0])
        except Exception as failure:
            cells = [f"failed: {' '.join(str(failure).split())[:100]}"]
        else:
            ratios.append(min(laters) / later)
            waits.append(min(firsts) / first)
            figures = [later * 1e3, min(laters) * 1e3, ratios[-1], first * 1e3, min(firsts) * 1e3]
            cells = list(map(digits, figures))
        print(f"| `{job.__name__}` | {' | '.join(cells)} |", flush=True)
    if len(ratios) < len(jobs) or not jobs:
        print(f"{len(ratios)} of {len(jobs)} jobs are right")
        return 1
    mean, wait = statistics.geometric_mean(ratios), statistics.geometric_mean(waits)
    print(f"\nThe geometric mean is {digits(mean)}, and {digits(wait)} for the first call.")
    return int(mean < args.mean or min(ratios) < args.worst or wait < 10)


if __name__ == "__main__":
    sys.exit(main())
