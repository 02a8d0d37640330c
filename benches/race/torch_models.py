"""PyTorch models that differentiate inside their loss. Each gives `(loss, args, parameters)`."""

import math
from collections.abc import Callable
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

Case = tuple[Callable[..., Any], tuple[Tensor, ...], list[Tensor]]


def mlp(widths: list[int], activation: Callable[[], nn.Module]) -> nn.Sequential:
    layers = [m for a, b in pairwise(widths) for m in (nn.Linear(a, b), activation())]
    return nn.Sequential(*layers[:-1])


def slope(y: Tensor, x: Tensor) -> Tensor:
    return torch.autograd.grad(y, x, torch.ones_like(y), create_graph=True)[0]


def leaf(*shape: int) -> Tensor:
    return torch.randn(shape, requires_grad=True)


def burgers() -> Case:
    """A PINN of second order, with each coordinate in a tensor of its own."""
    net = mlp([2, 20, 20, 20, 1], nn.Tanh)

    def loss(x: Tensor, t: Tensor, edge: Tensor, wanted: Tensor) -> Tensor:
        u = net(torch.cat([x, t], dim=1))
        u_x = slope(u, x)
        residual = slope(u, t) + u * u_x - 0.01 / math.pi * slope(u_x, x)
        return residual.square().mean() + F.mse_loss(net(edge), wanted)

    args = leaf(2540, 1), leaf(2540, 1), torch.rand(240, 2), torch.rand(240, 1)
    return loss, args, list(net.parameters())


def plate() -> Case:
    """A PINN for the biharmonic equation, with both coordinates in one tensor."""
    net = mlp([2, 50, 50, 50, 50, 1], nn.Tanh)

    def laplacian(u: Tensor, points: Tensor) -> Tensor:
        first = slope(u, points)
        return slope(first[:, :1], points)[:, :1] + slope(first[:, 1:], points)[:, 1:]

    def loss(points: Tensor, edge: Tensor) -> Tensor:
        load = torch.sin(math.pi * points[:, :1]) * torch.sin(math.pi * points[:, 1:])
        residual = laplacian(laplacian(net(points), points), points) - load
        return (residual**2).mean() + (net(edge) ** 2).mean()

    return loss, (leaf(1024, 2), torch.rand(128, 2)), list(net.parameters())


def wgan_gp() -> Case:
    """A critic with a gradient penalty, at random points that are made inside."""
    critic = mlp([32, 128, 128, 1], lambda: nn.LeakyReLU(0.2))

    def loss(real: Tensor, fake: Tensor) -> Tensor:
        share = torch.rand(len(real), 1)
        mixed = (share * real + (1 - share) * fake).requires_grad_(True)
        penalty = ((slope(critic(mixed), mixed).norm(2, dim=1) - 1) ** 2).mean()
        return critic(fake).mean() - critic(real).mean() + 10 * penalty

    return loss, (torch.randn(256, 32), torch.randn(256, 32)), list(critic.parameters())


def schnet() -> Case:
    """A force field with two rounds of messages, trained on energies and forces."""
    molecules, size, width = 16, 12, 32
    embedding = nn.Embedding(10, width)
    filters = nn.ModuleList(mlp([16, width, width], nn.Softplus) for _ in range(2))
    senders = nn.ModuleList(nn.Linear(width, width, bias=False) for _ in range(2))
    updates = nn.ModuleList(mlp([width, width, width], nn.Softplus) for _ in range(2))
    readout = mlp([width, 16, 1], nn.Softplus)
    centres = torch.linspace(0, 5, 16)

    def loss(
        at: Tensor, kind: Tensor, pairs: Tensor, owner: Tensor, energy: Tensor, force: Tensor
    ) -> Tensor:
        i, j = pairs
        distance = (at[i] - at[j]).norm(dim=-1, keepdim=True)
        basis = torch.exp(-4 * (distance - centres) ** 2)
        cutoff = 0.5 * (torch.cos(distance * math.pi / 5) + 1) * (distance < 5)
        h = embedding(kind)
        for shape, send, update in zip(filters, senders, updates, strict=True):
            messages = send(h)[j] * shape(basis) * cutoff
            h = h + update(torch.zeros_like(h).index_add_(0, i, messages))
        total = torch.zeros_like(energy).index_add(0, owner, readout(h).squeeze(-1))
        [pull] = torch.autograd.grad(total.sum(), at, create_graph=True)
        return 0.01 * F.mse_loss(total, energy) + F.mse_loss(-pull, force)

    atoms = molecules * size
    owner = torch.arange(atoms) // size
    pairs = ((owner[:, None] == owner) & ~torch.eye(atoms, dtype=torch.bool)).nonzero().T
    args = leaf(atoms, 3), torch.randint(10, (atoms,)), pairs.contiguous(), owner
    modules = nn.ModuleList([embedding, filters, senders, updates, readout])
    return loss, (*args, torch.randn(molecules), torch.randn(atoms, 3)), list(modules.parameters())


