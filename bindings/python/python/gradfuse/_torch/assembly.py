"""Puts together what a function returns, from its inputs and the results of its program."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from .nodes import Invocation, Marked
from .stages import Mark, Result


@dataclass(frozen=True)
class Given:
    input: int


@dataclass(frozen=True)
class Computed:
    result: int


@dataclass(frozen=True)
class Written:
    """An input, to which a result is copied."""

    result: int
    input: int
    # Whether that shows in its version, so that a backward pass which has saved it raises.
    is_counted: bool

    def copy(self, source: Tensor, target: Tensor) -> Tensor:
        with torch.set_grad_enabled(source.requires_grad):
            (target if self.is_counted else target.data).copy_(source)
        return target


@dataclass(frozen=True)
class Viewed:
    """A view of an earlier slot, which PyTorch takes again."""

    slot: int
    steps: list[Callable[[Tensor], Tensor]]

    def replay(self, tensor: Tensor) -> Tensor:
        for step in self.steps:
            tensor = step(tensor)
        return tensor


Slot = Given | Computed | Written | Viewed


@dataclass
class Assembly:
    results: list[Result]
    # Each comes after those that it is made from, its marks included.
    slots: list[Slot]
    # By slot.
    marks: dict[int, Mark]
    # For each leaf of what the function returns: its slot, or else what it is.
    places: list[int | None]
    others: list[Any]
    structure: Any

    def __post_init__(self) -> None:
        self.written = [slot.input for slot in self.slots if isinstance(slot, Written)]
        count = len(self.slots)
        is_computed = self.slots == [*map(Computed, range(count))] and not self.marks
        is_tuple = self.structure.unflatten(self.places) == tuple(range(count))
        # What Dynamo's graphs mostly are.
        self._is_plain = is_computed and is_tuple and self.structure.type is tuple

    def __call__(
        self, inputs: list[Tensor], results: Sequence[Tensor], invocation: Invocation | None
    ) -> Any:
        if self._is_plain:
            return tuple(results[: len(self.slots)])
        with torch.enable_grad():
            tensors = self._tensors(inputs, results, invocation)
        pairs = zip(self.places, self.others, strict=True)
        return self.structure.unflatten([it if at is None else tensors[at] for at, it in pairs])

    def _tensors(
        self, inputs: list[Tensor], results: Sequence[Tensor], invocation: Invocation | None
    ) -> list[Tensor]:
        shown: list[Tensor] = []
        twins: list[Tensor] = []
        marked: Marked = {}
        for number, slot in enumerate(self.slots):
            if isinstance(slot, Given):
                twin = tensor = inputs[slot.input]
            elif isinstance(slot, Viewed):
                tensor = slot.replay(shown[slot.slot])
                twin = slot.replay(twins[slot.slot]) if self.marks else tensor
            else:
                twin = tensor = results[slot.result]
                if invocation and self.marks and twin.requires_grad:
                    tensor = invocation.link(slot.result, twin, marked)
            if isinstance(slot, Written):
                tensor = slot.copy(tensor, inputs[slot.input])
                twin = twin if twin.requires_grad else tensor
            shown.append(tensor)
            twins.append(twin)
            if number in self.marks:
                marked[number] = tensor, twin
        if invocation:
            invocation.remember(marked)
        return shown
