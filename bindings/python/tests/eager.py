"""Compares a compiled PyTorch function with the same one run eagerly."""

import torch
from torch.testing import assert_close

import gradfuse.torch


def by_dynamo(function, fallback=False, **settings):
    torch.compiler.reset()
    return torch.compile(function, backend="gradfuse", options={"fallback": fallback}, **settings)


def by_jit(function, fallback=False):
    return gradfuse.torch.jit(function, fallback=fallback)


def leaf(*shape):
    return torch.randn(shape, requires_grad=True)


def slope(y, x):
    return torch.autograd.grad(y, x, torch.ones_like(y), create_graph=True)[0]


def gradients(ys, xs):
    """Those of a curved mixture of `ys`, so that the heads have gradients too."""
    ys = [y for y in ys if y is not None and y.requires_grad]
    if not ys or not xs:
        return [None] * len(xs)
    weights = [
        torch.arange(k, k + y.numel()).cos().to(y.dtype).view(y.shape) for k, y in enumerate(ys)
    ]
    total = sum((w * (y + y.asinh())).sum() for w, y in zip(weights, ys, strict=True))
    return torch.autograd.grad(total, xs, create_graph=True, allow_unused=True)


def observed(function, args, held=()):
    """All that a caller can see of one call. `held` are the tensors that it closes over."""
    outputs = function(*args)
    outputs = list(outputs) if isinstance(outputs, list | tuple) else [outputs]
    variables = [x for x in (*args, *held) if x.requires_grad]
    first = gradients(
        outputs, variables + [y for y in outputs if y is not None and y.requires_grad]
    )
    second = gradients(first[: len(variables)], variables)
    tensors = [x for x in (*args, *outputs) if x is not None and x.numel()]
    memories = [x.untyped_storage().data_ptr() for x in tensors]
    return {
        "outputs": outputs,
        "inputs": [x.detach().clone() for x in (*args, *held)],
        "first": list(first),
        "second": [
            torch.zeros_like(x) if g is None else g for x, g in zip(variables, second, strict=True)
        ],
        "requires_grad": [x.requires_grad for x in tensors],
        "sharing": [memories.index(memory) for memory in memories],
    }


def assert_same(found, wanted, tolerance=1e-9):
    """Where eager's gradient is not finite, any will do."""
    for name in "first", "second":
        for position, (ours, theirs) in enumerate(zip(found[name], wanted[name], strict=True)):
            if ours is not None and theirs is not None:
                found[name][position] = ours.where(theirs.isfinite(), theirs)
    assert_close(found, wanted, rtol=tolerance, atol=tolerance, equal_nan=True)


def as_eager(make, compiler, **options):
    """`make()` gives a function, one that draws its arguments, and the tensors that it holds."""
    runs = []
    for is_compiled in True, False:
        torch.manual_seed(0)
        function, arguments, *held = make()
        function = compiler(function, **options) if is_compiled else function
        runs.append([observed(function, arguments(), *held) for _ in range(4)])
    for found, wanted in zip(*runs, strict=True):
        assert_same(found, wanted)
