"""A call of a program as an operator of PyTorch's, which its tracers can record and replay."""

import functools
import weakref
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
import torch
from numpy.typing import NDArray

from ._native import Program
from ._tensors import as_tensor, numpy_dtype, viewed

Argument = torch.Tensor | float
_Tensors = list[torch.Tensor]

_LIBRARY = torch.library.Library("gradfuse", "DEF")  # type: ignore[no-untyped-call]
# `kinds` has a "t" or an "n" for each input, which is then the next of `tensors` or of `numbers`.
_LIBRARY.define(  # type: ignore[no-untyped-call]
    "call(str text, int? threads, str kinds, Tensor[] tensors, Scalar[] numbers, str vjps='')"
    " -> Tensor[]"
)


class Origin(NamedTuple):
    """All that it takes to make a program again."""

    text: str
    threads: int | None
    # A line for each vjp that leads from the text to the program.
    vjps: str


class Owner(Protocol):
    program: Program
    _origin: Origin

    def _apply(self, inputs: dict[str, Argument]) -> tuple[torch.Tensor, ...]: ...


# The operator is given only a program's origin, and finds the program here.
_OWNERS = weakref.WeakValueDictionary[Origin, Owner]()


def call(owner: Owner, arguments: Sequence[Argument]) -> tuple[torch.Tensor, ...]:
    """The outputs of the owner's program, for its inputs in order."""
    _OWNERS[owner._origin] = owner
    text, threads, vjps = owner._origin
    kinds = "".join("t" if isinstance(x, torch.Tensor) else "n" for x in arguments)
    tensors = [x for x in arguments if isinstance(x, torch.Tensor)]
    numbers = [x for x in arguments if not isinstance(x, torch.Tensor)]
    # The caller is itself this call's node in autograd's graph.
    with torch._C._AutoDispatchBelowAutograd():
        return tuple(torch.ops.gradfuse.call.default(text, threads, kinds, tensors, numbers, vjps))


def register(new_owner: Callable[[Origin], Owner]) -> None:
    """Give the operator its kernels. `new_owner` serves a trace that has outlived its owner."""
    revived = functools.lru_cache(maxsize=64)(new_owner)

    def implement(key: str, kernel: Callable[..., _Tensors]) -> None:
        def with_owner(
            text: str, threads: int | None, kinds: str, tensors: Any, numbers: Any, vjps: str = ""
        ) -> _Tensors:
            origin = Origin(text, threads, vjps)
            return kernel(_OWNERS.get(origin) or revived(origin), kinds, tensors, numbers)

        untraced = torch.compiler.disable(with_owner)  # type: ignore[no-untyped-call]
        _LIBRARY.impl("call", untraced, key)  # type: ignore[no-untyped-call]

    # A call with numbers alone has no tensor to choose a device by, so `_run` is the default.
    implement("CompositeExplicitAutograd", _run)
    implement("Meta", _describe)
    implement("Autograd", _replay)


def _inputs(
    owner: Owner, kinds: str, tensors: Iterable[Any], numbers: Iterable[float]
) -> dict[str, Any]:
    """The inputs of a call of the operator, by name."""
    sources = {"t": iter(tensors), "n": iter(numbers)}
    names = zip(owner.program.inputs, kinds, strict=True)
    return {name: next(sources[kind]) for name, kind in names}


def _placeholder(tensor: torch.Tensor) -> NDArray[Any]:
    element = np.zeros((), numpy_dtype(tensor.dtype))
    return np.broadcast_to(element, [int(extent) for extent in tensor.shape])


def _run(owner: Owner, kinds: str, tensors: _Tensors, numbers: list[float]) -> _Tensors:
    outputs = owner.program(**_inputs(owner, kinds, map(viewed, tensors), numbers))
    return [as_tensor(output) for output in outputs.values()]


def _describe(owner: Owner, kinds: str, tensors: _Tensors, numbers: list[float]) -> _Tensors:
    inputs = _inputs(owner, kinds, map(_placeholder, tensors), numbers)
    forms = owner.program._describe(**inputs)
    return [torch.empty(shape, dtype=getattr(torch, name), device="meta") for name, shape in forms]


def _replay(owner: Owner, kinds: str, tensors: _Tensors, numbers: list[float]) -> _Tensors:
    """A call from a trace, which is no node in autograd's graph until its owner makes it one."""
    return list(owner._apply(_inputs(owner, kinds, tensors, numbers)))
