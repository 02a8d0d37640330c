"""What Python adds to a call: beside `gradfuse bench` on large inputs, and JAX on small ones."""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import timeit
import tomllib
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import gradfuse

BENCHES = Path(__file__).resolve().parents[3] / "benches"
sys.path.append(str(BENCHES / "race"))

from draw import draw  # noqa: E402
from measure import MEASURE_S, WARM_UP_S, median_time  # noqa: E402

# The most that a large call from Python may take, as a multiple of the command's time.
LARGEST_RATIO = 1.1
# The most that a small call of a traced function may add to its program.
LARGEST_ADDITION_S = 3e-6


def python_time(source: Path, inputs_file: Path) -> float:
    call = partial(gradfuse.compile(source.read_text()), **np.load(inputs_file))
    median_time(call, WARM_UP_S, 3)
    return median_time(call, MEASURE_S, 5)


def command_time(command: str, source: Path, inputs_file: Path) -> float:
    arguments = [command, "bench", str(source), "--inputs", str(inputs_file), "--json"]
    return float(json.loads(subprocess.check_output(arguments))["fused_s"])


def large_call(command: str, name: str, spec: dict[str, Any], rounds: int) -> bool:
    source = BENCHES / "workloads" / f"{name}.gf"
    arrays: dict[str, Any] = draw(spec, spec["sizes"][-1], spec["dtype"].replace("f", "float"))
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder) / "inputs.npz"
        np.savez(file, **arrays)
        # In turns, so that a drift in the machine's speed reaches both.
        turns = [
            (command_time(command, source, file), python_time(source, file)) for _ in range(rounds)
        ]
    native, python = map(statistics.median, zip(*turns, strict=True))
    print(
        f"{name:<20}{native * 1e3:>12.3f}{python * 1e3:>12.3f}{python / native:>8.2f}", flush=True
    )
    return bool(python <= LARGEST_RATIO * native)


def short_time(call: Callable[[], object]) -> float:
    return statistics.median(timeit.repeat(call, number=5000, repeat=15)) / 5000


def small_call() -> bool:
    # Imported last, so that its threads are not there while the large calls are timed.
    import jax

    gx, ograd = np.random.default_rng(0).uniform(-2, 2, (2, 16)).astype(np.float32)
    program = gradfuse.compile("-(gx * gx) * ograd")
    ours = short_time(lambda: program(gx=gx, ograd=ograd))
    jitted = jax.jit(lambda gx, ograd: -(gx * gx) * ograd)
    device_gx, device_ograd = jax.device_put((gx, ograd))
    theirs = short_time(lambda: jitted(device_gx, device_ograd).block_until_ready())
    print(f"16 elements: gradfuse {ours * 1e6:.2f} µs, JAX {jax.__version__} {theirs * 1e6:.2f} µs")
    return ours < theirs and small_function(gx, ograd)


def small_function(gx: Any, ograd: Any) -> bool:
    """What a traced function adds to its program, with two arrays and with containers."""
    plain = gradfuse.jit(lambda gx, ograd: -(gx * gx) * ograd)
    both = gradfuse.value_and_grad(lambda p, x: np.sum((p["w"] * x + p["b"]) ** 2))
    calls: list[tuple[str, gradfuse.Function[..., Any], tuple[Any, Any]]] = [
        ("two arrays", plain, (gx, ograd)),
        ("a dict in and out", both, ({"w": gx, "b": ograd}, gx)),
    ]
    added = []
    for name, function, args in calls:
        added.append(short_time(partial(function, *args)) - function.bench(*args).fused_seconds)
        print(f"a function of {name}: {added[-1] * 1e6:.2f} µs more than its program")
    return max(added) < LARGEST_ADDITION_S


def main() -> int:
    specs = tomllib.loads((BENCHES / "workloads" / "workloads.toml").read_text())
    parser = argparse.ArgumentParser(description=__doc__, epilog="Exits 1 if a target is missed.")
    parser.add_argument("command", help="the path of a release build of the gradfuse command")
    parser.add_argument("--only", nargs="*", choices=specs, default=list(specs), metavar="WORKLOAD")
    parser.add_argument("--rounds", type=int, default=3, help="default: %(default)s")
    args = parser.parse_args()
    print(f"{'workload':<20}{'bench, ms':>12}{'Python, ms':>12}{'ratio':>8}")
    met = [large_call(args.command, name, specs[name], args.rounds) for name in args.only]
    return 0 if all([*met, small_call()]) else 1


if __name__ == "__main__":
    sys.exit(main())
