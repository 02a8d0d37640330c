"""Between what Python code holds and the values of the graph."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from . import _trace
from ._cells import Cell, View
from ._convert import readable
from ._errors import refusal
from ._native import Value
from ._tracer import Tracer

_SAMPLES = {"b": True, "i": 1, "f": 1.0}


def traced(value: Value, is_number: bool = False) -> Tracer:
    """A new array, which may be written to."""
    return Tracer(Cell(value), is_number)


def borrowed(value: Value, is_number: bool = False) -> Tracer:
    """An array of a caller's."""
    return Tracer(Cell(value, is_borrowed=True), is_number)


def viewed(value: Value, view: View) -> Tracer:
    """A view. One with no axes is a NumPy scalar, and shares nothing."""
    return Tracer(Cell(value, view if value.shape else None))


def is_number(x: Any) -> bool:
    """Whether it is a Python number, or stands for one."""
    return x.is_number if isinstance(x, Tracer) else type(x) in (bool, int, float)


def holds_tracer(x: Any) -> bool:
    return isinstance(x, Tracer) or (isinstance(x, list | tuple) and any(map(holds_tracer, x)))


def as_array(x: Any) -> Any:
    """A traced array, or else a NumPy one."""
    if isinstance(x, Tracer):
        return x
    if holds_tracer(x):
        return np.stack([traced(value_of(item)) for item in x])
    return plain(x)


def plain(x: Any) -> NDArray[Any]:
    """A NumPy array that the library can read."""
    if isinstance(x, int) and abs(x) < 2**63:
        return np.asarray(x)
    array = np.asarray(readable("a value that meets a traced one", x))
    if isinstance(x, np.matrix):
        raise refusal("an `np.matrix` cannot be traced", "pass it through `np.asarray`")
    return array


def sample(x: Any) -> Any:
    """What stands for `x` when NumPy is asked for a dtype."""
    if is_number(x):
        return _SAMPLES[x.dtype.kind] if isinstance(x, Tracer) else x
    return as_array(x).dtype


def example(x: Any) -> Any:
    """The same as something that NumPy's functions take."""
    return sample(x) if is_number(x) else np.ones(1, sample(x))


def converted(x: Any, dtype: DTypeLike) -> Any:
    """`x` in a dtype. It is traced only if it was, and may be `x` itself."""
    if not holds_tracer(x):
        return np.asarray(x if is_number(x) else plain(x), dtype)
    x = as_array(x)
    if np.dtype(dtype) == np.uint64 and x.dtype.kind not in "ub":
        raise too_wide()
    return x if x.dtype == dtype else traced(_trace.current().builder().convert(x.value, dtype))


def promoted(*arrays: Any) -> list[Any]:
    """Arrays in their common dtype. A Python number counts as an array."""
    arrays = tuple(map(as_array, arrays))
    dtype = np.result_type(*[array.dtype for array in arrays])
    return [converted(array, dtype) for array in arrays]


def too_wide() -> Exception:
    """A uint64 is held as an int64, so only those that cannot reach 2**63 are traced."""
    return refusal("arithmetic in uint64 cannot be traced", "write `.astype(np.int64)` first")


def value_of(x: Any) -> Value:
    x = as_array(x)
    if isinstance(x, Tracer):
        return x.value
    if x.dtype == np.uint64 and x.size and x.max() > np.iinfo(np.int64).max:
        raise too_wide()
    return _trace.current().constant(x)


def call(name: str, *args: Any, dtype: DTypeLike | None = None, **parameters: Any) -> Value:
    """A function of program text. Arrays among `args` become values, but no `parameters` do.

    Its result is rounded to `dtype`. With none, it must only move the elements of its operands.
    """
    parameters = {
        key: it.tolist() if isinstance(it, np.ndarray | np.generic) else it
        for key, it in parameters.items()
    }
    return _trace.current().builder().call(name, list(map(_operand, args)), parameters, dtype)


def apply(name: str, *args: Any, dtype: DTypeLike | None = None, **parameters: Any) -> Tracer:
    """The same, as a new array."""
    return traced(call(name, *args, dtype=dtype, **parameters))


def _operand(x: Any) -> Any:
    if isinstance(x, list):
        return list(map(_operand, x))
    return value_of(x) if isinstance(x, Tracer | np.ndarray) else x
