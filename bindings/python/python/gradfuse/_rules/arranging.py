"""The functions that move the elements of one array."""

import math
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from .._cells import View
from .._errors import refusal
from .._native import Value
from .._tracer import Rule, Tracer, holds_unknown
from .._values import apply, as_array, call, converted, viewed
from .registry import rule


def view(name: str, x: Tracer, **parameters: Any) -> Tracer:
    """A call whose result shares the memory of `x` in NumPy."""

    def read(whole: Value) -> Value:
        return call(name, whole, **parameters)

    return viewed(read(x.value), View(x.cell, read))


def view_or_copy(x: Tracer, result: Value) -> Tracer:
    """A result that may share the memory of `x` in NumPy."""
    return viewed(result, View(x.cell, None))


@rule("shape")
def shape(a: Tracer) -> Any:
    return a.shape


@rule("ndim")
def ndim(a: Tracer) -> Any:
    return a.ndim


@rule("size")
def size(a: Tracer, axis: Any = None) -> Any:
    return a.size if axis is None else math.prod(np.take(a.shape, axis).flat)


@rule("reshape")
def reshape(a: Tracer, shape: Any, order: str = "C") -> Any:
    extents = tuple(shape) if np.iterable(shape) else (shape,)
    if order == "F":
        return np.reshape(a.T, extents[::-1]).T
    if order != "C":
        raise refusal(f"the order {order!r} depends on strides, which a traced array lacks")
    return view_or_copy(a, call("reshape", a, shape=extents))


@rule("ravel")
def ravel(a: Tracer, order: str = "C") -> Any:
    return reshape(a, a.size, order)


@rule("transpose", "permute_dims")
def transpose(a: Tracer, axes: Any = None) -> Any:
    return view("transpose", a, axes=axes)


@rule("matrix_transpose", "linalg.matrix_transpose")
def matrix_transpose(x: Tracer) -> Any:
    return x.mT


@rule("swapaxes")
def swapaxes(a: Tracer, axis1: int, axis2: int) -> Any:
    return view("swapaxes", a, axis1=axis1, axis2=axis2)


@rule("moveaxis")
def moveaxis(a: Tracer, source: Any, destination: Any) -> Any:
    return view("moveaxis", a, source=source, destination=destination)


@rule("squeeze")
def squeeze(a: Tracer, axis: Any = None) -> Any:
    return view("squeeze", a, axis=axis)


@rule("expand_dims")
def expand_dims(a: Tracer, axis: Any) -> Any:
    return view("expand_dims", a, axis=axis)


@rule("broadcast_to")
def broadcast_to(array: Tracer, shape: Any) -> Any:
    return view("broadcast_to", array, shape=shape)


@rule("broadcast_arrays")
def broadcast_arrays(*args: Any) -> Any:
    common = np.broadcast_shapes(*[as_array(it).shape for it in args])
    return tuple(np.broadcast_to(as_array(it), common) for it in args)


def _at_least(rank: int) -> Rule:
    def extend(*arys: Any) -> Any:
        arrays = [it[(None,) * (rank - it.ndim) + (...,)] for it in map(as_array, arys)]
        return arrays[0] if len(arrays) == 1 else tuple(arrays)

    return extend


rule("atleast_1d")(_at_least(1))
rule("atleast_2d")(_at_least(2))


@rule("flip")
def flip(m: Tracer, axis: Any = None) -> Any:
    return view("flip", m, axis=axis)


rule("flipud")(lambda m: m[::-1])
rule("fliplr")(lambda m: m[:, ::-1])


@rule("diagonal")
def diagonal(a: Tracer, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Any:
    return view("diagonal", a, offset=offset, axis1=axis1, axis2=axis2)


@rule("diag")
def diag(v: Tracer, k: int = 0) -> Any:
    return diagonal(v, k) if v.ndim == 2 else apply("diag", v, k=k)


rule("tril")(lambda m, k=0: apply("tril", m, k=k))
rule("triu")(lambda m, k=0: apply("triu", m, k=k))
rule("roll")(lambda a, shift, axis=None: apply("roll", a, shift=shift, axis=axis))
rule("tile")(lambda A, reps: apply("tile", as_array(A), reps=reps))


@rule("repeat")
def repeat(a: Tracer, repeats: Any, axis: Any = None) -> Any:
    return apply("repeat", as_array(a), repeats=repeats, axis=axis)


@rule("pad")
def pad(array: Tracer, pad_width: Any, mode: str = "constant", *, constant_values: Any = 0) -> Any:
    if not array.ndim:
        return np.copy(array)
    widths = np.broadcast_to(pad_width, (array.ndim, 2)).tolist()
    values = converted(constant_values, array.dtype)
    if not values.ndim:
        return apply("pad", array, widths, mode, values)
    values = np.broadcast_to(values, (array.ndim, 2))
    for axis, (before, after) in enumerate(values):
        alone = [pair if at == axis else [0, 0] for at, pair in enumerate(widths)]
        array = apply("pad", array, alone, mode, [as_array(before), as_array(after)])
    return array


def _by_positions(function: Rule) -> Rule:
    """A rearrangement that NumPy makes of the positions of the elements, which are then taken."""

    def rearrange(x: Any, /, *args: Any, **kwargs: Any) -> Any:
        if holds_unknown([*args, *kwargs.values()]):
            raise refusal(f"only the first argument of `np.{function.__name__}` can be traced")
        positions = np.arange(math.prod(x.shape)).reshape(x.shape)
        moved = function(positions, *args, **kwargs)
        result = np.take(x, moved)
        return view_or_copy(x, result.value) if np.may_share_memory(moved, positions) else result

    return rearrange


rule("delete")(_by_positions(np.delete))
rule("rot90")(_by_positions(np.rot90))
rule("lib.stride_tricks.sliding_window_view")(_by_positions(sliding_window_view))
