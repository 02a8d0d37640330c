"""Finds how the tensors that a function returns, and its writes to inputs, come from a program."""

from typing import Any

import torch
from torch import Tensor

from . import history, private
from .assembly import Assembly, Computed, Given, Slot, Viewed, Written
from .cells import Cell, Memory
from .objections import Unsupported
from .recording import Recording
from .stages import Mark, Result


def find(recording: Recording, result: Any) -> Assembly:
    leaves, structure = private.flatten(result)
    finder = _Finder(recording, [leaf for leaf in leaves if isinstance(leaf, Tensor)])
    marks = finder.marks()
    places = [finder.slot(recording.cell(it)) if isinstance(it, Tensor) else None for it in leaves]
    for cell in finder.written:
        finder.slot(cell)
    others = [None if isinstance(leaf, Tensor) else leaf for leaf in leaves]
    return Assembly(finder.results, finder.slots, marks, places, others, structure)


class _Finder:
    def __init__(self, recording: Recording, returned: list[Tensor]) -> None:
        recording.finish(returned)
        self._recording = recording
        self._positions = {given.cell: at for at, given in enumerate(recording.inputs.values())}
        self.written = [cell for cell in self._positions if cell.memory.writes]
        self.results: list[Result] = []
        self.slots: list[Slot] = []
        self._slot_of: dict[Cell, int] = {}

        self._inputs = {it.edge: at for at, it in enumerate(recording.inputs.values()) if it.edge}
        held = returned + [given.tensor for given in recording.inputs.values() if given.has_moved]
        held = [tensor for tensor in held if tensor.requires_grad]
        # Where the gradient of each root goes, and the cells that the caller can take one to.
        self._roots = dict(filter(None, map(self._root_edge, held)))
        shown = {history.edge(it): recording.cell(it) for it in held if it.grad_fn is not None}
        self._shown = {edge: cell for edge, cell in shown.items() if edge not in self._inputs}

        starts = [*self._shown, *self._roots.values()]
        self._order = list(history.edges_below(starts, self._inputs.__contains__))
        for edge in self._order:
            if edge not in self._inputs:
                history.check_builtin(edge[0])
        self._sources = history.nearest(self._order, self._inputs, self._inputs)
        self._below = history.nearest(self._order, self._shown, self._inputs)

    def _root_edge(self, tensor: Tensor) -> tuple[Cell, history.Edge] | None:
        """The root that the program must give a history for the sake of this tensor, if any."""
        cell = self._recording.cell(tensor)
        root, base = cell.memory.root, cell.base
        given = self._recording.input_of(root)
        is_attached = base.variable is not None or tensor.grad_fn is not None
        if is_attached and (base is not root or (root.is_leaf and not given)):
            raise Unsupported("the function returns a tensor whose history starts inside it")
        if given:
            return (root, history.edge(given.tensor)) if given.has_moved else None
        return root, history.edge(private.view_base(tensor))

    def marks(self) -> dict[int, Mark]:
        """By slot. In this order, each has its slot before any result needs it."""
        needed = set().union(*self._below.values())
        marked = [edge for edge in self._order if edge in needed]
        return {self.slot(self._shown[edge]): self._mark(edge) for edge in marked}

    def slot(self, cell: Cell) -> int:
        if cell not in self._slot_of:
            self.slots.append(self._new_slot(cell))
            self._slot_of[cell] = len(self.slots) - 1
        return self._slot_of[cell]

    def _new_slot(self, cell: Cell) -> Slot:
        if cell.parent is not None:
            source = cell.source()
            return Viewed(self.slot(source), [step.replay for step in cell.steps(source)])
        if cell not in self._positions:
            return Computed(self._result(cell))
        position = self._positions[cell]
        if not cell.memory.writes:
            return Given(position)
        is_counted = self._recording.inputs[cell.memory].has_counted_write
        return Written(self._result(cell), position, is_counted)

    def _result(self, root: Cell) -> int:
        memory, edge = root.memory, self._roots.get(root)
        sources = edge and frozenset(self._inputs[it] for it in self._sources[edge])
        marks = self._marks_below(edge) if edge else ()
        self.results.append(Result(root.read(), memory.dtype, _strides(memory), sources, marks))
        return len(self.results) - 1

    def _mark(self, edge: history.Edge) -> Mark:
        history.check_not_reused(edge[0])
        cell = self._shown[edge]
        return Mark(cell.target(), cell.memory.dtype, self._marks_below(edge))

    def _marks_below(self, edge: history.Edge) -> tuple[int, ...]:
        return tuple(sorted((self.slot(self._shown[it]) for it in self._below[edge]), reverse=True))


def _strides(memory: Memory) -> tuple[int, ...] | None:
    """Eager's order of the axes in memory, but no gaps or repeats. None for row-major."""
    eager = torch.empty_strided(memory.shape, memory.strides, device="meta")
    dense = torch.empty_like(eager)
    return None if dense.is_contiguous() else dense.stride()
