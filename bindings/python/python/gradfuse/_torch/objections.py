"""Why something is left to PyTorch, and how the user learns of it."""

import logging
from dataclasses import dataclass

import torch
from torch import Tensor

from .._errors import Place, error

LOG = logging.getLogger("gradfuse.torch")

_FLOATS = torch.float16, torch.bfloat16, torch.float32, torch.float64
_DTYPES = frozenset([*_FLOATS, torch.bool, torch.uint8, torch.int32, torch.int64])
_CLASSES = Tensor, torch.nn.Parameter


class Unsupported(Exception):
    """Why something is left to PyTorch."""


class NeedsExpansion(Unsupported):
    """The result depends on how PyTorch happens to write a derivative, so no node can give it."""


def first_line(error: Exception) -> str:
    """An error as the reason for leaving something to PyTorch."""
    return str(error).removeprefix("error: ").partition("\n")[0] or type(error).__name__


@dataclass(frozen=True)
class Objection:
    """Why a run cannot be a program."""

    reason: str
    place: Place
    # Whether it could be one if its gradients were expanded.
    needs_expansion: bool = False


def report(objection: Objection, fallback: bool) -> None:
    """Says that something is left to PyTorch, or raises if that is not allowed."""
    reason, place = objection.reason, objection.place
    if not fallback:
        failure = error(f"gradfuse cannot run this: {reason}", "allow `fallback`", place)
        failure.kind = "unsupported"
        raise failure
    LOG.warning("gradfuse leaves %s:%d to PyTorch: %s", *place, reason)


def check_plain(tensor: Tensor) -> None:
    if type(tensor) not in _CLASSES:
        raise Unsupported(f"a tensor is a `{type(tensor).__name__}`")
    if not tensor.is_cpu:
        raise Unsupported(f"a tensor is on {tensor.device}")
    if tensor.layout != torch.strided or tensor.is_nested:
        raise Unsupported("a tensor is sparse or nested")
    if tensor.is_neg():
        raise Unsupported("a tensor is a lazy negation")
    if tensor.dtype not in _DTYPES:
        raise Unsupported(f"a tensor has the dtype {tensor.dtype}")
