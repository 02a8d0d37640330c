"""Race gradfuse against JAX and PyTorch on the programs in ../workloads."""

import argparse
import contextlib
import json
import os
import signal
import statistics
import subprocess
import sys
import tempfile
import tomllib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from draw import draw

HERE = Path(__file__).resolve().parent
WORKLOADS = HERE.parent / "workloads"
COMPILERS = ("jax", "jax-forward", "torch-compile")
PEERS = (*COMPILERS, "torch-eager")
FLAGS = {"gradfuse": (), "gradfuse-128": ("--simd", "128")}
# The largest error allowed, as a fraction of the output's largest magnitude.
TOLERANCE = {"f32": 1e-4, "f64": 1e-10}
PROCESS_LIMIT_S = 300
KEEP_MEMORY = "glibc.malloc.mmap_max=0:glibc.malloc.trim_threshold=0x7fffffffff"

Record = dict[str, Any]


def keep_memory() -> None:
    """Keep freed pages, here and in children. The process starts again to tell the C library."""
    if os.environ.get("GLIBC_TUNABLES") != KEEP_MEMORY:
        os.execve(sys.executable, sys.orig_argv, os.environ | {"GLIBC_TUNABLES": KEEP_MEMORY})


def execute(*command: object, scratch: Path) -> str:
    """Run a command with an empty compile cache and return what it printed."""
    env = os.environ | {
        "TORCHINDUCTOR_CACHE_DIR": tempfile.mkdtemp(dir=scratch),
        "TORCHINDUCTOR_VEC_ISA_OK": "1",  # skips a probe that users pay once per machine
    }
    pipe = subprocess.PIPE
    with subprocess.Popen(
        list(map(str, command)), stdout=pipe, stderr=pipe, text=True, env=env, process_group=0
    ) as child:
        try:
            out, err = child.communicate(timeout=PROCESS_LIMIT_S)
        finally:  # a compiler that it started must not run into the next timing
            with contextlib.suppress(ProcessLookupError):
                os.killpg(child.pid, signal.SIGKILL)
    if child.returncode:
        raise subprocess.CalledProcessError(child.returncode, child.args, out, err)
    return out


def worst_error(outputs_file: Path, reference_file: Path, dtype: str) -> float:
    """Infinite where an output is missing, not finite, or of the wrong shape or dtype."""
    worst = 0.0
    with np.load(outputs_file) as outputs, np.load(reference_file) as reference:
        for name, want in reference.items():
            got = outputs.get(name)
            if got is None or (got.shape, got.dtype) != (want.shape, dtype):
                return np.inf
            error = np.abs(got - want).max() / (np.abs(want).max() or 1.0)
            worst = max(worst, float(error) if np.isfinite(error) else np.inf)
    return worst


def checked_bench(
    command: Sequence[object], inputs: Record, expected: Record, dtype: str, scratch: Path
) -> Record:
    """What `bench` says of a program, once `run` agrees. `command` begins with gradfuse."""
    given, out, reference = (scratch / f"{stem}.npz" for stem in ("in", "out", "reference"))
    np.savez(given, **inputs)
    np.savez(reference, **expected)
    gradfuse, *arguments = *command, "--inputs", given
    execute(gradfuse, "run", *arguments, "--out", out, scratch=scratch)
    if (error := worst_error(out, reference, dtype.replace("f", "float"))) > TOLERANCE[dtype]:
        sys.exit(f"gradfuse is off by {error:.1e} in {dtype}: {arguments}")
    return dict(json.loads(execute(gradfuse, "bench", *arguments, "--json", scratch=scratch)))


