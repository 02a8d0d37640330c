"""Runs a function once on traced arrays, and keeps what it did as a program."""

import inspect
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from . import _trace, _trees
from ._errors import refusal
from ._native import Program
from ._tracer import Tracer
from ._values import borrowed, is_float, is_number, plain, traced, value_of

Args = tuple[Any, ...]
Kwargs = dict[str, Any]


@dataclass(frozen=True)
class Call:
    """The arguments of a call, and which of them are static, by position and by name."""

    args: Args
    kwargs: Kwargs
    # Those of `args`.
    names: list[str]
    static: Collection[int | str]

    @classmethod
    def of(
        cls,
        function: Callable[..., Any],
        args: Args,
        kwargs: Kwargs,
        static: Collection[int | str] = (),
    ) -> "Call":
        return cls(args, kwargs, positional_names(function, len(args)), static)

    def mapped(self, function: Callable[[str, Any], Any]) -> "Call":
        """The call with `function(name, leaf)` for each leaf that is not static or a `bool`."""

        def unless_flag(name: str, leaf: Any) -> Any:
            return leaf if type(leaf) is bool else function(name, leaf)

        def each(key: int | str, name: str, tree: Any) -> Any:
            return tree if key in self.static else _trees.map_named(unless_flag, tree, name)

        args = tuple(each(at, self.names[at], it) for at, it in enumerate(self.args))
        kwargs = {name: each(name, name, it) for name, it in self.kwargs.items()}
        return replace(self, args=args, kwargs=kwargs)

    def leaves(self) -> dict[str, Any]:
        found: dict[str, Any] = {}
        self.mapped(found.__setitem__)
        return found


def parameter_names(function: Callable[..., Any]) -> list[str]:
    """Those that can be given by position, as far as the function tells."""
    try:
        parameters = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return []
    return [it.name for it in parameters if it.kind <= it.POSITIONAL_OR_KEYWORD]


def positional_names(function: Callable[..., Any], count: int) -> list[str]:
    """A name for each of so many arguments."""
    names = parameter_names(function)[:count]
    return names + [f"argument {position}" for position in range(len(names), count)]


@dataclass(frozen=True)
class Recording:
    """A program whose inputs are the leaves of a call, and then the `data`."""

    program: Program
    data: dict[str, NDArray[Any]]
    # The result, with `...` in the place of each output.
    result: Any
    dtypes: list[np.dtype[Any]]

    def replay(self, *args: Any) -> Any:
        """The result for these arguments, as part of the present trace."""
        leaves = Call.of(self.replay, args, {}).leaves()
        inputs = [value_of(it) for it in (*leaves.values(), *self.data.values())]
        outputs = _trace.current().builder().inline(self.program, inputs, self.dtypes)
        return _trees.filled(self.result, map(traced, outputs))


def record(
    function: Callable[..., Any],
    call: Call,
    dtype: DTypeLike,
    only_float: DTypeLike | None = None,
    threads: int | None = None,
) -> Recording:
    """`dtype` is that of the program's calls. `only_float`, if given, is that of every float."""
    with _trace.tracing(dtype) as trace, trace.floats_fixed(only_float):
        traced_call = call.mapped(_input)
        result = _result(function, traced_call)
        outputs = [(name, _output(name, it)) for name, it in _trees.named_leaves(result, "out")]
        if not outputs:
            raise refusal("the function returns no array and no number")
        program = trace.builder().program([*call.leaves(), *trace.data], outputs, threads)
    template = _trees.map_leaves(lambda _: ..., result)
    return Recording(program, trace.data, template, [value.dtype for _, value in outputs])


def _input(name: str, leaf: Any) -> Tracer:
    array = plain(leaf)
    if array.dtype == np.uint64:
        raise refusal(f"`{name}` is uint64", "write `.astype(np.int64)` before the call")
    return borrowed(_trace.current().input(name, array), is_number(leaf))


def _result(function: Callable[..., Any], call: Call) -> Any:
    before = call.leaves()
    result = function(*call.args, **call.kwargs)
    returned = set(map(id, _trees.leaves(result)))
    for name, leaf in call.leaves().items():
        if leaf is not before.get(name) and id(leaf) not in returned:
            raise refusal(
                f"the function sets `{name}`, which its caller would not see",
                "return the new value",
            )
    return result


def _output(name: str, leaf: Any) -> Any:
    if not isinstance(leaf, Tracer | np.ndarray | np.generic | int | float):
        raise refusal(
            f"the result `{name}` is a {type(leaf).__name__}",
            "return arrays, numbers, and tuples, lists and dicts of them",
        )
    return value_of(leaf)


def main_dtype(leaves: Collection[Any]) -> type[np.floating[Any]]:
    """What a call is fastest in: float32 if most of its floats are no wider."""
    arrays = [plain(it) for it in leaves if not is_number(it)]
    floats = [it for it in arrays if is_float(it.dtype)]
    balance = sum(it.size if it.itemsize < 8 else -it.size for it in floats)
    return np.float32 if balance > 0 else np.float64
