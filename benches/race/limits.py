"""How close each large workload is to the limits of the machine, and how it scales tenfold.

Usage: limits.py GRADFUSE. Prints two Markdown tables. Needs Linux, and nothing else running.
"""

import json
import math
import os
import subprocess
import sys
import tomllib
from typing import Any

from race import KEEP_MEMORY, WORKLOADS

ROUNDS = 3
CORES = len(os.sched_getaffinity(0))
# Their work grows with the square of `n`.
QUADRATIC = {"pairs_hvp"}

Record = dict[str, Any]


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


def streaming_time(gradfuse: str, moved: int) -> float:
    """The time of `a + b` on arrays that come to as many bytes."""
    length = max(moved // 12, 1)
    return bench(gradfuse, "-e", "a + b", f"a=f32[{length}]", f"b=f32[{length}]")["fused_s"]


def measure(gradfuse: str, name: str, spec: Record) -> tuple[str, str]:
    small, large = spec["sizes"]
    power = 2 if name in QUADRATIC else 1
    huge = round(large * math.pow(10, 1 / power))
    cached = bench(gradfuse, *arguments(name, spec, small), "--threads", "1")
    base, scaled = (bench(gradfuse, *arguments(name, spec, size)) for size in (large, huge))
    time, moved = base["fused_s"], scaled["fused_bytes"]
    memory = streaming_time(gradfuse, base["fused_bytes"])
    arithmetic = cached["fused_s"] * (large / small) ** power / CORES
    bound = "memory" if memory > arithmetic else "arithmetic"
    limits = [f"{t * 1e3:.2f}" for t in (time, memory, arithmetic)]
    growth = scaled["fused_s"] / time / (huge / large) ** power
    peak = peak_bytes(gradfuse, arguments(name, spec, huge))
    return (
        row(name, *limits, f"{max(memory, arithmetic) / time:.0%} of {bound}"),
        row(
            name,
            f"{scaled['fused_s'] * 1e3:.1f}",
            f"{growth:.2f}",
            f"{moved / scaled['fused_s'] / 1e9:.0f}",
            f"{moved / 1e6:.0f}",
            f"{peak / 1e6:.0f}",
        ),
    )


def row(*cells: str) -> str:
    return f"| {' | '.join(cells)} |"


def table(titles: list[str], rows: tuple[str, ...]) -> str:
    return "\n".join([row(*titles), row("---", *["---:"] * (len(titles) - 1)), *rows, ""])


def main(gradfuse: str) -> None:
    specs = tomllib.loads((WORKLOADS / "workloads.toml").read_text())
    drawn = {name: spec for name, spec in specs.items() if spec["group"] != "jobs"}
    limits, scaling = zip(*(measure(gradfuse, *each) for each in drawn.items()), strict=True)
    print(table(["workload", "ms", "memory, ms", "arithmetic, ms", "reaches"], limits))
    titles = ["workload", "ms", "time per element", "GB/s", "MB moved", "peak MB"]
    print(table(titles, scaling))


if __name__ == "__main__":
    main(sys.argv[1])
