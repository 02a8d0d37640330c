"""The graph of one run of a function: a cell for each tensor, and what its program takes."""

from collections.abc import Callable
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
from . import history
from .cells import Cell, Memory
from .journal import Journal
from .values import Unsupported, check_plain, numbers, operand, rounded, stopped, variable
from .views import DETACHED


@dataclass(eq=False)
class Input:
    """An argument, or a tensor that the function closes over."""

    name: str
    tensor: Tensor
    value: Value
    cell: Cell
    # Where its gradient went when it was first seen.
    edge: history.Edge | None
    required_grad: bool
    is_argument: bool = False
    # Whether a gradient inside is taken to it.
    is_target: bool = False


@dataclass(frozen=True)
class Draw:
    """Random numbers, which PyTorch draws before each call."""

    name: str
    value: Value
    dtype: torch.dtype
    make: Callable[[], Tensor]


class Recording:
    def __init__(self, dtype: torch.dtype) -> None:
        self.trace = Trace(numpy_dtype(dtype))
        self.journal = Journal()
        self.cells: Any = WeakIdKeyDictionary()
        self.inputs: dict[Memory, Input] = {}
        self.draws: list[Draw] = []
        # What must hold in a call for the program to be right, each with what it means if not.
        self.checks: list[tuple[Value, str]] = []
        # Whether PyTorch's own backward formulas are being recorded.
        self.is_expanding = False
        # That of the default generator after the last draw.
        self.rng_state = torch.get_rng_state()

    def add_input(self, tensor: Tensor) -> Input:
        check_plain(tensor)
        name = f"input{len(self.inputs)}"
        value = self._declare(name, tensor)
        cell = self.cells[tensor] = Cell(tensor)
        cell.memory.value = value
        if tensor.requires_grad:
            cell.become_leaf(value)
        edge = (tensor.grad_fn, tensor.output_nr) if tensor.grad_fn else None
        self.inputs[cell.memory] = Input(name, tensor, value, cell, edge, tensor.requires_grad)
        return self.inputs[cell.memory]

    def add_draw(self, example: Tensor, make: Callable[[], Tensor]) -> Value:
        name = f"random{len(self.draws)}"
        self.draws.append(Draw(name, self._declare(name, example), example.dtype, make))
        return self.draws[-1].value

    def _declare(self, name: str, tensor: Tensor) -> Value:
        return self.trace.builder().input(name, numpy_dtype(tensor.dtype), tensor.shape)

    def add_constant(self, tensor: Tensor) -> None:
        check_plain(tensor)
        cell = self.cells[tensor] = Cell(tensor)
        cell.memory.constant = tensor.detach()

    def add_result(self, tensor: Tensor, value: Value | None, name: str) -> Cell:
        check_plain(tensor)
        cell = self.cells[tensor] = Cell(tensor)
        if value is not None:
            cell.hold(variable(value, name))
        return cell

    def require(self, holds: Any, otherwise: str) -> None:
        """Leaves to PyTorch each call in which this mask does not hold everywhere."""
        self.checks.append((value_of(np.all(holds)), otherwise))

    def input_of(self, cell: Cell) -> Input | None:
        return self.inputs.get(cell.memory) if cell.parent is None else None

    def cell(self, tensor: Tensor) -> Cell:
        cell: Cell | None = self.cells.get(tensor)
        if cell is None:
            check_plain(tensor)
            if self.journal.has_made(tensor):
                raise Unsupported("a tensor shares the memory of another in an unknown way")
            return self.add_input(tensor).cell
        if tensor.requires_grad and not cell.is_leaf:
            return self._attached(tensor, cell)
        return cell

    def _attached(self, tensor: Tensor, cell: Cell) -> Cell:
        """Catches up with what autograd has done to a tensor without any operation."""
        if tensor.is_leaf:
            given = self.input_of(cell) if not cell.memory.writes else None
            cell.become_leaf(given.value if given else variable(stopped(cell.read()), "leaf"))
        elif self.is_expanding and cell.base is cell and cell.variable is None:
            # Autograd detaches a result to save it, and again before it puts the history back.
            while cell.step is DETACHED and cell.variable is None and cell.parent:
                cell = cell.parent
        return cell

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
        if not torch.equal(self.rng_state, torch.get_rng_state()):
            raise Unsupported("the function seeds the random generator")
