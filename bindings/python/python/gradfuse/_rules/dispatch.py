"""Sends a call to NumPy if the numbers of all its operands are known, and else to its rule."""

from typing import Any

import numpy as np

from .._cells import Cell, View
from .._errors import refusal
from .._trace import is_tracing
from .._tracer import PROTOCOLS, Rule, Tracer, holds_unknown

# For each of NumPy's functions that is no ufunc.
RULES: dict[Rule, Rule] = {}


def by_numpy(function: Rule, *args: Any, **kwargs: Any) -> Any:
    """A call whose operands are all known. In a trace, its results can take traced values."""
    operands: list[Any] = []

    def known(x: Any) -> Any:
        if type(x) in (list, tuple):
            return type(x)(map(known, x))
        if isinstance(x, Tracer | np.ndarray):
            operands.append(x)
        return _guarded(x) if isinstance(x, Tracer) else x

    try:
        result = function(*known(args), **{key: known(it) for key, it in kwargs.items()})
    except ValueError as error:
        if "read-only" in str(error):
            _refuse_guarded(operands)
        raise
    return _holding(result, operands)


def _guarded(x: Tracer) -> Any:
    """The numbers of `x`, which a function that is traced once for all its calls cannot change."""
    if not x.cell.is_from_outside:
        return x.cell.known
    view = np.asarray(x).view()
    view.flags.writeable = False
    return view


def _refuse_guarded(operands: list[Any]) -> None:
    for operand in operands:
        if isinstance(operand, Tracer) and operand.cell.is_from_outside:
            operand.cell.check_writable()


def _holding(result: Any, operands: list[Any]) -> Any:
    """NumPy's result with each array as a traced one, which knows whose memory it shares."""
    if type(result) in (list, tuple):
        return type(result)(_holding(it, operands) for it in result)
    if type(result) is not np.ndarray or result.dtype.kind not in "fiub" or not is_tracing():
        return result
    shared = [it for it in operands if np.may_share_memory(result, np.asarray(it))]
    for owner in shared:
        if isinstance(owner, Tracer):
            is_itself = result is owner.cell.known
            return owner if is_itself else Tracer(Cell(result, View(owner.cell, None)))
    return Tracer(Cell(result, is_borrowed=bool(shared)))


def call_numpy(function: Rule, *args: Any, **kwargs: Any) -> Any:
    """Any of NumPy's functions, on operands that may be traced."""
    if not holds_unknown([*args, *kwargs.values()]):
        return by_numpy(function, *args, **kwargs)
    if function not in RULES:
        raise unknown(f"{function.__module__}.{function.__name__}")
    return RULES[function](*args, **kwargs)


def unknown(name: str) -> Exception:
    return refusal(
        f"`{name}` cannot be traced",
        "write it with the functions that docs/python.md lists, or call it before the function",
    )


PROTOCOLS["function"] = call_numpy