def siren() -> Case:
    """A signed distance from sines, with an eikonal loss and normals on the surface."""
    layers = nn.ModuleList(nn.Linear(a, b) for a, b in pairwise([3, 64, 64, 64, 1]))
    for layer in layers[1:]:
        nn.init.uniform_(layer.weight, -0.01, 0.01)

    def loss(points: Tensor, normals: Tensor, on_surface: Tensor) -> Tensor:
        h = points
        for layer in layers[:-1]:
            h = torch.sin(30 * layer(h))
        distance = layers[-1](h)
        gradient = slope(distance, points)
        turned = 1 - F.cosine_similarity(gradient, normals, dim=-1)[:, None]
        fit = torch.where(on_surface, 30 * distance.abs() + turned, torch.exp(-distance.abs()))
        return fit.mean() + (gradient.norm(dim=-1) - 1).abs().mean()

    args = leaf(2048, 3), torch.randn(2048, 3), torch.rand(2048, 1) < 0.5
    return loss, args, list(layers.parameters())


def maml() -> Case:
    """Meta-learning on four tasks, through two steps of descent on each."""
    start = list(mlp([1, 40, 40, 1], nn.ReLU).parameters())

    def error(w: list[Tensor], x: Tensor, y: Tensor) -> Tensor:
        h = F.relu(F.linear(F.relu(F.linear(x, w[0], w[1])), w[2], w[3]))
        return F.mse_loss(F.linear(h, w[4], w[5]), y)

    def loss(xs: Tensor, ys: Tensor) -> Tensor:
        losses = []
        for x, y in zip(xs, ys, strict=True):
            weights = start
            for _ in range(2):
                steps = torch.autograd.grad(
                    error(weights, x[:10], y[:10]), weights, create_graph=True
                )
                weights = [w - 0.01 * step for w, step in zip(weights, steps, strict=True)]
            losses.append(error(weights, x[10:], y[10:]))
        return torch.stack(losses).mean()

    xs = torch.randn(4, 20, 1)
    return loss, (xs, torch.sin(xs + torch.rand(4, 1, 1))), start


def cylinder_wake() -> Case:
    """A deep and narrow PINN for a stream function, of third order, with an unknown viscosity."""
    net, viscosity = mlp([3, *[20] * 8, 2], nn.Tanh), nn.Parameter(torch.tensor(0.1))

    def loss(x: Tensor, y: Tensor, t: Tensor, seen: Tensor) -> Tensor:
        stream, pressure = net(torch.cat([x, y, t], 1)).split(1, 1)
        u, v = slope(stream, y), -slope(stream, x)

        def momentum(speed: Tensor, along: Tensor) -> Tensor:
            by_x, by_y = slope(speed, x), slope(speed, y)
            spread = viscosity * (slope(by_x, x) + slope(by_y, y))
            return slope(speed, t) + u * by_x + v * by_y + slope(pressure, along) - spread

        residual = momentum(u, x) ** 2 + momentum(v, y) ** 2
        return residual.mean() + F.mse_loss(torch.cat([u, v], 1), seen)

    args = leaf(2000, 1), leaf(2000, 1), leaf(2000, 1), torch.randn(2000, 2)
    return loss, args, [*net.parameters(), viscosity]


def hamiltonian() -> Case:
    """A wide network for an energy, whose gradient is fitted to a motion."""
    energy, turn = mlp([4, 200, 200, 1], nn.Tanh), torch.eye(4).roll(2, 0)

    def loss(state: Tensor, motion: Tensor) -> Tensor:
        return F.mse_loss(slope(energy(state), state) @ turn, motion)

    return loss, (leaf(750, 4), torch.randn(750, 4)), list(energy.parameters())


def score_matching() -> Case:
    """An energy model, with the trace of its Hessian estimated along a random direction."""
    energy = mlp([16, 128, 128, 1], nn.SiLU)

    def loss(x: Tensor) -> Tensor:
        direction, score = torch.randn_like(x), -slope(energy(x), x)
        curvature = slope((score * direction).sum(), x) * direction
        return (curvature + score**2 / 2).sum(1).mean()

    return loss, (leaf(512, 16),), list(energy.parameters())


def classifier() -> Case:
    """Wide layers and no gradient inside, where there is the least to gain."""
    net = mlp([784, 512, 512, 10], nn.ReLU)

    def loss(images: Tensor, labels: Tensor) -> Tensor:
        return F.cross_entropy(net(images), labels)

    return loss, (torch.randn(256, 784), torch.randint(10, (256,))), list(net.parameters())


MODELS = [burgers, plate, wgan_gp, schnet, siren, maml]
MODELS += [cylinder_wake, hamiltonian, score_matching, classifier]
