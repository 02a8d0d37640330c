"""How close each workload is to the peak rates of the machine, at ten times its large size.

Usage: limits.py GRADFUSE. Prints a Markdown table. Needs Linux, GCC, and nothing else running.
"""

import json
import math
import os
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path
from typing import Any, NamedTuple

from race import KEEP_MEMORY, WORKLOADS
from report import digits, table

ROUNDS = 2
# Their work grows with the square of `n`.
QUADRATIC = {"pairs_hvp"}

Record = dict[str, Any]


class Peak(NamedTuple):
    """What all cores do in a second."""

    moved_bytes: float
    f32_operations: float


def measure_peak() -> Peak:
    # On some CPUs, GCC would otherwise take a chain of multiply-adds apart.
    flags = ["-O3", "-march=native", "-fopenmp", "--param=avoid-fma-max-bits=0"]
    with tempfile.TemporaryDirectory() as folder:
        built = Path(folder, "peak")
        subprocess.check_call(["gcc", *flags, Path(__file__).with_name("peak.c"), "-o", built])
        return Peak(*map(float, subprocess.check_output(built).split()))


def arguments(name: str, spec: Record, size: int) -> list[str]:
    values = []
    for key, (shape, low, high) in spec["inputs"].items():
        extents = [size if extent == "n" else extent for extent in shape]
        values.append(f"{key}=uniform({low}, {high}, {extents})")
    return [str(WORKLOADS / f"{name}.gf"), *values, "--dtype", spec["dtype"]]


def bench(gradfuse: str, *given: str) -> Record:
    """The best of a few runs, since noise only ever adds time."""
    command = [gradfuse, "bench", *given, "--json"]
    env = os.environ | {"GLIBC_TUNABLES": KEEP_MEMORY}
    runs: list[Record] = [
        json.loads(subprocess.check_output(command, env=env)) for _ in range(ROUNDS)
    ]
    return min(runs, key=lambda run: run["fused_s"])


def peak_bytes(gradfuse: str, given: list[str]) -> int:
    child = subprocess.Popen([gradfuse, "run", *given], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        raise SystemExit(f"{given[0]} failed")
    return usage.ru_maxrss * 1024


def operations(profile: Record) -> float:
    """One for each lane of each instruction. The profile counts two for that of a matmul."""
    return sum(
        step["gflop_per_s"] * 1e9 * step["time_s"] / (2 if "matmul" in step["name"] else 1)
        for step in profile["steps"]
    )


def cells(gradfuse: str, peak: Peak, name: str, spec: Record) -> list[str]:
    large = spec["sizes"][-1]
    power = 2 if name in QUADRATIC else 1
    # At the large size, much of a case may still be in the last cache.
    huge = round(large * math.pow(10, 1 / power))
    base = bench(gradfuse, *arguments(name, spec, large), "--profile")
    scaled = bench(gradfuse, *arguments(name, spec, huge))
    time = scaled["fused_s"]
    rate = peak.f32_operations / (2 if spec["dtype"] == "f64" else 1)
    figures = [
        100 * scaled["fused_bytes"] / time / peak.moved_bytes,
        100 * 10 * operations(base["profile"]) / time / rate,
        time / base["fused_s"],
        scaled["fused_bytes"] / 1e6,
        peak_bytes(gradfuse, arguments(name, spec, huge)) / 1e6,
    ]
    return [f"`{name}`", *map(digits, figures)]


def main(gradfuse: str) -> None:
    specs = tomllib.loads((WORKLOADS / "workloads.toml").read_text())
    drawn = {name: spec for name, spec in specs.items() if spec["group"] != "jobs"}
    peak = measure_peak()
    rates = [digits(rate / 1e9) for rate in peak]
    print(f"The peaks are {rates[0]} GB/s, and {rates[1]} billion operations a second in f32.\n")
    headings = ["workload", "% of bandwidth", "% of arithmetic", "growth", "MB moved", "peak MB"]
    lines = (cells(gradfuse, peak, *each) for each in drawn.items())
    print(table("Workloads at ten times the work", headings, lines))


if __name__ == "__main__":
    main(sys.argv[1])
