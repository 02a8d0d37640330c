"""Tensors and their dtypes as values of the graph."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .. import _trace
from .._native import Value
from .._tensors import numpy_dtype, viewed
from .._values import call, converted, is_float, traced, value_of
from . import private

HALVES = torch.float16, torch.bfloat16


def layouts(tensors: Sequence[Tensor]) -> tuple[Hashable, ...]:
    """All that a trace takes for granted about each of these tensors."""
    try:
        return tuple([
            (type(x), x.is_cpu, x.dtype, x.shape, x.stride(), x.requires_grad, x.is_neg())
            for x in tensors
        ])  # fmt: skip
    except RuntimeError:
        return ("a tensor has no strides",)


def working_dtype(dtype: torch.dtype) -> np.dtype[Any]:
    """As in PyTorch, arithmetic on halves is done in float32."""
    return numpy_dtype(torch.float32 if dtype in HALVES else dtype)


def numbers(tensor: Tensor) -> Any:
    """A copy of what a tensor holds now, in its working dtype."""
    tensor = private.with_data(tensor)
    return viewed(tensor.float() if tensor.dtype in HALVES else tensor).copy()


def rounded(x: Any, dtype: torch.dtype) -> Value:
    value = value_of(converted(x, working_dtype(dtype)))
    return _trace.current().builder().convert(value, numpy_dtype(dtype))


def variable(value: Value, name: str) -> Value:
    """An equal value that a gradient can tell from all others."""
    return _trace.current().builder().variable(value, name)


def stopped(value: Value) -> Value:
    return call("stop_gradient", value) if is_float(value.dtype) else value


def grafted(new: Value, old: Value) -> Value:
    """The numbers of `new`, whose gradient goes to `old`."""
    if not is_float(new.dtype):
        return new
    return _trace.current().builder().custom([old], new, lambda _: [value_of(np.float32(1))])


def operand(value: Value, dtype: torch.dtype) -> Any:
    """A traced array in the working dtype, for a rule."""
    return converted(traced(value), working_dtype(dtype))
