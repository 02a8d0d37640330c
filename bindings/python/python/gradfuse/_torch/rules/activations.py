"""Activations, and the losses whose kinks a decomposition would lose."""

import math
from typing import Any

import numpy as np

from .registry import Context, builtin, flat_where, pointwise, rule, scaled

_MEAN, _SUM = 1, 2

pointwise("leaky_relu")(lambda x, negative_slope=0.01: np.where(x > 0, x, x * negative_slope))
pointwise("_prelu_kernel", operands=2)(
    lambda x, slope: np.where(x > 0, x, x * flat_where(x == 0, slope))
)
pointwise("threshold")(lambda x, threshold, value: np.where(x <= threshold, value, x))
pointwise("hardshrink")(lambda x, lambd=0.5: np.where(abs(x) <= lambd, 0, x))
pointwise("softshrink")(lambda x, lambd=0.5: np.where(abs(x) <= lambd, 0, x - np.sign(x) * lambd))
pointwise("mish")(lambda x: x * np.tanh(builtin("softplus", x)))
pointwise("celu")(lambda x, alpha=1.0: elu(x, alpha, 1, 1 / alpha))
pointwise("hardsigmoid")(lambda x: hardtanh(x + 3, 0, 6) / 6)
pointwise("hardswish")(lambda x: x * hardtanh(x + 3, 0, 6) / 6)
# Its second result is a buffer that only its own backward reads.
pointwise("log_sigmoid_forward")(lambda x: (builtin("log_sigmoid", x), np.exp(-abs(x))))


@pointwise("hardtanh")
def hardtanh(x: Any, min_val: float = -1, max_val: float = 1) -> Any:
    return np.where(x <= min_val, min_val, np.where(x >= max_val, max_val, x))


@pointwise("elu")
def elu(x: Any, alpha: float = 1, scale: float = 1, input_scale: float = 1) -> Any:
    below = scaled(np.expm1(scaled(x, input_scale)), alpha * scale)
    # At 0, PyTorch has the slope of the left and the curvature of the right.
    left = alpha * scale * input_scale
    above = scaled(x, scale) if left == scale else np.where(x == 0, x * left, x * scale)
    return np.where(x < 0, below, above)


@pointwise("softplus")
def softplus(x: Any, beta: float = 1, threshold: float = 20) -> Any:
    steep = scaled(x, beta)
    return np.where(steep > threshold, x, scaled(builtin("softplus", steep), 1 / beta))


@pointwise("gelu")
def gelu(x: Any, approximate: str = "none") -> Any:
    if approximate == "none":
        return builtin("gelu", x)
    return x * builtin("sigmoid", math.sqrt(8 / math.pi) * (x + 0.044715 * x**3))


@pointwise("glu")
def glu(x: Any, dim: int = -1) -> Any:
    value, gate = np.split(x, 2, dim)
    return value * builtin("sigmoid", gate)


def _reduced(losses: Any, reduction: int) -> Any:
    return losses.mean() if reduction == _MEAN else losses.sum() if reduction == _SUM else losses


pointwise("mse_loss", operands=2)(lambda x, y, reduction=_MEAN: _reduced((x - y) ** 2, reduction))


@pointwise("huber_loss", operands=2)
def huber_loss(x: Any, y: Any, reduction: int = _MEAN, delta: float = 1) -> Any:
    error = x - y
    losses = np.where(abs(error) < delta, 0.5 * error**2, delta * (abs(error) - 0.5 * delta))
    return _reduced(losses, reduction)


@pointwise("smooth_l1_loss", operands=2)
def smooth_l1_loss(x: Any, y: Any, reduction: int = _MEAN, beta: float = 1) -> Any:
    return huber_loss(x, y, reduction, beta) / beta if beta else _reduced(abs(x - y), reduction)


@rule("binary_cross_entropy")
def binary_cross_entropy(
    context: Context, p: Any, y: Any, weight: Any = None, reduction: int = _MEAN
) -> Any:
    # Nearer to the ends, PyTorch bounds the value and its slope in two different ways.
    context.require(p * (1 - p) > 1e-12, "a probability is not strictly between 0 and 1")
    context.require((y >= 0) & (y <= 1), "a target is not between 0 and 1")
    losses = (y - 1) * np.log1p(-p) - y * np.log(p)
    return _reduced(losses if weight is None else losses * weight, reduction)
