"""PyTorch's functions that do what no operator shows."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from . import private
from .objections import Unsupported
from .operators import tensors_in
from .recording import Recording

_ATTRIBUTES: Any = Tensor
_EFFECTS = {
    Tensor.backward: "calls `backward`",
    torch.autograd.backward: "calls `backward`",
    Tensor.register_hook: "adds a hook",
    Tensor.register_post_accumulate_grad_hook: "adds a hook",
    Tensor.retain_grad: "calls `retain_grad`",
    Tensor.apply_: "calls `apply_`",
    Tensor.detach_: "calls `detach_`",
    _ATTRIBUTES.grad.__get__: "uses `.grad`",
    _ATTRIBUTES.grad.__set__: "uses `.grad`",
    _ATTRIBUTES.grad_fn.__get__: "uses `.grad_fn`",
    _ATTRIBUTES.data.__set__: "assigns to `.data`",
}
# These read the numbers of their first argument.
_READERS = [
    Tensor.tolist, Tensor.numpy, Tensor.__array__, Tensor.__dlpack__, Tensor.__repr__,
    Tensor.__float__, Tensor.__int__, Tensor.__index__, Tensor.data_ptr,
]  # fmt: skip
# These read those of tensors in a list.
_MAKERS = [torch.tensor, torch.as_tensor, torch.asarray, Tensor.new_tensor, Tensor.new]
# These read sizes from a tensor of integers.
_SIZED = [
    torch.tensor_split, Tensor.tensor_split, torch.lstm, torch.gru, torch.rnn_relu, torch.rnn_tanh,
    private.pad_packed_sequence,
]  # fmt: skip

DATA = {_ATTRIBUTES.data.__get__, private.get_data}


def _refuse(effect: str, *_: Any, **__: Any) -> None:
    raise Unsupported(f"the function {effect}")


def _pin(recording: Recording, operands: list[Any]) -> None:
    for tensor in tensors_in(operands):
        if private.is_transformed(tensor):
            raise Unsupported("Python reads numbers from a tensor inside a transform")
        recording.pin(tensor)


def _check_reader(recording: Recording, tensor: Tensor, *_: Any, **__: Any) -> None:
    _pin(recording, [tensor])


def _check_maker(recording: Recording, *args: Any, **kwargs: Any) -> None:
    _pin(recording, [x for x in (*args, *kwargs.values()) if not isinstance(x, Tensor)])


def _check_sized(recording: Recording, *args: Any, **kwargs: Any) -> None:
    others = tensors_in([*args[1:], *kwargs.values()])
    _pin(recording, [x for x in others if not x.is_floating_point()])


def _check_requires_grad(recording: Recording, tensor: Tensor, requires_grad: bool = True) -> None:
    if tensor.requires_grad and not requires_grad:
        _refuse("switches `requires_grad` off")
    if not private.is_transformed(tensor):
        # One that the function closes over must be seen as it was before.
        recording.cell(tensor)


# Each takes a recording and the function's arguments, before the function runs.
CHECKS: dict[Any, Callable[..., None]] = {
    **{function: functools.partial(_refuse, effect) for function, effect in _EFFECTS.items()},
    **dict.fromkeys(_READERS, _check_reader),
    **dict.fromkeys(_MAKERS, _check_maker),
    **dict.fromkeys(_SIZED, _check_sized),
    Tensor.requires_grad_: _check_requires_grad,
    _ATTRIBUTES.requires_grad.__set__: _check_requires_grad,
}


def _one_hot(input: Tensor, num_classes: int = -1) -> Tensor:
    """PyTorch's own reads the extremes of the classes as numbers, to check them."""
    if num_classes < 1 or input.dtype != torch.int64:
        return functional.one_hot(input, num_classes)
    return input.new_zeros((*input.shape, num_classes)).scatter(-1, input[..., None], 1)


SUBSTITUTES: dict[Any, Callable[..., Any]] = {functional.one_hot: _one_hot}