def race(source: Path, spec: Record, size: int, field: list[str], gradfuse: str | None) -> Record:
    """Run each contender in turn. Only a right result keeps its times."""
    name, dtype = source.stem, spec["dtype"].replace("f", "float")
    arrays: dict[str, Any] = draw(spec, size, dtype)
    results: Record = {}
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        inputs, reference = scratch / "in.npz", scratch / "reference.npz"
        np.savez(inputs, **arrays)
        measure = (sys.executable, HERE / "measure.py")
        execute(*measure, "reference", source, inputs, reference, scratch=scratch)
        for who in field:
            out = scratch / f"{who}.npz"
            try:
                if who in FLAGS:
                    args = (source, "--inputs", inputs, *FLAGS[who])
                    execute(gradfuse, "run", *args, "--out", out, scratch=scratch)
                    bench = json.loads(execute(gradfuse, "bench", *args, "--json", scratch=scratch))
                    times = bench | {"run_s": bench["fused_s"]}
                else:
                    times = json.loads(execute(*measure, who, source, inputs, out, scratch=scratch))
                error = worst_error(out, reference, dtype)
                right = error <= TOLERANCE[spec["dtype"]]
                results[who] = (times if right else {}) | {"status": "ok" if right else "wrong"}
                results[who]["error"] = error if np.isfinite(error) else None
            except (subprocess.SubprocessError, OSError, ValueError, KeyError) as failure:
                alarm = getattr(failure, "returncode", 0) == -signal.SIGALRM
                late = alarm or isinstance(failure, subprocess.TimeoutExpired)
                results[who] = {"status": "timeout" if late else "failed"}
                if not late:
                    detail = getattr(failure, "stderr", None) or repr(failure)
                    print(f"{name} {size} {who}: {detail[-600:]}", file=sys.stderr)
    row = {"name": name, "group": spec["group"], "size": size, "results": results}
    timed = {who: result["run_s"] for who, result in results.items() if "run_s" in result}
    row["fastest"] = best = min(timed.keys() & PEERS, key=timed.__getitem__, default=None)
    if best and "gradfuse" in timed:
        row["ratio"] = timed[best] / timed["gradfuse"]
        if waits := [results[who]["compile_s"] for who in timed.keys() & COMPILERS]:
            row["first_call_ratio"] = min(waits) / results["gradfuse"]["compile_s"]
    return row


def table_line(row: Record) -> str:
    cells = [
        f"{r['run_s'] * 1e6:,.1f} ({r['compile_s']:.3g})" if "run_s" in r else r["status"]
        for r in row["results"].values()
    ]
    ratio = f"{row['ratio']:.2f}" if "ratio" in row else "-"
    return columns(row["name"], row["size"], *cells, row["fastest"] or "-", ratio)


def columns(name: str, size: object, *cells: str) -> str:
    return f"{name:<18}{size:>9}" + "".join(f"{cell:>21}" for cell in cells)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gradfuse", metavar="PATH", help="the gradfuse executable")
    parser.add_argument("--cranelift", action="store_true", help="also time it at --simd 128")
    parser.add_argument("--peers", default=",".join(PEERS), help="default: %(default)s")
    parser.add_argument("--workloads", metavar="FOLDER", type=Path, default=WORKLOADS)
    parser.add_argument("--only", metavar="NAME,...")
    parser.add_argument("--group", choices=("pointwise", "reduction", "network", "jobs"))
    parser.add_argument("--size", choices=("small", "large"), help="default: both")
    parser.add_argument("--json", metavar="FILE", type=Path, help="also write the results here")
    parser.add_argument("--keep-memory", action="store_true", help="reuse freed pages (glibc)")
    args = parser.parse_args()
    if args.keep_memory:
        os.environ["GLIBC_TUNABLES"] = KEEP_MEMORY
    specs = tomllib.loads((args.workloads / "workloads.toml").read_text())
    peers = [p for p in args.peers.split(",") if p]
    names = args.only.split(",") if args.only else list(specs)
    if unknown := {*peers} - {*PEERS} | {*names} - {*specs}:
        parser.error(f"no such peer or workload: {', '.join(sorted(unknown))}")
    sizes = {None: slice(None), "small": slice(1), "large": slice(-1, None)}[args.size]
    ours = list(FLAGS)[: 1 + args.cranelift] if args.gradfuse else []

    print("Microseconds per call (seconds for the first call). Ratio: fastest peer / gradfuse.")
    print(columns("workload", "n", *peers, *ours, "fastest", "ratio"))
    rows = []
    for name in (n for n in names if args.group in (None, specs[n]["group"])):
        for size in specs[name]["sizes"][sizes]:
            source = args.workloads / f"{name}.gf"
            rows.append(race(source, specs[name], size, peers + ours, args.gradfuse))
            print(table_line(rows[-1]), flush=True)
            if args.json:
                args.json.write_text(json.dumps(rows, indent=1) + "\n")
    for group in dict.fromkeys(row["group"] for row in rows):
        cases = [row for row in rows if row["group"] == group]
        if ratios := [row["ratio"] for row in cases if "ratio" in row]:
            mean = statistics.geometric_mean(ratios)
            print(f"{group}: geometric mean {mean:.2f} over {len(ratios)} of {len(cases)} cases")
    if ratios := [row["first_call_ratio"] for row in rows if "first_call_ratio" in row]:
        mean = statistics.geometric_mean(ratios)
        print(f"first call, quickest compiling peer / gradfuse: geometric mean {mean:.1f}")
    return any(row["results"][who]["status"] != "ok" for row in rows for who in ours)


if __name__ == "__main__":
    sys.exit(main())
