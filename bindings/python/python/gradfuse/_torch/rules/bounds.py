"""Bounds. Releases of PyTorch differ in the gradient at a tie, so the present one is asked."""

import functools
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..._values import is_float
from .. import private
from .registry import Context, Rule, rule


@functools.cache
def _slope_at_tie(name: str, is_tensor: bool) -> float:
    """That of `torch.<name>(x, bound)` in `x`, for a bound that is a tensor or else a number."""
    with private.unwatched(), private.with_autograd():
        x = torch.zeros((), device="cpu", requires_grad=True)
        result = getattr(torch, name)(x, x.detach() if is_tensor else 0.0)
        return torch.autograd.grad(result, x)[0].item()


def _bounded(context: Context, name: str, x: Any, bound: Any, choose: Rule) -> Any:
    """`choose` is `np.maximum` or `np.minimum`."""
    if bound is None:
        return x
    slope = _slope_at_tie(name, any(isinstance(it, Tensor) for it in context.args[1:]))
    x, bound = context.promoted(x), context.promoted(bound)
    if slope == 0.5 or not is_float(x.dtype):
        return choose(x, bound)
    low, high = (x, bound) if choose is np.maximum else (bound, x)
    return np.where((low < high if slope else low <= high) | np.isnan(bound), bound, x)


@rule("clamp")
def clamp(context: Context, x: Any, min: Any = None, max: Any = None) -> Any:
    if context.results[0].is_floating_point() and hasattr(min, "shape") and hasattr(max, "shape"):
        # There PyTorch shares the gradient among the three by rules of its own.
        context.require(min != max, "the bounds of a `clamp` are equal")
    above = _bounded(context, "clamp", x, min, np.maximum)
    return _bounded(context, "clamp", above, max, np.minimum)


rule("clamp_min")(lambda context, x, min: _bounded(context, "clamp_min", x, min, np.maximum))
rule("clamp_max")(lambda context, x, max: _bounded(context, "clamp_max", x, max, np.minimum))


def _ignoring_nan(name: str, choose: Rule, context: Context, x: Any, y: Any) -> Any:
    x, y = context.promoted(x), context.promoted(y)
    chosen = _bounded(context, name, x, y, choose)
    return np.where(np.isnan(y), x, np.where(np.isnan(x), y, chosen))


rule("fmax")(functools.partial(_ignoring_nan, "fmax", np.maximum))
rule("fmin")(functools.partial(_ignoring_nan, "fmin", np.minimum))
