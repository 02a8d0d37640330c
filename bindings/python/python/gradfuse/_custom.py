"""Pointwise functions that bring their own first partials."""

from collections.abc import Callable
from typing import Any

import numpy as np

from . import _trace
from ._compiled import Function, transformed
from ._errors import refusal
from ._native import Value
from ._tracer import Tracer
from ._values import as_array, converted, is_float, is_number, traced, value_of

AnyFunction = Callable[..., Any]


def custom(value: AnyFunction, partials: AnyFunction) -> Function[..., Any]:
    """A pointwise function with its own first partials, which differentiates to any order.

    `value(*args)` is never differentiated. `partials(result, *args)` returns a tuple with the
    partial in each argument, and higher derivatives are those of the partials. The function counts
    as constant in whatever it closes over. A partial may call it again with the same arguments.

    >>> from gradfuse import grad
    >>> root = custom(np.sqrt, lambda result, x: (0.5 / result,))
    >>> grad(root, order=2)(4.0)
    np.float64(-0.03125)
    """

    def function(*args: Any) -> Any:
        trace, variables = _trace.current(), list(map(value_of, args))
        if function in trace.definitions:
            return _again(*trace.definitions[function], variables)
        flags = list(map(is_number, args))
        result = _evaluated(value, list(map(traced, variables, flags)))

        def slopes(defined: Value) -> list[Value]:
            trace.definitions[function] = defined, variables
            given = partials(traced(defined), *map(traced, variables, flags))
            del trace.definitions[function]
            given = given if isinstance(given, tuple | list) else [given]
            if len(given) != len(args):
                raise refusal(f"there are {len(given)} partials for {len(args)} arguments")
            return [value_of(converted(it, result.dtype)) for it in given]

        return traced(trace.builder().custom(variables, result, slopes))

    return transformed(function, custom, value, partials)


def _evaluated(value: AnyFunction, operands: list[Tracer]) -> Value:
    result = as_array(value(*operands))
    shape = np.broadcast_shapes(*[it.shape for it in operands])
    if result.shape != shape:
        raise refusal(f"a custom function is pointwise, but gives {result.shape} for {shape}")
    if not is_float(result.dtype):
        raise refusal(
            f"a custom function must give floats, not {result.dtype}", "write `.astype(float)`"
        )
    return value_of(result)


def _again(result: Value, first: list[Value], again: list[Value]) -> Tracer:
    """A call from inside the function's own partials."""
    if again != first:
        raise refusal("the partials of a custom function can call it only with its own arguments")
    return traced(result)
