"""Joining and rearranging tensors, and reading and writing them by indices."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..._tracer import Tracer
from ..._values import is_float
from ..objections import Unsupported
from .registry import Context, as_traced, flat_where, rule, scaled, with_axis, with_gradient_of

rule("stack")(lambda context, parts, dim=0: np.stack(list(map(context.promoted, parts)), dim))
rule("flip")(lambda _, x, dims: np.flip(with_axis(x), tuple(dims)))
rule("repeat")(lambda _, x, repeats: np.tile(x, repeats))
rule("tril")(lambda _, x, diagonal=0: np.tril(x, diagonal))
rule("triu")(lambda _, x, diagonal=0: np.triu(x, diagonal))
rule("take")(lambda _, x, index: np.take(as_traced(x), index))


@rule("cat")
def cat(context: Context, parts: list[Any], dim: int = 0) -> Any:
    # An empty vector may join tensors of any shape.
    kept = [context.promoted(part) for part in parts if part.shape != (0,)]
    return np.concatenate(kept, dim) if kept else parts[0]


def _padded(x: Any, padding: list[int], mode: str, **options: Any) -> Any:
    """The amounts come in pairs from the last axis on, and a negative one cuts."""
    pairs = list(zip(padding[::2], padding[1::2], strict=True))[::-1]
    pairs = [(0, 0)] * (x.ndim - len(pairs)) + pairs
    grown = np.pad(x, np.maximum(pairs, 0), mode, **options) if any(padding) else x  # type: ignore[call-overload]
    return grown[tuple(slice(max(-low, 0), min(high, 0) or None) for low, high in pairs)]


for _rank in "123":
    rule(f"reflection_pad{_rank}d")(lambda _, x, padding: _padded(x, padding, "reflect"))
    rule(f"replication_pad{_rank}d")(lambda _, x, padding: _padded(x, padding, "edge"))
rule("constant_pad_nd")(
    lambda _, x, pad, value=0: _padded(x, pad, "constant", constant_values=value)
)


def _from_front(context: Context, index: Any) -> Any:
    """Only subscripts count from the end."""
    if isinstance(index, Tracer):
        context.require(index >= 0, "an index is negative")
    return index


def _along(x: Any, dim: int, index: Any) -> tuple[Any, ...]:
    return (*[slice(None)] * (dim % x.ndim), index)


def _each_position(x: Any, dim: int, index: Any) -> tuple[Any, ...]:
    """The subscripts by which `gather` and `scatter` go."""
    key: list[Any] = list(np.indices(index.shape, sparse=True))
    key[dim] = index
    return tuple(key)


def _key(indices: list[Any]) -> tuple[Any, ...]:
    if any(it is not None and it.dtype == np.uint8 for it in indices):
        raise Unsupported("a mask has the dtype uint8")
    return tuple(slice(None) if it is None else it for it in indices)


def _may_repeat(x: Any, key: tuple[Any, ...]) -> bool:
    arrays = [it for it in key if not isinstance(it, slice)]
    if any(isinstance(it, Tracer) for it in arrays):
        return any(it.dtype != bool and it.size > 1 for it in arrays)
    counts = np.zeros(x.shape, np.int32)
    np.add.at(counts, key, 1)
    return bool(np.any(counts > 1))


def _put(x: Any, key: tuple[Any, ...], values: Any) -> Any:
    """In PyTorch, a value has its gradient even if a later one is put over it."""
    result = x.at[key].set(values)
    if not (is_float(x.dtype) and isinstance(values, Tracer) and _may_repeat(x, key)):
        return result
    return with_gradient_of(result, x.at[key].set(0).at[key].add(values))


rule("index", "_unsafe_index")(lambda _, x, indices: as_traced(x)[_key(indices)])


@rule("index_put", "_unsafe_index_put", "_index_put_impl")
def index_put(
    context: Context, x: Any, indices: list[Any], values: Any, accumulate: bool = False, *_: Any
) -> Any:
    x, key, values = as_traced(x), _key(indices), context.promoted(values)
    return x.at[key].add(values) if accumulate else _put(x, key, values)


@rule("index_select")
def index_select(context: Context, x: Any, dim: int, index: Any) -> Any:
    return np.take(with_axis(x), np.ravel(_from_front(context, index)), dim)


@rule("embedding")
def embedding(
    context: Context,
    weight: Any,
    indices: Any,
    padding_idx: int = -1,
    scale_grad_by_freq: bool = False,
    sparse: bool = False,
) -> Any:
    if scale_grad_by_freq or sparse:
        raise Unsupported("an embedding has `sparse` or `scale_grad_by_freq`")
    rows = np.take(as_traced(weight), _from_front(context, indices), 0)
    if padding_idx < 0:
        return rows
    return flat_where(np.expand_dims(indices == padding_idx, -1), rows)


def _by_rows(change: Callable[[Any, tuple[Any, ...], Any], Any]) -> Callable[..., Any]:
    def changed(context: Context, x: Any, dim: int, index: Any, rows: Any, alpha: float = 1) -> Any:
        x, rows = with_axis(x), scaled(with_axis(rows), alpha)
        return change(x, _along(x, dim, np.ravel(_from_front(context, index))), rows)

    return changed


rule("index_add")(_by_rows(lambda x, key, rows: x.at[key].add(rows)))
rule("index_copy")(_by_rows(_put))


@rule("index_fill")
def index_fill(context: Context, x: Any, dim: int, index: Any, value: Any) -> Any:
    x = with_axis(x)
    return x.at[_along(x, dim, np.ravel(index))].set(context.promoted(value))


@rule("gather")
def gather(context: Context, x: Any, dim: int, index: Any, sparse_grad: bool = False) -> Any:
    if sparse_grad:
        raise Unsupported("`gather` has `sparse_grad`")
    if not index.size:
        return np.zeros(index.shape, x.dtype)
    x, index = with_axis(x), np.atleast_1d(_from_front(context, index))
    return x[_each_position(x, dim, index)]


@rule("scatter")
def scatter(context: Context, x: Any, dim: int, index: Any, source: Any, reduce: Any = None) -> Any:
    if reduce not in (None, "add"):
        raise Unsupported(f"`scatter` has `reduce={reduce!r}`")
    if not index.size:
        return x
    x, index = with_axis(x), np.atleast_1d(_from_front(context, index))
    values = context.promoted(source)
    values = values[tuple(map(slice, index.shape))] if values.ndim else values
    key = _each_position(x, dim, index)
    return x.at[key].add(values) if reduce else _put(x, key, values)


rule("scatter_add")(lambda context, *args: scatter(context, *args, reduce="add"))


@rule("select_scatter")
def select_scatter(_: Context, x: Any, source: Any, dim: int, index: int) -> Any:
    return as_traced(x).at[_along(x, dim, index)].set(source)


@rule("slice_scatter")
def slice_scatter(
    _: Context, x: Any, source: Any, dim: int = 0, start: Any = None, end: Any = None, step: int = 1
) -> Any:
    part = slice(*slice(start, end, step).indices(x.shape[dim]))
    return as_traced(x).at[_along(x, dim, part)].set(source)


@rule("searchsorted")
def searchsorted(
    _: Context,
    edges: Any,
    x: Any,
    right: bool = False,
    side: Any = None,
    sorter: Any = None,
    **__: Any,
) -> Any:
    if edges.ndim > 1 or sorter is not None:
        raise Unsupported("`searchsorted` has a batch of sequences, or a `sorter`")
    return np.searchsorted(as_traced(edges), x, "right" if right or side == "right" else "left")


rule("bucketize")(lambda context, x, edges, **options: searchsorted(context, edges, x, **options))
