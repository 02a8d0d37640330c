"""Time one peer on one program: measure.py PEER PROG.gf IN.npz OUT.npz. Prints one JSON object."""

import importlib
import json
import os
import resource
import signal
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from program import Program

COMPILE_LIMIT_S = 90
WARM_UP_S, MEASURE_S = 0.1, 0.4


def median_time(call: Callable[[], Any], seconds: float, least: int) -> float:
    times: list[float] = []
    end = time.perf_counter() + seconds
    while (start := time.perf_counter()) < end or len(times) < least:
        call()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def limit_memory() -> None:
    """Fail rather than swap: take half of the machine at most, and no more than `ulimit -d`."""
    half = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 2
    given, _ = resource.getrlimit(resource.RLIMIT_DATA)
    limit = half if given == resource.RLIM_INFINITY else min(half, given)
    resource.setrlimit(resource.RLIMIT_DATA, (limit, limit))


def main(peer: str, source: str, inputs_file: str, outputs_file: str) -> None:
    """The peer `reference` is `jax` in float64, untimed."""
    limit_memory()
    reference = peer == "reference"
    if peer == "jax-forward":  # the expert's variant; XLA otherwise stops at 256-bit vectors
        os.environ.setdefault("XLA_FLAGS", "--xla_cpu_prefer_vector_width=512")
    module = importlib.import_module("peer_torch" if peer.startswith("torch") else "peer_jax")
    program = Program(Path(source).read_text())
    inputs = dict(np.load(inputs_file))
    if reference:
        inputs |= {k: v.astype("f8") for k, v in inputs.items() if v.dtype.kind == "f"}
    arrays = module.load([inputs[name] for name in program.inputs])

    signal.alarm(0 if reference else COMPILE_LIMIT_S)  # fatal, so it also stops native code
    start = time.perf_counter()
    call = module.build(peer, program, arrays)
    outputs = call()
    result = {"version": module.VERSION, "compile_s": time.perf_counter() - start}
    signal.alarm(0)

    named: dict[str, Any] = dict(zip(program.outputs, map(np.asarray, outputs), strict=True))
    np.savez(outputs_file, **named)
    del outputs, named
    if not reference:
        median_time(call, WARM_UP_S, 3)
        result["run_s"] = median_time(call, MEASURE_S, 5)
    print(json.dumps(result))


if __name__ == "__main__":
    main(*sys.argv[1:])
