"""The functions that join several arrays, or split one."""

from itertools import pairwise
from typing import Any

import numpy as np

from .._errors import refusal
from .._tracer import Tracer
from .._values import apply, as_array, converted, example, promoted
from .registry import rule


def _parts(arrays: Any, dtype: Any) -> list[Any]:
    return promoted(*arrays) if dtype is None else [converted(it, dtype) for it in arrays]


@rule("concatenate", "concat")
def concatenate(arrays: Any, axis: Any = 0, *, dtype: Any = None) -> Any:
    if axis is not None:
        return apply("concat", _parts(arrays, dtype), axis=axis)
    common = np.concatenate(list(map(example, arrays)), None, dtype=dtype).dtype
    return apply("concat", list(map(np.ravel, _parts(arrays, common))))


@rule("stack")
def stack(arrays: Any, axis: int = 0, *, dtype: Any = None) -> Any:
    return apply("stack", _parts(arrays, dtype), axis=axis)


@rule("hstack")
def hstack(tup: Any, *, dtype: Any = None) -> Any:
    parts = [np.atleast_1d(as_array(it)) for it in tup]
    return concatenate(parts, 0 if parts[0].ndim == 1 else 1, dtype=dtype)


@rule("vstack")
def vstack(tup: Any, *, dtype: Any = None) -> Any:
    return concatenate([np.atleast_2d(as_array(it)) for it in tup], dtype=dtype)


@rule("dstack")
def dstack(tup: Any) -> Any:
    parts = [np.atleast_2d(as_array(it)) for it in tup]
    return concatenate([it if it.ndim > 2 else it[..., None] for it in parts], 2)


@rule("column_stack")
def column_stack(tup: Any) -> Any:
    parts = map(as_array, tup)
    return concatenate([it if it.ndim > 1 else np.atleast_2d(it).T for it in parts], 1)


@rule("append")
def append(arr: Any, values: Any, axis: Any = None) -> Any:
    return concatenate(promoted(arr, values), axis)


@rule("meshgrid")
def meshgrid(*xi: Any, sparse: bool = False, indexing: str = "xy") -> Any:
    axes = list(range(len(xi)))
    axes[:2] = {"xy": axes[1::-1], "ij": axes[:2]}[indexing]
    lines = [
        np.reshape(as_array(line), [-1 if at == axis else 1 for at in range(len(xi))])
        for line, axis in zip(xi, axes, strict=True)
    ]
    return tuple(map(np.copy, lines if sparse else np.broadcast_arrays(*lines)))


@rule("array_split")
def array_split(ary: Tracer, indices_or_sections: Any, axis: int = 0) -> Any:
    before = (slice(None),) * range(ary.ndim)[axis]
    if np.ndim(indices_or_sections):
        cuts = list(indices_or_sections)
    else:
        lengths = map(len, np.array_split(np.empty(ary.shape[axis], bool), indices_or_sections))
        cuts = np.cumsum(list(lengths))[:-1].tolist()
    return [ary[(*before, slice(*ends))] for ends in pairwise([0, *cuts, None])]


@rule("split")
def split(ary: Tracer, indices_or_sections: Any, axis: int = 0) -> Any:
    if not np.ndim(indices_or_sections) and ary.shape[axis] % int(indices_or_sections):
        raise refusal(f"{ary.shape[axis]} does not split into {indices_or_sections} equal parts")
    return array_split(ary, indices_or_sections, axis)


rule("hsplit")(lambda ary, indices_or_sections: split(ary, indices_or_sections, int(ary.ndim > 1)))
rule("vsplit")(lambda ary, indices_or_sections: split(ary, indices_or_sections))
rule("unstack")(lambda x, *, axis=0: tuple(np.moveaxis(x, axis, 0)))
