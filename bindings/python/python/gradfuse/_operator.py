"""A call of a program as an operator of PyTorch's, which its tracers can record and replay."""

import functools
import weakref
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Protocol

import numpy as np
import torch
from numpy.typing import NDArray

from ._native import Program

Argument = torch.Tensor | float

_LIBRARY = torch.library.Library("gradfuse", "DEF")  # type: ignore[no-untyped-call]
# `kinds` has a "t" or an "n" for each input, which is then the next of `tensors` or of `numbers`.
_LIBRARY.define(  # type: ignore[no-untyped-call]
    "call(str text, int? threads, str kinds, Tensor[] tensors, Scalar[] numbers) -> Tensor[]"
)


class Owner(Protocol):
    program: Program
    _threads: int | None


# The operator is given only a program's text, and finds the program here.
_OWNERS = weakref.WeakValueDictionary[tuple[str, int | None], Owner]()
# For traces that outlive the functions which they recorded.
_revived = functools.lru_cache(maxsize=64)(Program)


def call(owner: Owner, arguments: Sequence[Argument]) -> tuple[torch.Tensor, ...]:
    """The outputs of the owner's program, for its inputs in order."""
    key = owner.program.text, owner._threads
    _OWNERS[key] = owner
    kinds = "".join("t" if isinstance(x, torch.Tensor) else "n" for x in arguments)
    tensors = [x for x in arguments if isinstance(x, torch.Tensor)]
    numbers = [x for x in arguments if not isinstance(x, torch.Tensor)]
    # The caller is itself this call's node in autograd's graph.
    with torch._C._AutoDispatchBelowAutograd():
        return tuple(torch.ops.gradfuse.call.default(*key, kinds, tensors, numbers))


def differentiate_as(function: Callable[[str, int | None], Callable[..., Any]]) -> None:
    """Send each call that a trace replays through `function(text, threads)`, for autograd."""

    def replay(text: str, threads: int | None, *packed: Any) -> list[torch.Tensor]:
        outputs = function(text, threads)(*_in_order(*packed))
        return list(outputs) if isinstance(outputs, tuple) else [outputs]

    _LIBRARY.impl("call", replay, "Autograd")  # type: ignore[no-untyped-call]


def _in_order(kinds: str, tensors: Iterable[Any], numbers: Iterable[float]) -> list[Any]:
    sources = {"t": iter(tensors), "n": iter(numbers)}
    return [next(sources[kind]) for kind in kinds]


def _bound(
    as_array: Callable[[torch.Tensor], NDArray[Any]],
    text: str,
    threads: int | None,
    kinds: str,
    tensors: Sequence[torch.Tensor],
    numbers: Sequence[float],
) -> tuple[Program, dict[str, Any]]:
    """The program of a call of the operator, and its inputs by name."""
    owner = _OWNERS.get((text, threads))
    program = owner.program if owner else _revived(text, None, threads)
    inputs = _in_order(kinds, map(as_array, tensors), numbers)
    return program, dict(zip(program.inputs, inputs, strict=True))


def _viewed(tensor: torch.Tensor) -> NDArray[Any]:
    """The tensor's own memory. `.numpy()` would forbid it ever to be resized again."""
    # A head may be a lazy zero or negation, but the dispatcher has by now given it data.
    return np.from_dlpack(torch.Tensor.detach(tensor))


def _placeholder(tensor: torch.Tensor) -> NDArray[Any]:
    element = np.zeros((), str(tensor.dtype).removeprefix("torch."))
    return np.broadcast_to(element, [int(extent) for extent in tensor.shape])


@torch.compiler.disable  # type: ignore[untyped-decorator]
def _run(*arguments: Any) -> list[torch.Tensor]:
    program, inputs = _bound(_viewed, *arguments)
    return [torch.from_numpy(output) for output in program(**inputs).values()]


def _describe(*arguments: Any) -> list[torch.Tensor]:
    program, inputs = _bound(_placeholder, *arguments)
    dtype, shapes = program._describe(**inputs)
    return [torch.empty(shape, dtype=getattr(torch, dtype), device="meta") for shape in shapes]


# A call with numbers alone has no tensor to choose a device by, so `_run` is the default.
_LIBRARY.impl("call", _run, "CompositeExplicitAutograd")  # type: ignore[no-untyped-call]
_LIBRARY.impl("call", _describe, "Meta")  # type: ignore[no-untyped-call]
