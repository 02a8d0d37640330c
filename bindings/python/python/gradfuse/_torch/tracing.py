"""Makes a program of one real call of a function, which runs under a watcher."""

import gc
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from . import history, outputs, private
from .entries import Entry
from .objections import Objection
from .recording import Recording
from .watcher import Watcher

# The call. It may tell the watcher where it is, or what is wrong.
Traceable = Callable[[Watcher], Any]


@dataclass(frozen=True)
class Traced:
    outcome: Entry | Objection
    # Gives PyTorch's own result. None if the run was hollow, and so the call is still to be made.
    result: Callable[[], Any] | None


@contextmanager
def _without_collections() -> Iterator[None]:
    """A trace makes many small objects. They would set off a search of the caller's whole heap."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            # The youngest objects are the trace's own.
            gc.collect(0)
            gc.enable()


@_without_collections()
def trace(function: Traceable, tensors: Sequence[Tensor], expands: bool, is_pure: bool) -> Traced:
    """If it `expands`, the gradients inside are recorded as the operations of PyTorch's.

    A function that `is_pure` has no effect but random draws, so it may be run on wrong numbers.
    """
    is_observed = any(map(private.is_watched, tensors)) or history.depends(tensors, tensors)
    recording = Recording(_main_dtype(tensors))
    watcher = Watcher(recording, expands, may_hollow=is_pure and not is_observed)
    # Casts that autocast has kept would look like tensors that the function closes over.
    torch.clear_autocast_cache()
    with watcher.attempt():
        for tensor in tensors:
            recording.add_input(tensor, is_argument=True)
    state, has_grad = torch.get_rng_state(), torch.is_grad_enabled()
    try:
        result = function(watcher)
        return Traced(_outcome(watcher, result), None if watcher.is_hollow else lambda: result)
    except (RuntimeError, IndexError):
        # Zeros may be a singular matrix, or give an index that is out of range.
        if not watcher.is_hollow:
            raise
        torch.set_grad_enabled(has_grad)
    finally:
        # The watcher is in a cycle, and must not keep the caller's tensors until that is collected.
        recording.inputs.clear()
        if watcher.is_hollow:
            torch.set_rng_state(state)
    return trace(function, tensors, expands, is_pure=False)


def _outcome(watcher: Watcher, result: Any) -> Entry | Objection:
    if watcher.objection is None:
        with watcher.attempt(), private.with_autograd():
            return Entry(watcher.recording, outputs.find(watcher.recording, result))
    assert watcher.objection is not None
    return watcher.objection


def _main_dtype(tensors: Sequence[Tensor]) -> torch.dtype:
    """The dtype of most floats. Others are computed in their own too, but need casts."""
    sizes = {dtype: 0 for dtype in (torch.get_default_dtype(), torch.float32, torch.float64)}
    for tensor in tensors:
        # One with no axes may stand for a Python float.
        if tensor.is_floating_point() and tensor.ndim:
            sizes[tensor.dtype] = sizes.get(tensor.dtype, 0) + tensor.numel()
    return torch.promote_types(max(sizes, key=sizes.__getitem__), torch.float32)
