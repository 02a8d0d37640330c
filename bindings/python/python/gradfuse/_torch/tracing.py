"""Runs a function once under a watcher, and makes a program of what it did."""

import gc
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from .. import _trees
from .._errors import Place
from . import outputs, private
from .entries import Entry
from .recording import Recording
from .watcher import Stopped, Watcher

# It takes stand-ins for the tensors of a call, and may tell the watcher where it is.
Traceable = Callable[[Sequence[Tensor], Watcher], Any]


def trace(function: Traceable, tensors: Sequence[Tensor]) -> Entry | tuple[str, Place]:
    """An entry, or else why there can be none. What the run did to tensors is taken back."""
    recording = Recording(_main_dtype(tensors))
    watcher = Watcher(recording)
    # Casts that autocast keeps from before would look like tensors that the function closes over.
    torch.clear_autocast_cache()
    try:
        entry = _run(function, tensors, watcher)
    except Stopped:
        entry = None
    finally:
        recording.journal.undo()
        torch.clear_autocast_cache()
    if entry is not None and _has_kept_tensors(recording):
        watcher.object("the function keeps a tensor that it has computed, outside its result")
    return watcher.objection or entry  # type: ignore[return-value]


def _main_dtype(tensors: Sequence[Tensor]) -> torch.dtype:
    """The dtype of most floats. Others are computed in their own too, but need casts."""
    floats = [tensor for tensor in tensors if tensor.is_floating_point() and tensor.ndim]
    floats = floats or [tensor for tensor in tensors if tensor.is_floating_point()]
    doubles = sum(
        tensor.numel() * (1 if tensor.dtype == torch.float64 else -1) for tensor in floats
    )
    is_double = doubles > 0 if floats else torch.get_default_dtype() == torch.float64
    return torch.float64 if is_double else torch.float32


def _run(function: Traceable, tensors: Sequence[Tensor], watcher: Watcher) -> Entry | None:
    recording = watcher.recording
    stand_ins = [_stand_in(tensor) for tensor in tensors]
    with watcher.attempt():
        for stand_in in stand_ins:
            recording.add_input(stand_in).is_argument = True
    with watcher.watching():
        result = function(stand_ins, watcher)
    if watcher.objection is None:
        with watcher.attempt(), private.with_autograd():
            recording.check_seed()
            for given in recording.inputs.values():
                recording.cell(given.tensor)
            returned = [leaf for leaf in _trees.leaves(result) if isinstance(leaf, Tensor)]
            return Entry(recording, outputs.find(recording, returned), result)
    return None


class _Computed(torch.autograd.Function):
    """Gives a tensor a history without a copy, so that it can be written to."""

    @staticmethod
    def forward(ctx: Any, leaf: Tensor) -> Tensor:
        return leaf.data

    @staticmethod
    def backward(ctx: Any, head: Tensor) -> Tensor:
        return head


def _stand_in(tensor: Tensor) -> Tensor:
    """The same memory, without the caller's history and hooks."""
    leaf = tensor.data.requires_grad_(tensor.requires_grad)
    if tensor.is_leaf:
        return leaf
    with private.with_autograd():
        computed: Tensor = _Computed.apply(leaf)  # type: ignore[no-untyped-call]
    return computed


def _has_kept_tensors(recording: Recording) -> bool:
    """Whether the run has left a tensor behind, which later calls would have to renew."""

    closed_over = {memory for memory, given in recording.inputs.items() if not given.is_argument}
    # Their histories hold other tensors of the run.
    recording.inputs.clear()

    def any_alive() -> bool:
        memories = {cell.memory for cell in list(recording.cells.values())} - closed_over
        return any(memory.constant is None for memory in memories)

    if not any_alive():
        return False
    gc.collect()
    return any_alive()
