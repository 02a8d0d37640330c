"""Sums, extremes, statistics, running totals and sorts."""

from typing import Any

import numpy as np

from .._errors import refusal
from .._tracer import Rule, Tracer
from .._values import apply, as_array, converted, promoted, too_wide
from .registry import dtype_of, rule


def _in_dtype(name: str, a: Any, dtype: Any, **parameters: Any) -> Any:
    """A function that first converts its operand, by default to NumPy's dtype for its result."""
    a = as_array(a)
    dtype = dtype_of(getattr(np, name), a.dtype) if dtype is None else np.dtype(dtype)
    if dtype == np.uint64 and name.endswith("prod"):
        raise too_wide()
    return apply(name, converted(a, dtype), dtype=dtype, **parameters)


def _total(name: str) -> Rule:
    def fold(
        a: Any, axis: Any = None, dtype: Any = None, *, keepdims: bool = False, where: Any = True
    ) -> Any:
        if where is not True:
            a = np.where(np.broadcast_to(where, np.shape(a)), as_array(a), name == "prod")
        return _in_dtype(name, a, dtype, axis=axis, keepdims=keepdims)

    return fold


def _running(name: str) -> Rule:
    return lambda a, axis=None, dtype=None: _in_dtype(name, a, dtype, axis=axis)


def _choosing(name: str, dtype: Any) -> Rule:
    """A reduction that gives one of the elements, or else this dtype."""

    def choose(a: Tracer, axis: Any = None, *, keepdims: bool = False) -> Any:
        return apply(name, a, axis=axis, keepdims=keepdims, dtype=dtype)

    return choose


def _spread(name: str) -> Rule:
    def spread(
        a: Tracer, axis: Any = None, dtype: Any = None, *, ddof: Any = 0, keepdims: bool = False
    ) -> Any:
        return _in_dtype(name, a, dtype, axis=axis, ddof=ddof, keepdims=keepdims)

    return spread


total = rule("sum")(_total("sum"))
product = rule("prod")(_total("prod"))
rule("cumsum")(_running("cumsum"))
rule("cumprod")(_running("cumprod"))
rule("max", "amax")(_choosing("max", None))
rule("min", "amin")(_choosing("min", None))
rule("any")(_choosing("any", bool))
rule("all")(_choosing("all", bool))
rule("argmax")(_choosing("argmax", np.intp))
rule("argmin")(_choosing("argmin", np.intp))
rule("var")(_spread("var"))
rule("std")(_spread("std"))


@rule("mean")
def mean(
    a: Tracer, axis: Any = None, dtype: Any = None, *, keepdims: bool = False, where: Any = True
) -> Any:
    if where is True:
        return _in_dtype("mean", a, dtype, axis=axis, keepdims=keepdims)
    dtype = dtype_of(np.mean, as_array(a).dtype) if dtype is None else dtype
    count = total(np.broadcast_to(where, np.shape(a)), axis, dtype, keepdims=keepdims)
    return total(a, axis, dtype, keepdims=keepdims, where=where) / count


@rule("trace")
def trace(a: Tracer, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: Any = None) -> Any:
    return _in_dtype("trace", a, dtype, offset=offset, axis1=axis1, axis2=axis2)


@rule("ptp")
def ptp(a: Tracer, axis: Any = None, *, keepdims: bool = False) -> Any:
    return a.max(axis, keepdims=keepdims) - a.min(axis, keepdims=keepdims)


@rule("count_nonzero")
def count_nonzero(a: Tracer, axis: Any = None, *, keepdims: bool = False) -> Any:
    return total(a != 0, axis, keepdims=keepdims)


@rule("nansum")
def nansum(a: Tracer, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Any:
    return total(a, axis, dtype, keepdims=keepdims, where=~np.isnan(a))


@rule("nanmean")
def nanmean(a: Tracer, axis: Any = None, *, keepdims: bool = False) -> Any:
    return mean(a, axis, keepdims=keepdims, where=~np.isnan(a))


@rule("average")
def average(a: Any, axis: int | None = None, weights: Any = None, *, keepdims: bool = False) -> Any:
    if weights is None:
        return mean(a, axis, keepdims=keepdims)
    a, weights = promoted(converted(a, dtype_of(np.mean, as_array(a).dtype)), weights)
    if weights.shape != a.shape:
        along = range(a.ndim)[_one(axis)] if axis is not None else None
        extents = [extent if at == along else 1 for at, extent in enumerate(a.shape)]
        weights = np.reshape(weights, extents)
    return total(a * weights, axis, keepdims=keepdims) / total(weights, axis, keepdims=keepdims)


@rule("median")
def median(a: Tracer, axis: int | None = None, *, keepdims: bool = False) -> Any:
    ordered: Any = np.moveaxis(np.sort(a, _one(axis)), axis or 0, 0)
    middle = np.mean(ordered[(len(ordered) - 1) // 2 : len(ordered) // 2 + 1], 0)
    result = np.where(np.isnan(ordered[-1:]).any(0), np.nan, middle)
    return np.reshape(result, np.any(a, axis, keepdims=True).shape) if keepdims else result


def _one(axis: Any) -> Any:
    if isinstance(axis, tuple | list):
        raise refusal("this is traced along one axis, or over all", "reshape those axes into one")
    return axis


@rule("cov")
def cov(m: Tracer, *, rowvar: bool = True, bias: bool = False, ddof: Any = None) -> Any:
    variables = np.atleast_2d(converted(m, float))
    variables = variables if rowvar or m.ndim == 1 else variables.T
    centred = variables - variables.mean(1, keepdims=True)
    freedom = centred.shape[1] - (int(not bias) if ddof is None else ddof)
    return np.squeeze(centred @ centred.T / np.maximum(freedom, 0))


@rule("sort")
def sort(a: Tracer, axis: Any = -1, kind: Any = None, *, stable: Any = None) -> Any:
    return apply("sort", a, axis=axis)


@rule("argsort")
def argsort(a: Tracer, axis: Any = -1, kind: Any = None, *, stable: Any = None) -> Any:
    return apply("argsort", a, axis=axis, dtype=np.intp)


@rule("searchsorted")
def searchsorted(a: Any, v: Any, side: str = "left") -> Any:
    return apply("searchsorted", *promoted(a, v), side=side, dtype=np.intp)
