"""PyTorch's tensors as NumPy's arrays and back, without copies."""

import functools
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray


@functools.cache
def numpy_dtype(dtype: torch.dtype) -> np.dtype[Any]:
    if dtype == torch.bfloat16:
        return np.dtype([("bfloat16", np.uint16)])
    return np.dtype(str(dtype).removeprefix("torch."))


def viewed(tensor: torch.Tensor) -> NDArray[Any]:
    """The tensor's own memory. `.numpy()` would forbid it ever to be resized again."""
    # A head may be a lazy zero or negation, but the dispatcher has by now given it data.
    detached = torch.Tensor.detach(tensor)
    if tensor.dtype == torch.bfloat16:
        return np.from_dlpack(detached.view(torch.int16)).view(numpy_dtype(tensor.dtype))
    return np.from_dlpack(detached)


def as_tensor(array: NDArray[Any]) -> torch.Tensor:
    if array.dtype.kind == "V":  # bfloat16
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(array)
