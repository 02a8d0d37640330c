"""Calls a function with fresh variables for some arguments, so that it can be differentiated."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from . import _trace, _trees
from ._errors import refusal
from ._native import Value
from ._recording import Args, Kwargs, positional_names
from ._tracer import Tracer
from ._values import as_array, borrowed, converted, is_float, is_number, traced, value_of

Argnums = int | Sequence[int]


@dataclass(frozen=True)
class Evaluation:
    """All its arrays belong to the scope around the function."""

    # The chosen argument, or a tuple of those.
    point: Any
    variables: list[Tracer]
    result: Any
    aux: Any


def evaluate(
    function: Callable[..., Any],
    args: Args,
    kwargs: Kwargs,
    argnums: Argnums,
    has_aux: bool,
    as_one: bool = False,
) -> Evaluation:
    """There is a variable for each leaf of the point, or else one that holds them all."""
    positions = _positions(argnums, len(args))
    names = positional_names(function, len(args))
    named = [pair for at in positions for pair in _trees.named_leaves(args[at], names[at])]
    _check_floats(named)
    originals = [leaf for _, leaf in named]
    if as_one and len(named) > 1:
        variables = [_variable("the arguments", joined(originals))]
        parts = zip(split(traced(variables[0]), originals, 0), originals, strict=True)
        values = [value_of(converted(part, as_array(leaf).dtype)) for part, leaf in parts]
    else:
        variables = values = [_variable(*pair) for pair in named]
    chosen = tuple(args[at] for at in positions)
    with _trace.current().inner_scope():
        given = _trees.filled(chosen, map(borrowed, values, map(is_number, originals)))
        replaced = dict(zip(positions, given, strict=True))
        returned = function(*[replaced.get(*it) for it in enumerate(args)], **kwargs)
        result, aux = _result_and_aux(returned) if has_aux else (returned, None)
        result, aux = _trees.map_leaves(value_of, result), _trees.map_leaves(_value_if_traced, aux)
    return Evaluation(
        chosen if np.iterable(argnums) else chosen[0],
        list(map(traced, variables)),
        _trees.map_leaves(traced, result),
        _trees.map_leaves(lambda it: traced(it) if isinstance(it, Value) else it, aux),
    )


def _positions(argnums: Argnums, count: int) -> list[int]:
    given = np.atleast_1d(argnums).astype(int).tolist()
    if not all(-count <= position < count for position in given):
        raise refusal(f"`argnums` is {argnums}, but the call has {count} positional arguments")
    positions = [position % count for position in given]
    if len(set(positions)) < len(positions):
        raise refusal(f"`argnums` names an argument twice: {argnums}")
    return positions


def _check_floats(named: list[tuple[str, Any]]) -> None:
    if not named:
        raise refusal("the argument to differentiate to holds no array and no number")
    for name, leaf in named:
        if not is_float(dtype := as_array(leaf).dtype):
            raise refusal(
                f"a derivative is to floats, but `{name}` is {dtype}",
                "write 2.0 for 2, or `.astype(float)`",
            )


def _variable(name: str, leaf: Any) -> Value:
    return _trace.current().builder().variable(value_of(leaf), name)


def _value_if_traced(leaf: Any) -> Any:
    return leaf.value if isinstance(leaf, Tracer) else leaf


def _result_and_aux(returned: Any) -> Any:
    if not (isinstance(returned, tuple | list) and len(returned) == 2):
        raise refusal("with `has_aux`, the function must return a pair: `return result, aux`")
    return returned


def joined(arrays: list[Any]) -> Any:
    """The elements of several arrays as one vector. A single array stays as it is."""
    if len(arrays) == 1:
        return as_array(arrays[0])
    return np.concatenate([np.ravel(as_array(it)) for it in arrays])


def split(array: Any, likes: list[Any], axis: int) -> list[Any]:
    """The parts of an array whose `axis` runs along the `joined` arrays, each with their axes."""
    if len(likes) == 1:
        return [array]
    shapes = [as_array(it).shape for it in likes]
    parts = np.split(array, np.cumsum([math.prod(it) for it in shapes])[:-1], axis)
    before, after = array.shape[:axis], array.shape[axis + 1 :]
    return [np.reshape(it, before + shape + after) for it, shape in zip(parts, shapes, strict=True)]
