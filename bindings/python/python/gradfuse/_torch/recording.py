"""The graph of one run of a function: a cell for each tensor, and what its program takes."""

from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.weak import WeakIdKeyDictionary

from .._native import Value
from .._tensors import numpy_dtype
from .._trace import Trace
from .._values import value_of
from . import history, private
from .cells import Cell, Memory
from .objections import NeedsExpansion, Unsupported, check_plain
from .stages import Port
from .values import layouts, numbers, operand, rounded, stopped, variable
from .views import DETACHED


@dataclass(eq=False)
class Input:
    """An argument, or a tensor that the function closes over."""

    tensor: Tensor
    port: Port
    cell: Cell
    is_argument: bool
    layout: Hashable
    version: int
    # Where gradients to it went before any write.
    edge: history.Edge | None
    # Whether a gradient inside is taken to it.
    is_target: bool = False
    # Whether the function calls `requires_grad_` on it.
    is_promoted: bool = False

    @property
    def has_moved(self) -> bool:
        """Whether autograd has recorded a write to it."""
        return self.tensor.requires_grad and self.cell.variable is not self.port.value

    @property
    def has_counted_write(self) -> bool:
        """One through `.data` is not counted, nor is that of a batch norm to its statistics."""
        return private.versions([self.tensor]) != [self.version]


