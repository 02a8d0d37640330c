"""Makes readable the inputs that the native module cannot read as they are."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def readable(what: str, value: object) -> float | NDArray[Any]:
    """A float, or a plain array in native byte order whose strides are whole elements."""
    if isinstance(value, int):  # a bool, or too large for 64 bits
        return float(value)
    if isinstance(value, np.ma.MaskedArray):
        raise TypeError(f"{what} is a masked array: pass its `.filled(value)`")
    try:
        array = np.asarray(value)
    except ValueError as error:
        raise ValueError(f"{what} is not an array: {error}") from None
    if array.dtype.kind not in "fiub" and array.dtype.name != "bfloat16":
        found = f"{type(value).__name__} of dtype {array.dtype}"
        raise TypeError(f"{what} must hold real numbers, but is a {found}")
    dtype = array.dtype.newbyteorder("=")
    if dtype.kind == "f" and dtype.itemsize not in (2, 4, 8):
        dtype = np.dtype(np.float32 if dtype.itemsize < 4 else np.float64)
    return array.astype(dtype, copy=any(stride % array.itemsize for stride in array.strides))
