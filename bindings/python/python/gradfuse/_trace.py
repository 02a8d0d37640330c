"""One run of a function on traced arrays: its graph, the data that it meets, and its scopes."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from ._errors import THREAD, Place, refusal, user_line
from ._native import Builder, Error, Value

# An array of more elements is an input. One of fewer is part of the graph, and can be simplified.
_LARGEST_TABLE = 64
# The constants of a graph are float64.
_LARGEST_EXACT = 2**53


class Scope:
    """One call of a function by a transform. What is computed in it cannot be used after it."""

    def __init__(self, trace: "Trace") -> None:
        self.trace: Trace | None = trace


class Trace:
    def __init__(self, dtype: DTypeLike) -> None:
        self._builder = Builder(dtype)
        self._only_float: DTypeLike | None = None
        self.scope = Scope(self)
        self.refusal: Error | None = None
        # The user's present line, where the stack does not show it.
        self.place: Place | None = None
        # The result and the arguments of each custom function whose partials are being traced.
        self.definitions: dict[object, tuple[Value, list[Value]]] = {}
        # The arrays that the function closes over, as they were when it used them.
        self.data: dict[str, NDArray[Any]] = {}
        self._copies: dict[tuple[Any, ...], str] = {}

    def builder(self) -> Builder:
        """The builder, pointing to the user's present line."""
        self._builder.locate(*(self.place or user_line()))
        return self._builder

    @contextmanager
    def entered(self) -> Iterator[None]:
        """Makes it this thread's trace meanwhile."""
        outer, THREAD.trace = THREAD.trace, self
        try:
            yield
        finally:
            THREAD.trace = outer

    @contextmanager
    def inner_scope(self) -> Iterator[None]:
        outer, self.scope = self.scope, Scope(self)
        try:
            yield
        finally:
            self.scope.trace = None
            self.scope = outer

    @contextmanager
    def floats_fixed(self, dtype: DTypeLike | None) -> Iterator[None]:
        """Gives every float this dtype meanwhile, unless it is None."""
        outer = self._only_float
        self._only_float = outer if dtype is None else dtype
        self._builder.fix_floats(self._only_float)
        try:
            yield
        finally:
            self._only_float = outer
            self._builder.fix_floats(outer)

    def input(self, name: str, array: NDArray[Any]) -> Value:
        return self.builder().input(name, array.dtype, array.shape)

    def constant(self, array: NDArray[Any]) -> Value:
        """The numbers that an array holds now."""
        builder = self.builder()
        bits = _bits(array)
        if array.size <= _LARGEST_TABLE and _is_exact(array):
            return builder.constant(array.astype(float).ravel().tolist(), array.dtype, array.shape)
        if array.size > 1 and (bits == bits.flat[0]).all():
            number = self.constant(np.asarray(array.flat[0]))
            return builder.call("broadcast_to", [number, array.shape], {}, None)
        return self.input(self._copied(array), array)

    def _copied(self, array: NDArray[Any]) -> str:
        """The name of a copy, which is shared by the uses that find the same numbers in place."""
        place = array.ctypes.data, array.shape, array.strides, array.dtype
        name = self._copies.get(place)
        if name is None or not np.array_equal(_bits(self.data[name]), _bits(array)):
            name = self._copies[place] = f"data {len(self.data)}"
            self.data[name] = array.copy()
        return name


def _bits(array: NDArray[Any]) -> NDArray[Any]:
    """A view in which NaN equals itself, and the two zeros differ."""
    return array.view(f"u{array.itemsize}")


def _is_exact(array: NDArray[Any]) -> bool:
    if array.dtype.kind not in "iu" or array.size == 0:
        return True
    return max(-int(array.min()), int(array.max())) <= _LARGEST_EXACT


@contextmanager
def tracing(dtype: DTypeLike) -> Iterator[Trace]:
    """A new trace for this thread, whose program computes in `dtype` where it can."""
    trace = Trace(dtype)
    try:
        with trace.entered(), trace.inner_scope():
            yield trace
        if trace.refusal is not None:
            raise trace.refusal
    except ValueError:
        # `array[i] = traced` hides the refusal behind a message about sequences.
        if trace.refusal is not None:
            raise trace.refusal from None
        raise


def is_tracing() -> bool:
    return THREAD.trace is not None


def current() -> Trace:
    if THREAD.trace is None:
        raise escaped()
    return THREAD.trace


def escaped() -> Exception:
    return refusal(
        "this traced value was kept past its trace, or passed to another thread",
        "return it from the function that `jit`, `grad`, `vmap` or `scan` was given; "
        "`grad` takes extra results with `has_aux=True`",
    )
