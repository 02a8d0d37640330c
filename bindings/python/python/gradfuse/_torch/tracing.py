"""Makes a program of one real call of a function, which runs under a watcher."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from . import outputs, private
from .entries import Entry
from .recording import Recording
from .watcher import Objection, Watcher

# The call. It may tell the watcher where it is, or what is wrong.
Traceable = Callable[[Watcher], Any]


@dataclass(frozen=True)
class Traced:
    # PyTorch's own. The call has had all of its effects, whether or not there is an entry.
    result: Any
    outcome: Entry | Objection


def trace(function: Traceable, tensors: Sequence[Tensor], expands: bool) -> Traced:
    """If it `expands`, the gradients inside are recorded as the operations of PyTorch's."""
    recording = Recording(_main_dtype(tensors))
    watcher = Watcher(recording, expands)
    # Casts that autocast has kept would look like tensors that the function closes over.
    torch.clear_autocast_cache()
    with watcher.attempt():
        for tensor in tensors:
            recording.add_input(tensor, is_argument=True)
    try:
        result = function(watcher)
        return Traced(result, _outcome(watcher, result))
    finally:
        # The watcher is in a cycle, and must not keep the caller's tensors until that is collected.
        recording.inputs.clear()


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
