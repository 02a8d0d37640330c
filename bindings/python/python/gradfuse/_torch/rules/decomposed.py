"""Operators that are written in others, by PyTorch or here."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from .. import private
from ..operators import Operator

# A decomposition has PyTorch's values but may not have its gradients, so only these are used.
_FORWARD = """
    _euclidean_dist _fused_rms_norm _safe_softmax _trilinear binary_cross_entropy_with_logits
    block_diag count_nonzero diag_embed diagonal_copy heaviside mvlgamma nan_to_num
    native_layer_norm nll_loss2d_forward nll_loss_forward pixel_shuffle pixel_unshuffle renorm roll
    rot90 soft_margin_loss
"""
# `torch.func` expands its gradients to these.
_BACKWARD = """
    _log_softmax_backward_data _prelu_kernel_backward _softmax_backward_data diagonal_backward
    elu_backward embedding_dense_backward gelu_backward glu_backward hardsigmoid_backward
    hardswish_backward hardtanh_backward huber_loss_backward leaky_relu_backward
    log_sigmoid_backward logit_backward mish_backward mse_loss_backward native_group_norm_backward
    native_layer_norm_backward nll_loss_backward select_backward sigmoid_backward silu_backward
    slice_backward smooth_l1_loss_backward softplus_backward softshrink_backward tanh_backward
    threshold_backward unfold_backward
"""
TRUSTED = {*_FORWARD.split(), *_BACKWARD.split()}


def _batch_norm(
    x: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    running_mean: Any,
    running_var: Any,
    training: bool,
    momentum: float,
    eps: float,
) -> tuple[Tensor | None, ...]:
    channels = _widened(x).movedim(1, -1)
    if training:
        variance, mean = torch.var_mean(channels, list(range(x.ndim - 1)), correction=0)
        count = x.numel() // x.shape[1]
        if running_mean is not None:
            with torch.no_grad():
                running_mean.add_(momentum * (mean - running_mean))
                running_var.add_(momentum * (variance * (count / (count - 1)) - running_var))
    else:
        variance, mean = running_var.detach(), running_mean.detach()
    y = _affine((channels - mean) * (variance + eps).rsqrt(), weight, bias)
    return y.movedim(-1, 1), None, None


def _group_norm(
    x: Tensor, weight: Any, bias: Any, size: int, channels: int, area: int, groups: int, eps: float
) -> tuple[Tensor | None, ...]:
    grouped = _widened(x).reshape(size, groups, channels // groups * area)
    variance, mean = torch.var_mean(grouped, -1, correction=0, keepdim=True)
    scale = (variance + eps).rsqrt()
    y = ((grouped - mean) * scale).reshape(size, channels, area)
    return _affine(y.mT, weight, bias).mT, mean, scale


def _widened(x: Tensor) -> Tensor:
    return x.to(torch.promote_types(x.dtype, torch.float32))


def _affine(x: Tensor, weight: Tensor | None, bias: Tensor | None) -> Tensor:
    scaled = x if weight is None else x * weight
    return scaled if bias is None else scaled + bias


def _diagonal_scatter(x: Tensor, source: Tensor, *place: int) -> Tensor:
    result = x.clone()
    result.diagonal(*place).copy_(source)
    return result


_OWN: dict[str, Callable[..., Any]] = {
    "diagonal_scatter": _diagonal_scatter,
    "native_batch_norm": _batch_norm,
    "native_group_norm": _group_norm,
}


def decomposition(operator: Operator) -> Callable[..., Any] | None:
    if operator.name in _OWN:
        return _OWN[operator.name]
    if operator.name not in TRUSTED or (operator.written and not operator.is_in_place):
        return None
    return private.decomposition(operator.out_of_place())
