"""Trains a DeepXDE model of a steady flow through `gradfuse.torch.jit`, beside eager PyTorch.

The equations and the model are written as for DeepXDE alone. Only `accelerate` is new.
"""

import math
import os
import statistics
import timeit
from typing import Any

import numpy as np
import torch

import gradfuse.torch

os.environ["DDE_BACKEND"] = "pytorch"
import deepxde as dde

REYNOLDS = 20
DECAY = REYNOLDS / 2 - math.sqrt(REYNOLDS**2 / 4 + 4 * math.pi**2)


def accelerate(model: Any) -> None:
    """Replaces the training step of a model that has been compiled for DeepXDE."""
    outputs_and_losses = gradfuse.torch.jit(model.outputs_losses_train, fallback=False)

    def train_step(*batch: Any) -> None:
        def total_loss() -> Any:
            model.opt.zero_grad()
            total = outputs_and_losses(*batch)[1].sum()
            total.backward()
            return total

        model.opt.step(total_loss)
        if model.lr_scheduler is not None:
            model.lr_scheduler.step()

    model.train_step = train_step


def navier_stokes(x: Any, flow: Any) -> list[Any]:
    """The residuals of momentum and mass. The columns of `flow` are two speeds and a pressure."""

    def slope(of: int, along: int) -> Any:
        return dde.grad.jacobian(flow, x, i=of, j=along)

    def momentum(axis: int) -> Any:
        carried = flow[:, 0:1] * slope(axis, 0) + flow[:, 1:2] * slope(axis, 1)
        spread = sum(dde.grad.hessian(flow, x, component=axis, i=k, j=k) for k in (0, 1))
        return carried + slope(2, axis) - spread / REYNOLDS

    return [momentum(0), momentum(1), slope(0, 0) + slope(1, 1)]


def exact(x: Any) -> Any:
    """Kovasznay's flow behind a grid."""
    wake, angle = np.exp(DECAY * x[:, 0]), 2 * math.pi * x[:, 1]
    speeds = 1 - wake * np.cos(angle), DECAY / (2 * math.pi) * wake * np.sin(angle)
    return np.stack([*speeds, (1 - wake**2) / 2], axis=1)


def on_walls(region: Any, column: int) -> Any:
    return dde.icbc.DirichletBC(region, lambda x: exact(x)[:, [column]], lambda _, on: on, column)


def new_model() -> Any:
    dde.config.set_random_seed(0)
    region = dde.geometry.Rectangle([-0.5, -0.5], [1, 1.5])
    walls = [on_walls(region, column) for column in range(3)]
    data = dde.data.PDE(region, navier_stokes, walls, num_domain=2000, num_boundary=200)
    model = dde.Model(data, dde.nn.FNN([2, 50, 50, 50, 50, 3], "tanh", "Glorot normal"))
    model.compile("adam", lr=1e-3, verbose=0)
    return model


def step_seconds(model: Any) -> float:
    batch = model.data.train_next_batch()
    return statistics.median(timeit.repeat(lambda: model.train_step(*batch), number=1, repeat=30))


def main() -> None:
    eager, fused = new_model(), new_model()
    accelerate(fused)
    losses = [model.train(iterations=20, verbose=0)[1].loss_train for model in (eager, fused)]
    torch.testing.assert_close(*losses, rtol=1e-3, atol=0)
    slow, fast = step_seconds(eager), step_seconds(fused)
    print(f"eager {slow * 1e3:.1f} ms, fused {fast * 1e3:.1f} ms: {slow / fast:.1f} times as fast")


if __name__ == "__main__":
    main()
