"""Times the programs in `../loops` beside jitted JAX, with its derivatives in reverse and forwards.

python loops.py path/to/gradfuse
"""

import argparse
import json
import sys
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
from race import HERE, TOLERANCE, execute, keep_memory, worst_error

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
    inputs, out, reference = (scratch / f"{stem}.npz" for stem in ("in", "out", "reference"))
    np.savez(inputs, **arrays)
    np.savez(reference, **expected)
    gradfuse, *flags = command
    arguments = (HERE.parent / "loops" / f"{job.__name__}.gf", "--inputs", inputs, *flags)
    execute(gradfuse, "run", *arguments, "--out", out, scratch=scratch)
    if (error := worst_error(out, reference, "float64")) > TOLERANCE["f64"]:
        sys.exit(f"{job.__name__}: gradfuse is off by {error:.1e}")
    bench = json.loads(execute(gradfuse, "bench", *arguments, "--json", scratch=scratch))
    ours, first = bench["fused_s"], bench["compile_s"]
    calls = f"{ours * 1e3:.3f} | {theirs * 1e3:.3f} | {theirs / ours:.1f}"
    return f"| `{job.__name__}` | {calls} | {first * 1e3:.0f} | {their_first * 1e3:.0f} |"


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
