"""Times solves, factors, a running sum and a lookup, each with its gradient, beside jitted JAX.

python arrays.py path/to/gradfuse
"""

import argparse
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import peer_jax
from measure import MEASURE_S, WARM_UP_S, median_time
from race import TOLERANCE, checked_bench, keep_memory
from report import digits

Arrays = dict[str, Any]


@dataclass(frozen=True)
class Job:
    """The loss is `sum(y * y)`, and its gradient is taken to each array of floats."""

    name: str
    text: str
    function: Callable[..., Any]
    draw: Callable[[np.random.Generator], Arrays]


def systems(batch: tuple[int, ...], side: int) -> Callable[[np.random.Generator], Arrays]:
    def draw(rng: np.random.Generator) -> Arrays:
        noise = rng.normal(size=(*batch, side, side)) / (4 * side**0.5)
        a = rng.permuted(np.broadcast_to(np.arange(side), (*batch, side)), axis=-1)
        return {"a": np.eye(side)[a] + noise / 2, "b": rng.normal(size=(*batch, side, 1))}

    return draw


def definite(rng: np.random.Generator) -> Arrays:
    root = rng.normal(size=(20_000, 6, 6))
    return {"a": root @ root.mT / 6 + np.eye(6), "w": rng.normal(size=(6, 6))}


def lookup(rng: np.random.Generator) -> Arrays:
    return {"table": rng.normal(size=(50_000, 64)), "k": rng.integers(0, 50_000, (256, 128))}


JOBS = [
    Job("100,000 solves of 3x3", "solve(a, b)", jnp.linalg.solve, systems((100_000,), 3)),
    Job(
        "20,000 Cholesky factors of 6x6",
        "cholesky((a + a.mT) / 2) * w",  # JAX makes its matrix symmetric first.
        lambda a, w: jnp.linalg.cholesky(a) * w,
        definite,
    ),
    Job("cumsum of 4M", "cumsum(a)", jnp.cumsum, lambda rng: {"a": rng.normal(size=1 << 22)}),
    Job("32,768 rows of an embedding", "table[k]", lambda table, k: table[k], lookup),
    Job("one solve of 512x512", "solve(a, b)", jnp.linalg.solve, systems((), 512)),
]


def floats(arrays: Arrays) -> list[str]:
    return [name for name, array in arrays.items() if array.dtype.kind == "f"]


def jitted(job: Job, arrays: Arrays) -> Callable[[], Arrays]:
    def loss(varied: Arrays, given: Arrays) -> Any:
        return jnp.sum(job.function(**varied, **given) ** 2)

    @jax.jit
    def run(varied: Arrays, given: Arrays) -> Arrays:
        value, slopes = jax.value_and_grad(loss)(varied, given)
        return {"loss": value} | {f"d{name}": slope for name, slope in slopes.items()}

    given = dict(zip(arrays, peer_jax.load(list(arrays.values())), strict=True))
    varied = {name: given.pop(name) for name in floats(arrays)}
    return lambda: jax.block_until_ready(run(varied, given))


def program(job: Job, arrays: Arrays) -> str:
    slopes = "".join(f"d{name} = grad(loss, {name}); " for name in floats(arrays))
    names = ", ".join(f"d{name}" for name in floats(arrays))
    return f"y = {job.text}; loss = sum(y * y); {slopes}return loss, {names}"


def times(job: Job, dtype: str, gradfuse: str, scratch: Path) -> tuple[float, float]:
    """The seconds of a call in gradfuse and in JAX, once gradfuse agrees with JAX in f64."""
    drawn, name = job.draw(np.random.default_rng(0)), dtype.replace("f", "float")
    arrays = drawn | {key: drawn[key].astype(name) for key in floats(drawn)}
    widened = arrays | {key: arrays[key].astype(np.float64) for key in floats(drawn)}
    command = gradfuse, "-e", program(job, arrays)
    ours = checked_bench(command, arrays, jitted(job, widened)(), dtype, scratch)["fused_s"]
    call = jitted(job, arrays)
    median_time(call, WARM_UP_S, 3)
    return ours, median_time(call, MEASURE_S, 5)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("gradfuse", help="the gradfuse executable")
    gradfuse = parser.parse_args().gradfuse
    keep_memory()
    print(f"| with its gradient | dtype | gradfuse, ms | JAX {peer_jax.VERSION}, ms | ratio |")
    print("| --- | --- | ---: | ---: | ---: |")
    with tempfile.TemporaryDirectory() as folder:
        for job in JOBS:
            for dtype in TOLERANCE:
                ours, theirs = times(job, dtype, gradfuse, Path(folder))
                cells = " | ".join(map(digits, [ours * 1e3, theirs * 1e3, theirs / ours]))
                print(f"| {job.name} | {dtype} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
