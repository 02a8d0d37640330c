"""The functions that make new arrays. Some are reached only through `gradfuse.numpy`."""

import operator
from typing import Any

import numpy as np

from .._errors import refusal
from .._tracer import Rule, Tracer, holds_unknown
from .._values import apply, as_array, converted, sample, traced
from .registry import rule


@rule("arange", "empty", "eye", "identity", "ones", "zeros")
def of_counts(*args: Any, **kwargs: Any) -> Any:
    raise refusal(
        "the shape of this result would depend on a traced value",
        "name its argument in `static_argnums` of `jit`, or scale a result: `step * np.arange(n)`",
    )


@rule("array")
def array(object: Any, dtype: Any = None, *, copy: Any = True, ndmin: int = 0) -> Any:
    result = asarray(object, dtype)
    if result.ndim < ndmin:
        result = result[(None,) * (ndmin - result.ndim)]
    return traced(result.value) if copy else result


@rule("asarray", "asanyarray")
def asarray(a: Any, dtype: Any = None) -> Any:
    return converted(a, as_array(a).dtype if dtype is None else dtype)


@rule("copy")
def copy(a: Tracer, order: str = "K") -> Any:
    return traced(a.value)


@rule("astype")
def astype(x: Tracer, dtype: Any, *, copy: bool = True) -> Any:
    return x.astype(dtype, copy)


@rule("full")
def full(
    shape: Any, fill_value: Any, dtype: Any = None, order: str = "C", *, device: None = None
) -> Any:
    """With `like=`, NumPy passes on `order` and `device` even if the user gave neither."""
    return apply("broadcast_to", asarray(fill_value, dtype), shape=shape)


@rule("full_like")
def full_like(a: Tracer, fill_value: Any, dtype: Any = None, *, shape: Any = None) -> Any:
    dtype = a.dtype if dtype is None else dtype
    return full(a.shape if shape is None else shape, fill_value, dtype)


def _filled_like(number: int) -> Rule:
    return lambda a, dtype=None, *, shape=None: full_like(a, number, dtype, shape=shape)


rule("zeros_like", "empty_like")(_filled_like(0))
rule("ones_like")(_filled_like(1))


@rule("linspace")
def linspace(start: Any, stop: Any, num: int = 50, endpoint: bool = True) -> Any:
    dtype = np.result_type(sample(start), sample(stop), 1.0)
    start, stop = np.broadcast_arrays(converted(start, dtype), converted(stop, dtype))
    counts = np.arange(operator.index(num), dtype=dtype).reshape(-1, *[1] * start.ndim)
    points = counts * ((stop - start) / max(num - endpoint, 1)) + start
    return points.at[-1].set(stop) if endpoint and num > 1 else points


@rule("result_type")
def result_type(*arrays_and_dtypes: Any) -> Any:
    return np.result_type(*[sample(it) if holds_unknown(it) else it for it in arrays_and_dtypes])


rule("real")(lambda val: val)
rule("imag")(lambda val: np.zeros_like(val))
rule("iscomplexobj")(lambda x: False)
rule("isrealobj")(lambda x: True)
