"""The third derivative of a custom activation on a million elements, beside eager PyTorch."""

import statistics
import timeit
from collections.abc import Callable
from functools import partial

import torch

import gradfuse.torch

Activation = Callable[[torch.Tensor], torch.Tensor]

fused = gradfuse.torch.function("x * tanh(softplus(x))")


def eager(x: torch.Tensor) -> torch.Tensor:
    return x * torch.tanh(torch.nn.functional.softplus(x))


def third_derivative(activation: Activation, x: torch.Tensor) -> torch.Tensor:
    value = activation(x)
    for order in (1, 2, 3):
        [value] = torch.autograd.grad(value.sum(), x, create_graph=order < 3)
    return value


def seconds(activation: Activation, x: torch.Tensor) -> float:
    times = timeit.repeat(partial(third_derivative, activation, x), number=1, repeat=40)
    return statistics.median(times[10:])


def main() -> None:
    x = torch.linspace(-6, 6, 1_000_000, requires_grad=True)
    exact = third_derivative(eager, x.double()).float()
    torch.testing.assert_close(third_derivative(fused, x), exact, rtol=0, atol=2e-6)
    slow, fast = seconds(eager, x), seconds(fused, x)
    print(f"eager {slow * 1e3:.2f} ms, fused {fast * 1e3:.2f} ms: {slow / fast:.1f} times as fast")


if __name__ == "__main__":
    main()
