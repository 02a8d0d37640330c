"""Race a float32 training step under the gradfuse backend against eager PyTorch and Inductor."""

import argparse
import os
import statistics
import tempfile
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch.fx.experimental.proxy_tensor import make_fx

from race import keep_memory
from report import digits
from torch_models import MODELS, Case

Step = Callable[[], list[Any]]

ROUNDS, ROUND_S, SETTLE_S = 5, 0.15, 0.03


def contenders(make: Callable[[], Case]) -> list[Step]:
    """Eager, Inductor and gradfuse. Each step gives the loss and the parameters' gradients."""
    torch.manual_seed(0)
    torch.compiler.reset()
    loss_of, args, parameters = make()

    def train(function: Callable[..., Any]) -> list[Any]:
        for tensor in (*args, *parameters):
            tensor.grad = None
        loss = function(*args)
        loss.backward()
        return [loss, *(tensor.grad for tensor in parameters)]

    def whole_step(*inputs: torch.Tensor) -> list[Any]:
        loss = loss_of(*inputs)
        return [loss, *torch.autograd.grad(loss, parameters, allow_unused=True)]

    # Inductor refuses a double backward, so it gets the step with every gradient expanded.
    expanded = make_fx(whole_step)(*args)
    inductor = torch.compile(expanded, fullgraph=True, options={"fallback_random": True})
    fused = torch.compile(loss_of, backend="gradfuse", options={"fallback": False})
    return [
        partial(train, loss_of),
        partial(torch.no_grad()(inductor), *args),
        partial(train, fused),
    ]


def first_call(step: Step) -> tuple[list[Any], float]:
    torch.manual_seed(1)
    start = time.perf_counter()
    return step(), time.perf_counter() - start


def check(results: list[Any], expected: list[Any]) -> None:
    for got, want in zip(results, expected, strict=True):
        bound = 0 if want is None else 5e-3 * max(want.abs().max().item(), 1e-2)
        torch.testing.assert_close(got, want, rtol=0, atol=bound)


def median_times(steps: list[Step]) -> list[float]:
    """The steps take turns, so that a slow spell of the machine falls on all of them."""
    times: list[list[float]] = [[] for _ in steps]
    for step, kept in list(zip(steps, times, strict=True)) * ROUNDS:
        begin = time.perf_counter()
        while (start := time.perf_counter()) < begin + ROUND_S or not kept:
            step()
            if start > begin + SETTLE_S:
                kept.append(time.perf_counter() - start)
    return [statistics.median(kept) for kept in times]


def race(only: str) -> None:
    print(
        "| model | gradfuse, ms | against eager | against Inductor | first call, s | Inductor's |"
    )
    print("| --- | ---: | ---: | ---: | ---: | ---: |")
    ratios = []
    for make in [make for make in MODELS if only in make.__name__]:
        steps = contenders(make)
        results, waits = zip(*map(first_call, steps), strict=True)
        for result in results[1:]:
            check(result, results[0])
        eager, inductor, fused = median_times(steps)
        ratios.append((eager / fused, inductor / fused))
        figures = map(digits, [fused * 1e3, *ratios[-1], waits[2], waits[1]])
        print(f"| `{make.__name__}` | {' | '.join(figures)} |", flush=True)
    means = [digits(statistics.geometric_mean(column)) for column in zip(*ratios, strict=True)]
    print(f"| geometric mean | | {' | '.join(means)} | | |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="only models whose name holds this text")
    only = parser.parse_args().only
    keep_memory()
    with tempfile.TemporaryDirectory() as folder:
        # A first call must not find the code of an earlier run.
        os.environ["TORCHINDUCTOR_CACHE_DIR"] = folder
        race(only)


if __name__ == "__main__":
    main()
