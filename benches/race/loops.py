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
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.lax import scan

import peer_jax
from measure import MEASURE_S, WARM_UP_S, median_time
from race import HERE, TOLERANCE, execute, keep_memory, worst_error

Arrays = dict[str, Any]
Function = Callable[..., Any]


def garch_newton(grad: Function, theta: Any, returns: Any) -> Arrays:
    def loss(theta: Any) -> Any:
        level, shock, memory, mean = theta
        errors = returns - mean
        _, variance = scan(lambda v, e: (level + shock * e * e + memory * v, v), 1.0, errors)
        return jnp.sum(jnp.log(variance) + errors**2 / variance)

    curvature = jax.jacfwd(grad(loss))(theta)
    return {"loss": loss(theta), "gradient": grad(loss)(theta), "curvature": curvature}


def kalman_gradient(grad: Function, noise: Any, observed: Any) -> Arrays:
    move, see = np.array([[1, 0.1, 0], [0, 1, 0.1], [0, 0, 0.9]]), np.array([1.0, 0, 0])

    def loss(noise: Any) -> Any:
        def step(state: Any, y: Any) -> Any:
            mean, cover = move @ state[0], move @ state[1] @ move.T + jnp.diag(noise[:3])
            spread, miss = see @ cover @ see + noise[3], y - see @ mean
            gain = cover @ see / spread
            state = mean + gain * miss, cover - jnp.outer(gain, gain) * spread
            return state, jnp.log(spread) + miss * miss / spread

        return jnp.sum(scan(step, (np.zeros(3), np.eye(3)), observed)[1])

    return {"gradient": grad(loss)(noise)}


def predator_prey_batch(grad: Function, rates: Any) -> Arrays:
    def loss(rates: Any) -> Any:
        def change(s: Any) -> Any:
            met = s[0] * s[1]
            return jnp.stack([rates[0] * s[0] - rates[1] * met, rates[3] * met - rates[2] * s[1]])

        def step(s: Any, _: None, h: float = 0.02) -> Any:
            a = change(s)
            b = change(s + h / 2 * a)
            c = change(s + h / 2 * b)
            return s + h / 6 * (a + 2 * b + 2 * c + change(s + h * c)), None

        return jnp.sum((scan(step, np.array([1.0, 2]), None, length=200)[0] - 1) ** 2)

    return {"gradient": jax.vmap(grad(loss))(rates)}


def asian_greeks(grad: Function, market: Any, noise: Any) -> Arrays:
    def price(market: Any) -> Any:
        spot, volatility, elasticity = market

        def step(s: Any, z: Any) -> Any:
            s = jnp.maximum(s + volatility * s**elasticity * z / 8, 1e-3)
            return s, s

        path = scan(step, spot * jnp.ones_like(noise[0]), noise)[1]
        return jnp.mean(jnp.maximum(jnp.mean(path, axis=0) - 1, 0))

    return {"greeks": grad(price)(market)}


def draw(rng: np.random.Generator) -> dict[Function, Arrays]:
    """The inputs of each job."""
    return {
        garch_newton: {"theta": np.array([0.1, 0.1, 0.8, 0.01]), "returns": rng.normal(size=5000)},
        kalman_gradient: {"noise": np.array([0.1, 0.1, 0.1, 1]), "observed": rng.normal(size=2000)},
        predator_prey_batch: {"rates": rng.uniform(0.8, 1.2, (10_000, 4))},
        asian_greeks: {"market": np.array([1, 0.2, 0.7]), "noise": rng.normal(size=(64, 50_000))},
    }


def in_jax(job: Function, grad: Function, arrays: Arrays) -> tuple[float, float, Arrays]:
    """The seconds of a call and of the first, and the results."""
    given = dict(zip(arrays, peer_jax.load(list(arrays.values())), strict=True))
    jitted = jax.jit(lambda given: job(grad, **given))

    def call() -> Any:
        return jax.block_until_ready(jitted(given))

    start = time.perf_counter()
    results = call()
    first = time.perf_counter() - start
    median_time(call, WARM_UP_S, 3)
    return median_time(call, MEASURE_S, 5), first, results


def row(job: Function, arrays: Arrays, command: list[str], scratch: Path) -> str:
    """The times of one job, once gradfuse agrees with JAX."""
    ways = (in_jax(job, grad, arrays) for grad in (jax.grad, jax.jacfwd))
    theirs, their_first, expected = min(ways, key=lambda way: way[0])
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
        for job, arrays in draw(np.random.default_rng(0)).items():
            print(row(job, arrays, command, Path(folder)), flush=True)


if __name__ == "__main__":
    main()
