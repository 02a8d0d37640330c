"""Operators that are written in others, by PyTorch or here."""

from collections.abc import Callable
from typing import Any

from torch import Tensor

from .. import private
from ..operators import Operator

# A decomposition has PyTorch's values but may not have its gradients, so only these are used.
_FORWARD = """
    _euclidean_dist _fused_rms_norm _safe_softmax _trilinear _weight_norm_interface
    binary_cross_entropy_with_logits block_diag count_nonzero diag_embed diagonal_copy heaviside
    mvlgamma nan_to_num native_layer_norm nll_loss2d_forward nll_loss_forward pixel_shuffle
    pixel_unshuffle renorm roll rot90 soft_margin_loss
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


def _diagonal_scatter(x: Tensor, source: Tensor, *place: int) -> Tensor:
    result = x.clone()
    result.diagonal(*place).copy_(source)
    return result


def decomposition(operator: Operator) -> Callable[..., Any] | None:
    if operator.name == "diagonal_scatter":
        return _diagonal_scatter
    return private.decomposition(operator.out_of_place()) if operator.name in TRUSTED else None
