"""What each tensor holds at present, and where its gradient goes.

Tensors that share memory form a tree. Numbers belong to the whole tree, but gradients only to a
*base* and its views: `detach` starts a new base.
"""

import dataclasses

import torch
from torch import Tensor

from .._native import Value
from .objections import Unsupported
from .values import grafted, numbers, rounded, stopped, variable
from .views import DETACHED, Step


class Memory:
    def __init__(self, root: "Cell", tensor: Tensor) -> None:
        self.root = root
        self.shape, self.strides, self.dtype = tuple(tensor.shape), tensor.stride(), tensor.dtype
        # The root's tensor, for as long as its numbers are the same in every call.
        self.constant: Tensor | None = None
        # After that, the root's numbers.
        self.value: Value | None = None
        self.writes = 0
        self.has_views = False
        # Whether a backward pass may have kept it.
        self.is_saved = False
        # Whether it belongs to a NumPy array.
        self.is_borrowed = False

    def may_overlap(self) -> bool:
        span = 1
        for stride, extent in sorted(zip(self.strides, self.shape, strict=True)):
            if extent > 1 and stride < span:
                return 0 not in self.shape
            span += stride * (extent - 1)
        return False

    def read(self) -> Value:
        """The root's numbers. From now on they are no constant, since a value may outlive them."""
        if self.constant is not None:
            self.value, self.constant = rounded(numbers(self.constant), self.dtype), None
        if self.value is None:
            raise Unsupported("this uses a by-product of an operation, such as its pivots")
        return self.value


class Cell:
    def __init__(self, origin: "Tensor | Cell", step: Step = DETACHED) -> None:
        """The root of a new tensor's memory, or else a step from another cell."""
        self.parent = origin if isinstance(origin, Cell) else None
        self.step = step
        self.memory: Memory = origin.memory if isinstance(origin, Cell) else Memory(self, origin)
        self.base: Cell = self if self.parent is None or step is DETACHED else self.parent.base
        # What its gradient goes to. A base that is detached has none.
        self.variable: Value | None = None
        self.is_leaf = False
        # Whether it came through `.data`, so that autograd does not notice a write.
        self.is_unversioned: bool = self.parent is not None and self.parent.is_unversioned
        self._value: Value | None = None
        self._made_at = self._read_at = self.memory.writes

    def view(self, step: Step, is_recorded: bool) -> "Cell":
        """One that autograd does not record may claim to need a gradient, but passes none on."""
        self.memory.has_views = True
        if is_recorded:
            return Cell(self, step)
        cell = Cell(self, dataclasses.replace(step, replay=torch.no_grad()(step.replay)))
        cell.base, cell.is_leaf = cell, True
        return cell

    def hold(self, value: Value) -> None:
        """Gives a base this value, and its gradient with it."""
        self.variable = self._value = value
        self._read_at = self.memory.writes
        if self.parent is None:
            self.memory.value = value

    def become_leaf(self, value: Value) -> None:
        self.base, self.is_leaf = self, True
        self.hold(value)

    def read(self) -> Value:
        if self._value is None or self._read_at != self.memory.writes:
            self._value = self._read_base() if self.base is self else self._read_view()
            self._read_at = self.memory.writes
        return self._value

    def _read_base(self) -> Value:
        current = stopped(self._through(self.memory.root, self.memory.read()))
        return current if self.variable is None else grafted(current, self.variable)

    def _read_view(self) -> Value:
        source = self.source()
        self.variable = variable(self._through(source, source.read()), "view")
        return self.variable

    def source(self) -> "Cell":
        """After a write, PyTorch takes a view straight from its base, past any between them."""
        assert self.parent is not None
        return (
            self.parent if self._made_at == self.memory.writes or self.base is self else self.base
        )

    def target(self) -> Value:
        """What a gradient to it is taken to."""
        value = self.read()
        return self.variable or value

    def check_writable(self) -> None:
        if self.memory.is_borrowed:
            raise Unsupported("this writes to a NumPy array")
        if self.memory.may_overlap():
            raise Unsupported("this writes to a tensor whose elements may share memory")
        if self.is_unversioned and self.memory.is_saved:
            raise Unsupported("this writes through `.data` to a tensor that is already in use")

    def write(self, value: Value, is_recorded: bool) -> None:
        """If autograd does not record the write, the new numbers have the old gradient."""
        memory, base = self.memory, self.base
        new_base = variable(self._put(base, base.read(), value), "written")
        memory.value = base._put(memory.root, memory.read(), new_base)
        memory.writes += 1
        if is_recorded:
            base.hold(new_base)

    def steps(self, ancestor: "Cell") -> list[Step]:
        steps, cell = [], self
        while cell is not ancestor and cell.parent is not None:
            steps.append(cell.step)
            cell = cell.parent
        return steps[::-1]

    def _through(self, ancestor: "Cell", value: Value) -> Value:
        """Its part of a value of the ancestor."""
        for step in self.steps(ancestor):
            value = step.read(value)
        return value

    def _put(self, ancestor: "Cell", whole: Value, part: Value) -> Value:
        """A value of the ancestor, with its part replaced."""
        steps, wholes = self.steps(ancestor), [whole]
        for step in steps[:-1]:
            wholes.append(step.read(wholes[-1]))
        for step in reversed(steps):
            part = step.write(wholes.pop(), part)
        return part
