"""What a traced array holds at present, so that writes and views act as they do in NumPy."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

from . import _trace
from ._errors import refusal
from ._native import Value


@dataclass(frozen=True)
class View:
    """How an array shares the memory of another. A way that is None is unknown, and is refused."""

    parent: "Cell"
    # From the parent's value to the view's. Whether NumPy's `reshape` copies depends on strides.
    read: Callable[[Value], Value] | None
    # From the parent's value and a new one of the view to the parent's new value.
    write: Callable[[Value, Value], Value] | None = None
    # The subscripts, if it was made by those.
    key: list[Any] | None = None


class Memory:
    """What an array and all of its views have in common."""

    __slots__ = ("has_numpy_origin", "is_borrowed", "scope", "writes")

    def __init__(self, is_borrowed: bool, has_numpy_origin: bool) -> None:
        self.scope = _trace.current().scope
        # Whether a caller holds it, who would not see a write.
        self.is_borrowed = is_borrowed
        self.has_numpy_origin = has_numpy_origin
        # Those of traced values.
        self.writes = 0


class Cell:
    """It holds a value of the graph, or a NumPy array until a traced value is written to that."""

    __slots__ = ("_scope", "_writes", "content", "memory", "view")

    def __init__(
        self, content: Value | NDArray[Any], view: View | None = None, is_borrowed: bool = False
    ) -> None:
        self.view = view
        is_array = not isinstance(content, Value)
        self.memory: Memory = view.parent.memory if view else Memory(is_borrowed, is_array)
        self._scope = _trace.current().scope
        # It may be out of date, but has the right shape and dtype.
        self.content = content
        # How many writes to the memory the content has taken in.
        self._writes = self.memory.writes

    @property
    def known(self) -> NDArray[Any] | None:
        """Its numbers, if NumPy has them."""
        return None if isinstance(self.content, Value) or self.memory.writes else self.content

    @property
    def is_from_outside(self) -> bool:
        """Whether it was made around the running function, which may stand for many calls."""
        scope = self.memory.scope
        return scope.trace is not None and scope.trace.scope is not scope

    def read(self) -> Value:
        if self.known is not None:
            return _trace.current().constant(self.known)
        if self._scope.trace is not _trace.current():
            raise _trace.escaped()
        if isinstance(self.content, Value) and self._writes == self.memory.writes:
            return self.content
        if self.view is None or self.view.read is None:
            raise refusal(
                "this array may share its memory with one that has been written to",
                "call `.copy()` on the reshaped or transposed one where it is made",
            )
        value = self.content = self.view.read(self.view.parent.read())
        self._writes = self.memory.writes
        return value

    def write(self, value: Value) -> None:
        """Stores a value of the same type, and passes it on to the parents as far as is known."""
        self.check_writable()
        cell, changes = self, [(self, value)]
        while (view := cell.view) and view.write:
            value = view.write(view.parent.read(), value)
            cell = view.parent
            changes.append((cell, value))
        self.memory.writes += 1
        for cell, value in changes:
            cell.content = value
            cell._writes = self.memory.writes

    def check_writable(self) -> None:
        if self.memory.is_borrowed:
            raise refusal(
                "this writes to an argument or a NumPy array, which the caller would not see",
                "write `x = x + y`, or start from `x = x.copy()` and return that",
            )
        if self.memory.scope is not _trace.current().scope:
            raise refusal(
                "this writes to an array from outside the function that a transform was given",
                "return the new value from the function; in `scan`, make it part of the carry",
            )
