"""`vmap` and `scan`, whose functions are traced once for all rows."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from . import _trace, _trees
from ._compiled import Function, transformed
from ._errors import refusal
from ._native import Value
from ._tracer import Tracer
from ._values import apply, as_array, borrowed, call, converted, is_number, sample, traced, value_of


def vmap(f: Callable[..., Any], in_axes: Any = 0, out_axes: Any = 0) -> Function[..., Any]:
    """Applies `f` to each row of its arguments at once.

    `in_axes` is the axis to map over, or None for an argument that all rows share. It is one value
    for all arguments, or a tuple with one for each, or goes on into their containers. Keyword
    arguments are mapped over their first axis. `out_axes` says where the rows of the results go.

    >>> vmap(np.dot, in_axes=(0, None))(np.eye(2), np.array([3.0, 4.0]))
    array([3., 4.])
    """

    def mapped(*args: Any, **kwargs: Any) -> Any:
        axes = _trees.spread((in_axes, 0), (args, kwargs), "the arguments and `in_axes`")
        pairs = list(zip(_trees.leaves((args, kwargs)), axes, strict=True))
        arrays = [_moved(leaf, axis, 0).value for leaf, axis in pairs if axis is not None]
        if not arrays:
            raise refusal("`vmap` needs an argument to map over, but `in_axes` names none")
        row = _Row(f, out_axes, (args, kwargs), axes)
        stacked = iter(_trace.current().builder().vmap(arrays, row))
        results = [
            _shared(value) if axis is None else _moved(traced(next(stacked)), 0, axis)
            for value, axis in zip(_trees.leaves(row.result), row.result_axes, strict=True)
        ]
        return _trees.filled(row.result, results)

    return transformed(mapped, vmap, f, in_axes, out_axes)


class _Row:
    """The call of a function on one row, which keeps the values that it gave."""

    def __init__(
        self, function: Callable[..., Any], out_axes: Any, given: Any, axes: list[int | None]
    ) -> None:
        self._function = function
        self._out_axes = out_axes
        self._given = given
        self._axes = axes
        self.result: Any = None
        self.result_axes: list[int | None] = []

    def __call__(self, rows: list[Value]) -> list[Value]:
        remaining = iter(rows)
        with _trace.current().inner_scope():
            pairs = zip(_trees.leaves(self._given), self._axes, strict=True)
            leaves = [leaf if axis is None else borrowed(next(remaining)) for leaf, axis in pairs]
            args, kwargs = _trees.filled(self._given, leaves)
            self.result = _trees.map_leaves(value_of, self._function(*args, **kwargs))
        self.result_axes = _trees.spread(self._out_axes, self.result, "the result and `out_axes`")
        pairs = zip(_trees.leaves(self.result), self.result_axes, strict=True)
        return [value for value, axis in pairs if axis is not None]


def _moved(array: Any, source: int, destination: int) -> Tracer:
    if not np.ndim(array):
        raise refusal(
            "`vmap` cannot map over a value with no axes",
            "pass it by position, with None in `in_axes`: `(0, None)`",
        )
    if source == destination:
        return traced(value_of(array))
    return apply("moveaxis", value_of(array), source=source, destination=destination)


def _shared(value: Value) -> Any:
    """A result that must be the same for all rows. The builder refuses any other."""
    return apply("copy", value)


def scan(
    f: Callable[[Any, Any], tuple[Any, Any]], init: Any, xs: Any = None, length: int | None = None
) -> tuple[Any, Any]:
    """A loop that stays a loop: `carry, y = f(carry, x)` for each row `x` of `xs`.

    It gives the last carry, and the `y`s along a new first axis. Each of these may be a container,
    or None. With no `xs`, there are `length` steps. A carry keeps its shape. Its first value is
    promoted to the dtype of the later ones, for which `f` may be traced more than once.
    Outside `jit`, each call traces `f` anew.

    >>> scan(lambda total, x: (total + x, total), 0.0, np.array([1.0, 2.0, 3.0]))
    (np.float64(6.0), array([0., 1., 3.]))
    """

    def loop(init: Any, xs: Any) -> tuple[Any, Any]:
        arrays = _steps(xs, length)
        step = _Step(f, init, xs)
        while True:
            first = list(map(value_of, step.carries))
            last, collected = _trace.current().builder().scan(first, arrays, step)
            if not step.promote():
                carries = map(traced, last, map(is_number, step.carries))
                return _trees.filled(init, carries), _trees.filled(step.y, map(traced, collected))

    return Function(loop)(init, xs)


def _steps(xs: Any, length: int | None) -> list[Value]:
    """The arrays that a loop runs along."""
    arrays = list(map(value_of, _trees.leaves(xs)))
    counts = {it.shape[:1] for it in arrays}
    if length is not None:
        counts.add((operator.index(length),))
    if len(counts) != 1 or any(not count or count[0] < 0 for count in counts):
        raise refusal(
            "`scan` needs one number of steps, from the first axes of `xs` or from `length`",
            f"`xs` has the shapes {[it.shape for it in arrays]}, and `length` is {length}",
        )
    return arrays or [call("arange", length, dtype=np.int64)]


class _Step:
    """The call of a loop's function, which notes the dtypes that the carries turn out to need."""

    def __init__(self, function: Callable[..., Any], init: Any, xs: Any) -> None:
        self._function = function
        self._init = init
        self._xs = xs
        self.carries = _trees.leaves(init)
        # The common type of each carry and its next value.
        self._wanted: list[Any] = []
        self.y: Any = None

    def __call__(self, held: list[Value], rows: list[Value]) -> tuple[list[Value], list[Value]]:
        with _trace.current().inner_scope():
            carry = _trees.filled(self._init, map(traced, held, map(is_number, self.carries)))
            returned = self._function(carry, _trees.filled(self._xs, map(borrowed, rows)))
            if not (isinstance(returned, tuple | list) and len(returned) == 2):
                raise refusal("the function of `scan` must return a pair: `return carry, y`")
            carries = _trees.leaves_like(self._init, returned[0], "`init` and the next carry")
            self._wanted = list(map(_common_type, self.carries, carries))
            self.y = _trees.map_leaves(value_of, returned[1])
            pairs = zip(carries, held, strict=True)
            return [value_of(converted(it, old.dtype)) for it, old in pairs], _trees.leaves(self.y)

    def promote(self) -> bool:
        """Gives the first carries the dtypes that were needed, and says whether any changed."""
        before = list(map(_type, self.carries))
        pairs = zip(self.carries, self._wanted, strict=True)
        self.carries = [traced(value_of(converted(it, dtype)), flag) for it, (dtype, flag) in pairs]
        return before != list(map(_type, self.carries))


def _type(carry: Any) -> tuple[np.dtype[Any], bool]:
    return as_array(carry).dtype, is_number(carry)


def _common_type(old: Any, new: Any) -> tuple[np.dtype[Any], bool]:
    """The dtype that holds both values of a carry, and whether both are Python numbers."""
    before, after = as_array(old).shape, as_array(new).shape
    if before != after:
        raise refusal(
            f"a carry of `scan` must keep its shape, but goes from {before} to {after}",
            "give `init` its whole shape, as with `np.full(shape, value)`",
        )
    return np.result_type(sample(old), sample(new)), is_number(old) and is_number(new)
