"""Takes a large gradient for its shapes and its history alone, in next to no time or memory.

The intermediates of nested gradients take many times the memory of the forward pass, and a program
never stores them. So a model must not fail to compile because it is too large for eager.
"""

import mmap
from typing import Any

import torch
from torch import Tensor

from . import private
from .operators import Args, map_tensors, operator
from .values import layouts

# A smaller tensor is not worth pages of its own.
_LEAST_BYTES = 1 << 18


class Hollowing(private.DispatchMode):  # type: ignore[misc]
    """Gives zeros that take no memory for each large result."""

    def __init__(self) -> None:
        super().__init__()
        # The layout of the result of each kind of operation that has been seen.
        self._layouts: dict[str, tuple[Any, ...]] = {}

    def __torch_dispatch__(self, func: Any, types: Any, args: Args = (), kwargs: Any = None) -> Any:
        called, kwargs = operator(func), kwargs or {}
        if called.is_view or called.written:
            return func(*args, **kwargs)
        key = repr(map_tensors(lambda tensor: layouts([tensor]), [func, args, kwargs]))
        if key not in self._layouts:
            result = called.run(args, kwargs)
            if not _is_large(result):
                return result
            self._layouts[key] = result.dtype, result.shape, result.stride()
        return _zeros(*self._layouts[key])


def _is_large(result: Any) -> bool:
    is_plain = isinstance(result, Tensor) and result.is_cpu and result.layout == torch.strided
    return is_plain and result.is_floating_point() and result.nbytes >= _LEAST_BYTES


def _zeros(dtype: torch.dtype, shape: torch.Size, strides: tuple[int, ...]) -> Tensor:
    """The system gives a page its memory only when that is written to."""
    span = 1 + sum(stride * (extent - 1) for extent, stride in zip(shape, strides, strict=True))
    pages = mmap.mmap(-1, span * dtype.itemsize, access=mmap.ACCESS_COPY)
    storage = torch.frombuffer(pages, dtype=dtype).untyped_storage()
    return torch.empty(0, dtype=dtype, device="cpu").set_(storage, 0, shape, strides)
