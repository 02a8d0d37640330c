"""How the tensors that a function returns, and its writes to inputs, come from its program."""

import functools
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from . import history, private
from .cells import Cell
from .recording import Input, Recording
from .stages import Mark, Result
from .values import Unsupported


@dataclass(frozen=True)
class Given:
    """An input, by its position."""

    position: int


@dataclass(frozen=True)
class Computed:
    """A result of the program, by its position."""

    position: int


@dataclass(frozen=True)
class Viewed:
    """A view of an earlier slot, which PyTorch takes again."""

    slot: int
    replay: Callable[[Tensor], Tensor]


Slot = Given | Computed | Viewed


@dataclass(frozen=True)
class Outputs:
    results: list[Result]
    # Each comes after those that it is made from, its marks included.
    slots: list[Slot]
    # By slot.
    marks: dict[int, Mark]
    # The slot of each tensor that the function returns.
    returned: list[int]
    # For each input that it writes to, the result that is copied there.
    writes: dict[int, int]
    # What it means if each of the last results does not hold.
    checks: list[str]

    @functools.cached_property
    def is_plain(self) -> bool:
        """Whether the function just returns the first results."""
        returned = [self.slots[slot] for slot in self.returned]
        return not (self.writes or self.marks) and returned == [
            *map(Computed, range(len(returned)))
        ]


def find(recording: Recording, returned: list[Tensor]) -> Outputs:
    return _Finder(recording, returned).outputs()


class _Finder:
    def __init__(self, recording: Recording, returned: list[Tensor]) -> None:
        self._recording = recording
        self._returned = returned
        self._cells = [recording.cell(tensor) for tensor in returned]
        self._inputs = list(recording.inputs.values())
        self._written = [it for it in self._inputs if it.cell.memory.writes]
        self._results: list[Result] = []
        self._slots: list[Slot] = []
        self._slot_of: dict[Cell, int] = {}
        self._read_history()

    def _read_history(self) -> None:
        pairs = list(zip(self._cells, self._returned, strict=True))
        held = [(cell, tensor) for cell, tensor in pairs if self._has_history(cell, tensor)]
        # The edges of the roots that the program computes.
        self._edges = {cell.base: history.edge(private.view_base(tensor)) for cell, tensor in held}
        self._edges |= {it.cell: history.edge(it.tensor) for it in self._written if _has_moved(it)}
        inputs = [(at, it) for at, it in enumerate(self._inputs) if it.tensor.requires_grad]
        self._positions = {_edge_of(it): at for at, it in inputs if it.edge or it.tensor.is_leaf}
        shown = {history.edge(it.tensor): it.cell for it in self._written if _has_moved(it)}
        shown |= {history.edge(tensor): cell for cell, tensor in held}
        self._shown = {edge: cell for edge, cell in shown.items() if edge not in self._positions}
        starts = [*self._shown, *self._edges.values()]
        self._order = list(history.edges_below(starts, self._positions.__contains__))
        for edge in self._order:
            if edge not in self._positions:
                history.check_builtin(edge[0])
        self._sources = history.nearest(self._order, self._positions, self._positions)
        self._below = history.nearest(self._order, self._shown, self._positions)

    def _has_history(self, cell: Cell, tensor: Tensor) -> bool:
        """Whether a returned tensor passes a gradient on, as one from the program could."""
        base = cell.base
        if not tensor.requires_grad or (base.variable is None and tensor.grad_fn is None):
            return False
        if base.parent is not None or (base.is_leaf and not self._recording.input_of(base)):
            raise Unsupported("the function returns a tensor whose history starts inside it")
        return True

    def outputs(self) -> Outputs:
        needed = set().union(*[self._below[edge] for edge in self._order])
        marked = [edge for edge in self._order if edge in needed]
        # In this order, each mark has its slot before any result needs it.
        marks = {self._slot(self._shown[edge]): self._mark(edge) for edge in marked}
        returned = [self._slot(cell) for cell in self._cells]
        writes = {self._inputs.index(it): self._result(it.cell) for it in self._written}
        for holds, _ in self._recording.checks:
            self._results.append(Result(holds, torch.bool))
        checks = [otherwise for _, otherwise in self._recording.checks]
        return Outputs(self._results, self._slots, marks, returned, writes, checks)

    def _slot(self, cell: Cell) -> int:
        if cell not in self._slot_of:
            slot: Slot
            if cell.parent is not None:
                slot = Viewed(self._slot(cell.parent), cell.step.replay)
            elif given := self._recording.input_of(cell):
                slot = Given(self._inputs.index(given))
            else:
                slot = Computed(self._result(cell))
            self._slot_of[cell] = len(self._slots)
            self._slots.append(slot)
        return self._slot_of[cell]

    def _result(self, root: Cell) -> int:
        memory, edge = root.memory, self._edges.get(root)
        strides = None if _is_row_major(memory.shape, memory.strides) else memory.strides
        strides = None if self._recording.input_of(root) else strides
        sources = edge and frozenset(self._positions[it] for it in self._sources[edge])
        marks = self._marks_of(edge) if edge else ()
        self._results.append(Result(root.read(), memory.dtype, strides, sources, marks))
        return len(self._results) - 1

    def _mark(self, edge: history.Edge) -> Mark:
        cell = self._shown[edge]
        if cell.memory.writes and cell.memory in self._recording.inputs:
            raise Unsupported("a result is computed from what the function has written to an input")
        value = cell.read()
        return Mark(cell.variable or value, cell.memory.dtype, self._marks_of(edge))

    def _marks_of(self, edge: history.Edge) -> tuple[int, ...]:
        return tuple(
            sorted((self._slot(self._shown[it]) for it in self._below[edge]), reverse=True)
        )


def _has_moved(given: Input) -> bool:
    """Whether autograd has recorded a write to it."""
    return given.tensor.grad_fn is not None and history.edge(given.tensor) != given.edge


def _edge_of(given: Input) -> history.Edge:
    return given.edge or history.edge(given.tensor)


def _is_row_major(shape: tuple[int, ...], strides: tuple[int, ...]) -> bool:
    return torch.empty_strided(shape, strides, device="meta").is_contiguous()