class Recording:
    def __init__(self, dtype: torch.dtype) -> None:
        self.trace = Trace(numpy_dtype(dtype))
        self.cells: Any = WeakIdKeyDictionary()
        self.inputs: dict[Memory, Input] = {}
        # Random numbers, which PyTorch draws before each call.
        self.draws: dict[Port, Callable[[], Tensor]] = {}
        # What must hold in a call for the program to be right, each with what it means if not.
        self.checks: list[tuple[Value, str]] = []
        # The storages that the run has made.
        self._storages: Any = WeakIdKeyDictionary()
        self.computed_bytes = 0
        self.has_gradient_nodes = False
        self._is_expanding = False
        # That of the default generator after the last draw.
        self._rng_state = torch.get_rng_state()

    def add_input(self, tensor: Tensor, is_argument: bool) -> Cell:
        check_plain(tensor)
        if tensor in self.cells:
            raise Unsupported("one tensor is two inputs")
        port = self._port(f"input{len(self.inputs)}", tensor)
        cell = self.cells[tensor] = Cell(tensor)
        cell.memory.value = port.value
        if tensor.requires_grad:
            cell.become_leaf(port.value)
        [layout], [version] = layouts([tensor]), private.versions([tensor])
        edge = history.edge_if_any(tensor)
        self.inputs[cell.memory] = Input(tensor, port, cell, is_argument, layout, version, edge)
        return cell

    def add_draw(self, example: Tensor, make: Callable[[], Tensor]) -> Value:
        port = self._port(f"random{len(self.draws)}", example)
        self.draws[port], self._rng_state = make, torch.get_rng_state()
        return port.value

    def _port(self, name: str, tensor: Tensor) -> Port:
        value = self.trace.builder().input(name, numpy_dtype(tensor.dtype), tensor.shape)
        return Port(name, value, tensor.dtype)

    def add_constant(self, tensor: Tensor) -> None:
        memory = self._add_root(tensor).memory
        memory.constant = tensor.detach()
        memory.is_borrowed = bool(tensor.numel()) and private.is_borrowed(tensor)

    def add_result(self, tensor: Tensor, value: Value | None, name: str) -> None:
        """With no value, it is a by-product that cannot be used."""
        cell = self._add_root(tensor)
        self.computed_bytes += tensor.nbytes
        if value is not None:
            cell.hold(variable(value, name))

    def _add_root(self, tensor: Tensor) -> Cell:
        check_plain(tensor)
        self._storages[tensor.untyped_storage()] = True
        cell = self.cells[tensor] = Cell(tensor)
        return cell

    def note_target(self, tensor: Tensor) -> None:
        if given := self.input_of(self.cell(tensor)):
            given.is_target = True

    @contextmanager
    def expanding(self) -> Iterator[None]:
        """Meanwhile, the operations are those of PyTorch's own backward pass."""
        outer, self._is_expanding = self._is_expanding, True
        try:
            yield
        finally:
            self._is_expanding = outer

    def note_data(self, tensor: Tensor, data: Tensor) -> None:
        """`data` is `tensor.data`."""
        cell, node = self.cell(data), private.view_base(tensor).grad_fn
        cell.is_unversioned = True
        cell.memory.is_saved |= node is not None and private.reuses_result(node)

    def finish(self, returned: list[Tensor]) -> None:
        """Catches up with what has happened after the last operation."""
        self.check_seed()
        for tensor in returned + [given.tensor for given in self.inputs.values()]:
            self.cell(tensor)

    def changing_tensors(self) -> list[Tensor]:
        """The arguments, and what has been computed from inputs and is still alive."""
        closed_over = {memory for memory, given in self.inputs.items() if not given.is_argument}
        memories = [(tensor, cell.memory) for tensor, cell in self.cells.items()]
        return [x for x, it in memories if it.constant is None and it not in closed_over]

    def require(self, holds: Any, otherwise: str) -> None:
        """Leaves to PyTorch each call in which this mask does not hold everywhere."""
        self.checks.append((value_of(np.all(holds)), otherwise))

    def pin(self, tensor: Tensor) -> None:
        """Python goes on with the numbers that it has now, so each call must have the same."""
        if self.is_constant(tensor):
            return
        if tensor.is_floating_point():
            raise Unsupported("Python reads a float from a tensor")
        is_as_traced = self.operand(tensor) == numbers(tensor)
        self.require(is_as_traced, "Python has read a mask or an integer that has since changed")

    def input_of(self, cell: Cell) -> Input | None:
        return self.inputs.get(cell.memory) if cell.parent is None else None

    def cell(self, tensor: Tensor) -> Cell:
        cell: Cell | None = self.cells.get(tensor)
        if cell is None:
            return self._unknown(tensor)
        if not tensor.requires_grad or cell.is_leaf:
            return cell
        # Autograd may have changed the tensor without any operation.
        if tensor.is_leaf:
            self._add_leaf(tensor, cell)
        elif self._is_expanding:
            # It detaches a result to save it, and again before it puts the history back.
            while cell.step is DETACHED and cell.variable is None and cell.parent:
                cell = cell.parent
        return cell

    def _unknown(self, tensor: Tensor) -> Cell:
        check_plain(tensor)
        if self._is_expanding and self.has_gradient_nodes:
            raise NeedsExpansion("PyTorch's backward pass goes through an earlier gradient")
        if tensor.untyped_storage() in self._storages:
            raise Unsupported("a tensor shares the memory of another in an unknown way")
        return self.add_input(tensor, is_argument=False)

    def _add_leaf(self, tensor: Tensor, cell: Cell) -> None:
        given = self.input_of(cell)
        if given is None:
            cell.become_leaf(variable(stopped(cell.read()), "leaf"))
        elif cell.memory.writes:
            raise Unsupported("the function writes to an input, and then makes it a leaf")
        else:
            cell.become_leaf(given.port.value)
            given.is_promoted, given.edge = True, history.edge_if_any(tensor)

    def is_constant(self, tensor: Tensor) -> bool:
        return self.cell(tensor).memory.constant is not None

    def value(self, tensor: Tensor) -> Value:
        """Its value, through which gradients go on."""
        if self.is_constant(tensor):
            return rounded(numbers(tensor), tensor.dtype)
        return self.cell(tensor).read()

    def operand(self, tensor: Tensor) -> Any:
        """What a rule gets for it. Constant integers and masks stay known, as NumPy's arrays."""
        if self.is_constant(tensor) and not tensor.is_floating_point():
            return numbers(tensor)
        value = self.value(tensor)
        if not torch.is_grad_enabled():
            return operand(stopped(value), tensor.dtype)
        self.cell(tensor).memory.is_saved = True
        return operand(value, tensor.dtype)

    def check_seed(self) -> None:
        if not torch.equal(self._rng_state, torch.get_rng_state()):
            raise Unsupported("the function seeds the random generator")
