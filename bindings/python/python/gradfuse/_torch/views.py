"""The operations whose result shares memory with their operand, as steps that can be undone."""

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .._native import Value
from .._values import call
from .objections import Unsupported

Shape = tuple[int, ...]


@dataclass(frozen=True)
class Step:
    read: Callable[[Value], Value]
    # From the whole and a new part to the new whole.
    write: Callable[[Value, Value], Value]
    # The same view in PyTorch.
    replay: Callable[[Tensor], Tensor]


DETACHED = Step(lambda whole: whole, lambda _, part: part, Tensor.detach)


def _refuse_write(whole: Value, part: Value) -> Value:
    raise Unsupported("this writes through a view from `expand` or `unfold`")


def _reshaped(before: Shape, after: Shape) -> Step:
    def shaped(value: Value, shape: Shape) -> Value:
        return value if before == after else call("reshape", value, shape=shape)

    return Step(
        lambda whole: shaped(whole, after),
        lambda _, part: shaped(part, before),
        lambda tensor: tensor.view(after),
    )


def _permuted(axes: list[int]) -> Step:
    return Step(
        lambda whole: call("transpose", whole, axes=axes),
        lambda _, part: call("transpose", part, axes=np.argsort(axes)),
        lambda tensor: tensor.permute(axes),
    )


def _subscripted(shape: Shape, dim: int, item: int | slice) -> Step:
    key = (*[slice(None)] * (dim % len(shape)), item)
    return Step(
        lambda whole: call("getitem", whole, *key),
        lambda whole, part: call("setitem", whole, *key, part),
        lambda tensor: tensor[key],
    )


def _transpose(shape: Shape, dim0: int = 0, dim1: int = -1) -> Step:
    axes = list(range(len(shape)))
    axes[dim0], axes[dim1] = axes[dim1], axes[dim0]
    return _permuted(axes)


def _slice(shape: Shape, dim: int = 0, start: Any = None, end: Any = None, step: int = 1) -> Step:
    return _subscripted(shape, dim, slice(*slice(start, end, step).indices(shape[dim])))


def _diagonal(shape: Shape, offset: int = 0, dim1: int = 0, dim2: int = 1) -> Step:
    def read(whole: Value) -> Value:
        return call("diagonal", whole, offset=offset, axis1=dim1, axis2=dim2)

    def write(whole: Value, part: Value) -> Value:
        positions = call("reshape", call("arange", math.prod(shape), dtype=np.int64), shape=shape)
        changed = call("setitem", call("reshape", whole, shape=-1), read(positions), part)
        return call("reshape", changed, shape=shape)

    return Step(read, write, lambda tensor: tensor.diagonal(offset, dim1, dim2))


def _unfold(shape: Shape, dimension: int, size: int, step: int) -> Step:
    axis = dimension % len(shape)
    positions = np.arange(0, shape[axis] - size + 1, step)[:, None] + np.arange(size)

    def read(whole: Value) -> Value:
        windows = call("take", whole, positions, axis=axis)
        return call("moveaxis", windows, source=axis + 1, destination=-1)

    return Step(read, _refuse_write, lambda tensor: tensor.unfold(dimension, size, step))


def _expanded(after: Shape) -> Step:
    return Step(
        lambda whole: call("broadcast_to", whole, shape=after),
        _refuse_write,
        lambda tensor: tensor.expand(after),
    )


_BY_ARGUMENTS: dict[str, Callable[..., Step]] = {
    "t": _transpose,
    "transpose": _transpose,
    "permute": lambda shape, dims: _permuted([dim % len(shape) for dim in dims]),
    "select": _subscripted,
    "slice": _slice,
    "diagonal": _diagonal,
    "unfold": _unfold,
}
_RESHAPES = {"view", "_reshape_alias", "squeeze", "unsqueeze", "alias", "_make_dual", "_fw_primal"}
_SPLITS = {"split", "split_with_sizes", "unsafe_split", "unsafe_split_with_sizes"}
NAMES = {*_BY_ARGUMENTS, *_RESHAPES, *_SPLITS, "expand", "unbind"}


def steps(name: str, before: Shape, results: list[Tensor], *args: Any, **kwargs: Any) -> list[Step]:
    """The step to each result from a tensor of the shape `before`. The rest are its arguments."""
    if name == "unbind":
        dim = args[0] if args else 0
        return [_subscripted(before, dim, position) for position in range(len(results))]
    if name in _SPLITS:
        dim = args[1] if len(args) > 1 else 0
        ends = itertools.accumulate((result.shape[dim] for result in results), initial=0)
        return [_subscripted(before, dim, slice(*pair)) for pair in itertools.pairwise(ends)]
    after = tuple(results[0].shape)
    if args and isinstance(args[0], torch.dtype):
        raise Unsupported("this views the bits of a tensor as another dtype")
    if name == "expand" and math.prod(before) != math.prod(after):
        return [_expanded(after)]
    if name in _BY_ARGUMENTS and before:
        return [_BY_ARGUMENTS[name](before, *args, **kwargs)]
    return [_reshaped(before, after)]
