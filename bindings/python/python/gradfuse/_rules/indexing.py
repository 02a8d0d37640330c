"""Reading and writing by subscripts, and by arrays of indices."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from .._cells import Cell, View
from .._errors import refusal
from .._native import Value
from .._trace import is_tracing
from .._tracer import PROTOCOLS, Tracer, holds_unknown
from .._values import apply, as_array, borrowed, call, converted, is_float, traced, value_of, viewed
from .dispatch import RULES, by_numpy
from .registry import rule


def _items(key: Any) -> list[Any]:
    return list(key) if isinstance(key, tuple) else [key]


def _subscripts(x: Tracer, key: Any) -> list[Any]:
    """A key as the builder takes it: whole numbers, slices, None, `...` and values."""
    items = [it if _is_plain(it) else _indices(it) for it in _items(key)]
    subscripts: list[Any] = []
    for item, axis in zip(items, _first_axes(items, x.ndim), strict=True):
        if not _is_mask(item):
            subscripts.append(item if _is_plain(item) else value_of(item))
        elif isinstance(item, Tracer):
            raise refusal(
                "the shape of what a traced mask picks would depend on its values",
                "write `np.where(mask, new, x)`; only `y[mask] = number` is traced as it is",
            )
        else:
            _check_mask(item, x, axis)
            if not item.ndim:
                raise refusal("a lone `True` or `False` cannot be traced as a subscript")
            subscripts += map(value_of, np.nonzero(item))
    return subscripts


def _is_plain(item: Any) -> bool:
    is_whole = isinstance(item, int | np.integer) and not isinstance(item, bool)
    return is_whole or item is None or item is ... or isinstance(item, slice)


def _is_mask(item: Any) -> bool:
    return not _is_plain(item) and item.dtype == bool


def _indices(item: Any) -> Any:
    indices = as_array(item)
    if isinstance(item, list | tuple) and not indices.size:
        return indices.astype(np.int64)
    if is_float(indices.dtype):
        raise refusal(f"an index must be made of integers, not of {indices.dtype}")
    return indices


def _first_axes(items: list[Any], ndim: int) -> list[int]:
    """The axis at which each item begins."""
    counts = [it.ndim if _is_mask(it) else int(it is not None and it is not ...) for it in items]
    counts = [ndim - sum(counts) if it is ... else n for it, n in zip(items, counts, strict=True)]
    return [sum(counts[:position]) for position in range(len(items))]


def _check_mask(mask: Any, x: Tracer, axis: int) -> None:
    if mask.shape != x.shape[axis : axis + mask.ndim]:
        raise refusal(f"a mask of shape {mask.shape} does not fit {x.shape} from axis {axis}")


def _is_view(key: Any) -> bool:
    """A traced index with no axes stands for a NumPy integer."""
    return all(_is_plain(it) or (isinstance(it, Tracer) and not it.ndim) for it in _items(key))


def _get(x: Tracer, key: Any) -> Any:
    known = x.cell.known
    if known is not None and not holds_unknown(key):
        return _get_known(x, known, key)
    part, view = _part(x, key)
    if not _is_view(key):
        return traced(part(x.value))
    # NumPy cannot keep a view up to date whose position is traced.
    return viewed(part(x.value), view) if known is None else borrowed(part(x.value))


def _get_known(x: Tracer, known: Any, key: Any) -> Any:
    """NumPy's own result. A view by subscripts can pass a later traced write on to `x`."""
    if not (is_tracing() and all(map(_is_plain, _items(key)))):
        return by_numpy(operator.getitem, x, key)
    numbers = known[key]
    _, view = _part(x, key)
    return Tracer(Cell(numbers, view)) if isinstance(numbers, np.ndarray) else numbers


def _part(x: Tracer, key: Any) -> tuple[Callable[[Value], Value], View]:
    """The function that reads a part of `x`, and that part as a view."""
    subscripts = _subscripts(x, key)

    def read(whole: Value) -> Value:
        return call("getitem", whole, *subscripts)

    def write(whole: Value, part: Value) -> Value:
        return call("setitem", whole, *subscripts, part)

    return read, View(x.cell, read, write, subscripts)


