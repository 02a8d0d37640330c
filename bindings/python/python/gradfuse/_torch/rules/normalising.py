"""Batch and group norms."""

from typing import Any

import numpy as np

from ..._values import apply, converted
from .registry import Context, builtin, rule


def _normalised(x: Any, mean: Any, variance: Any, eps: float) -> tuple[Any, Any]:
    """Also the factor that it has taken."""
    factor = builtin("rsqrt", converted(variance, x.dtype) + eps)
    return (x - mean) * factor, factor


def _affine(x: Any, weight: Any, bias: Any) -> Any:
    """Of channels that lie along the last axis."""
    weighted = x if weight is None else x * weight
    return weighted if bias is None else weighted + bias


@rule("native_batch_norm")
def batch_norm(
    context: Context,
    x: Any,
    weight: Any,
    bias: Any,
    running_mean: Any,
    running_var: Any,
    training: bool,
    momentum: float,
    eps: float,
) -> Any:
    channels, others = np.moveaxis(x, 1, -1), tuple(range(x.ndim - 1))
    if training:
        mean, variance = channels.mean(others), channels.var(others)
    else:
        mean, variance = (apply("stop_gradient", it) for it in (running_mean, running_var))
    if training and running_mean is not None:
        unbiased = channels.var(others, ddof=1)
        context.update(context.args[3], running_mean + momentum * (mean - running_mean))
        context.update(context.args[4], running_var + momentum * (unbiased - running_var))
    y, _ = _normalised(channels, mean, variance, eps)
    return np.moveaxis(_affine(y, weight, bias), -1, 1), None, None


@rule("native_group_norm")
def group_norm(
    _: Context,
    x: Any,
    weight: Any,
    bias: Any,
    size: int,
    channels: int,
    area: int,
    groups: int,
    eps: float,
) -> Any:
    grouped = x.reshape(size, groups, channels // groups * area)
    mean, variance = grouped.mean(-1, keepdims=True), grouped.var(-1, keepdims=True)
    y, factor = _normalised(grouped, mean, variance, eps)
    return _affine(y.reshape(size, channels, area).mT, weight, bias).mT, mean, factor
