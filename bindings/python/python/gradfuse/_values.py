"""Between what Python code holds and the values of the graph."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from . import _trace
from ._cells import Cell, View
from ._convert import readable
from ._errors import refusal
from ._native import Value
from ._tracer import Tracer, holds_unknown

_SAMPLES = {"b": True, "i": 1, "f": 1.0}


def traced(value: Value, is_number: bool = False) -> Tracer:
    """A new array, which may be written to."""
    return Tracer(Cell(value), is_number)


def borrowed(value: Value, is_number: bool = False) -> Tracer:
    """An array of a caller's."""
    return Tracer(Cell(value, is_borrowed=True), is_number)


def viewed(value: Value, view: View) -> Tracer:
    """A view. A value with no axes is a NumPy scalar, and shares nothing."""
    parent = view.parent
    has_memory = parent.content.shape or parent.memory.has_numpy_origin
    return Tracer(Cell(value, view if value.shape and has_memory else None))


def is_number(x: Any) -> bool:
    """Whether it is a Python number, or stands for one."""
    return x.is_number if isinstance(x, Tracer) else type(x) in (bool, int, float)


def is_float(dtype: np.dtype[Any]) -> bool:
    """bfloat16 is one too, though its kind is not "f"."""
    return dtype.kind not in "iub"


def as_array(x: Any) -> Any:
    """A traced array, or else a NumPy one."""
    if not holds_unknown(x):
        return plain(x)
    return x if isinstance(x, Tracer) else np.stack([traced(value_of(item)) for item in x])


def plain(x: Any) -> NDArray[Any]:
    """A NumPy array that the library can read."""
    if isinstance(x, int) and -(2**63) <= x < 2**63:
        # Before NumPy 2, `int` has 32 bits on Windows.
        return np.asarray(x, bool if isinstance(x, bool) else np.int64)
    if isinstance(x, np.matrix):
        raise refusal("an `np.matrix` cannot be traced", "pass it through `np.asarray`")
    try:
        return np.asarray(readable("a value that meets a traced one", x))
    except TypeError as cause:
        raise refusal(str(cause)) from None


def sample(x: Any) -> Any:
    """What stands for `x` when NumPy is asked for a dtype."""
    if is_number(x):
        return _SAMPLES[x.dtype.kind] if isinstance(x, Tracer) else x
    return as_array(x).dtype


def example(x: Any) -> Any:
    """The same as something that NumPy's functions take."""
    return sample(x) if is_number(x) else np.ones(1, sample(x))


def converted(x: Any, dtype: DTypeLike) -> Any:
    """`x` as an array of a dtype. It is traced only if it was, and may be `x` itself."""
    if not holds_unknown(x):
        return np.asarray(x if is_number(x) else plain(x), dtype)
    x = as_array(x)
    if np.dtype(dtype) == np.uint64 and x.dtype.kind not in "ub":
        raise too_wide()
    if x.dtype == dtype and not x.is_number:
        return x
    return traced(_trace.current().builder().convert(x.value, dtype))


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
    parameters = {key: it.tolist() if _is_known_array(it) else it for key, it in parameters.items()}
    return _trace.current().builder().call(name, list(map(_operand, args)), parameters, dtype)


def apply(name: str, *args: Any, dtype: DTypeLike | None = None, **parameters: Any) -> Tracer:
    """The same, as a new array."""
    return traced(call(name, *args, dtype=dtype, **parameters))


def _operand(x: Any) -> Any:
    if isinstance(x, list):
        return list(map(_operand, x))
    return value_of(x) if isinstance(x, Tracer | np.ndarray) else x


def _is_known_array(x: Any) -> bool:
    return isinstance(x, np.ndarray | np.generic | Tracer) and not holds_unknown(x)
