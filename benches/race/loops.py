"""Times the programs in `../loops` beside jitted JAX, with its derivatives in reverse and forwards.

python loops.py path/to/gradfuse
"""

import argparse
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

import functions
import peer_jax
from measure import MEASURE_S, WARM_UP_S, median_time
from race import HERE, checked_bench, keep_memory
from report import digits

Arrays = dict[str, Any]
Function = Callable[..., Any]

# The functions that the programs are written after, and what those call their inputs and outputs.
JOBS = {
    functions.garch_newton: (["theta", "returns"], ["loss", "gradient", "curvature"]),
    functions.kalman_gradient: (["noise", "observed"], ["gradient"]),
    functions.predator_prey_batch: (["rates"], ["gradient"]),
    functions.asian_greeks: (["market", "noise"], ["greeks"]),
}


class Rival(NamedTuple):
    seconds: float
    first_seconds: float
    inputs: Arrays
    outputs: Arrays


def in_jax(job: Function, grad: Function) -> Rival:
    way = SimpleNamespace(
        grad=grad, hessian=lambda f: jax.jacfwd(grad(f)), scan=jax.lax.scan, vmap=jax.vmap
    )
    function, arguments = job(way, jnp, np.random.default_rng(0))
    jitted, given = jax.jit(function), peer_jax.load(arguments)

    def call() -> Any:
        return jax.block_until_ready(jitted(*given))

    start = time.perf_counter()
    results = jax.tree.leaves(call())
    first = time.perf_counter() - start
    median_time(call, WARM_UP_S, 3)
    input_names, output_names = JOBS[job]
    inputs = dict(zip(input_names, arguments, strict=True))
    outputs = dict(zip(output_names, results, strict=True))
    return Rival(median_time(call, MEASURE_S, 5), first, inputs, outputs)


def row(job: Function, command: list[str], scratch: Path) -> str:
    """The times of one job, once gradfuse agrees with JAX."""
    rivals = (in_jax(job, grad) for grad in (jax.grad, jax.jacfwd))
    theirs, their_first, arrays, expected = min(rivals, key=lambda rival: rival.seconds)
    source = HERE.parent / "loops" / f"{job.__name__}.gf"
    bench = checked_bench([*command, source], arrays, expected, "f64", scratch)
    ours, first = bench["fused_s"], bench["compile_s"]
    figures = [ours * 1e3, theirs * 1e3, theirs / ours, first * 1e3, their_first * 1e3]
    return f"| `{job.__name__}` | {' | '.join(map(digits, figures))} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("command", nargs=argparse.REMAINDER, help="gradfuse, and any flags for it")
    command = parser.parse_args().command or parser.error("give the gradfuse executable")
    keep_memory()
    rival = f"JAX {peer_jax.VERSION}"
    print(f"| job | gradfuse, ms | {rival}, ms | ratio | first call, ms | JAX's, ms |")
    print("| --- | ---: | ---: | ---: | ---: | ---: |")
    with tempfile.TemporaryDirectory() as folder:
        for job in JOBS:
            print(row(job, command, Path(folder)), flush=True)


if __name__ == "__main__":
    main()