def _set(x: Tracer, key: Any, values: Any) -> None:
    if not x.ndim and not x.cell.memory.has_numpy_origin:
        raise refusal("a traced value with no axes is a scalar, and cannot be written to")
    values = converted(values, x.dtype)
    if (mask := _traced_mask(x, key, values)) is not None:
        x.cell.write(value_of(np.where(mask, values, x)))
        return
    subscripts = _subscripts(x, key)
    # `x[key] += y` has written through the view by now, and only puts that back.
    view = values.cell.view if isinstance(values, Tracer) else None
    if not (view and view.parent is x.cell and view.key == subscripts):
        x.cell.write(call("setitem", x, *subscripts, values))


def _traced_mask(x: Tracer, key: Any, values: Any) -> Any:
    """The key in the shape of `x`, if it is a traced mask and all that it picks get one value."""
    items = _items(key)
    chosen = [at for at, it in enumerate(items) if it is not ... and not _is_whole_axis(it)]
    mask = items[chosen[0]] if len(chosen) == 1 else None
    if not (isinstance(mask, Tracer) and _is_mask(mask)):
        return None
    axis = _first_axes(items, x.ndim)[chosen[0]]
    _check_mask(mask, x, axis)
    after = x.ndim - axis - mask.ndim
    if any(extent != 1 for extent in values.shape[: max(values.ndim - after, 0)]):
        return None
    return np.broadcast_to(np.reshape(mask, mask.shape + (1,) * after), x.shape)


def _is_whole_axis(item: Any) -> bool:
    return isinstance(item, slice) and item.start is item.stop is item.step is None


def add_at(x: Tracer, key: Any, values: Any) -> None:
    """`np.add.at`, which adds once for each time that an element is named."""
    values = as_array(values)
    loses_fractions = is_float(values.dtype) and not is_float(x.dtype)
    if loses_fractions or (x.dtype == bool and values.dtype != bool):
        raise refusal(f"values of {values.dtype} cannot be added to an array of {x.dtype}")
    values = converted(values, x.dtype)
    if (mask := _traced_mask(x, key, values)) is not None:
        x.cell.write(value_of(np.where(mask, x + values, x)))
    elif _is_view(key):
        x[key] = x[key] + values
    else:
        x.cell.write(_scattered(x, _subscripts(x, key), values))


def _scattered(x: Tracer, subscripts: list[Any], values: Any) -> Value:
    *before, last = subscripts
    if all(map(_is_whole_axis, before)) and isinstance(last, Value):
        return call("index_add", x, last, values, axis=len(before), dtype=x.dtype)
    positions = call("reshape", call("arange", x.size, dtype=np.int64), shape=x.shape)
    chosen = call("getitem", positions, *subscripts)
    total = call("index_add", np.ravel(x), chosen, values, dtype=x.dtype)
    return call("reshape", total, shape=x.shape)


@rule("take")
def take(a: Any, indices: Any, axis: Any = None) -> Any:
    a, indices = as_array(a), _indices(indices)
    indices = converted(indices, np.int64) if indices.dtype == bool else indices
    return apply("take", np.ravel(a) if axis is None else a, indices, axis=axis or 0)


@rule("take_along_axis")
def take_along_axis(arr: Any, indices: Any, axis: Any = -1) -> Any:
    arr = as_array(np.ravel(arr) if axis is None else arr)
    return apply("take_along_axis", arr, _indices(indices), axis=axis or 0)


@rule("fill_diagonal")
def fill_diagonal(a: Any, val: Any) -> None:
    positions = np.arange(min(a.shape))
    writable(a)[(positions,) * a.ndim] = val


def writable(out: Any) -> Tracer:
    if not isinstance(out, Tracer):
        raise refusal(
            "this writes traced values into a NumPy array",
            "write `a = a + x`, or make the array with `gradfuse.numpy.zeros` or the like",
        )
    return out


@rule("bincount")
def bincount(x: Any, weights: Any = None, minlength: int = 0) -> Any:
    if holds_unknown(x):
        raise refusal(
            "the length of a `bincount` would depend on traced values",
            "write `gradfuse.numpy.zeros(length).at[x].add(weights)`",
        )
    totals = np.zeros(len(np.bincount(x, minlength=minlength)))
    return traced(value_of(totals)).at[x].add(weights)


@rule("nonzero", "flatnonzero", "argwhere", "unique", "extract")
def of_unknown_shape(*args: Any, **kwargs: Any) -> Any:
    raise refusal(
        "the shape of this result would depend on traced values",
        "keep the whole array, and choose with `np.where(mask, a, b)`",
    )


PROTOCOLS["getitem"] = _get
RULES[operator.setitem] = _set
