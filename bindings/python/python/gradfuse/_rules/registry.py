"""Enters rules for NumPy's functions, and asks those for their dtypes."""

import inspect
import operator
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from .._errors import refusal
from .._tracer import Rule
from .dispatch import RULES


def rule(*names: str) -> Callable[[Rule], Rule]:
    """Makes a function the rule for these names in `numpy`, as far as its release has them.

    The rule's parameters are NumPy's, up to the first that it does not support.
    """

    def enter(function: Rule) -> Rule:
        for name in names:
            try:
                RULES[operator.attrgetter(name)(np)] = _checked(name, function)
            except AttributeError:
                continue
        return function

    return enter


def _checked(name: str, function: Rule) -> Rule:
    def checked(*args: Any, **kwargs: Any) -> Any:
        out = kwargs.pop("out", None)
        try:
            result = function(*args, **kwargs)
        except TypeError:
            _check_arguments(name, inspect.signature(function), args, kwargs)
            raise
        if out is None:
            return result
        if result.dtype == bool:
            # `np.positive` has no loop for masks.
            return np.logical_or(result, False, out=out)
        return np.positive(result, out=out)

    return checked


def _check_arguments(name: str, signature: inspect.Signature, args: Any, kwargs: Any) -> None:
    try:
        signature.bind(*args, **kwargs)
    except TypeError as error:
        raise refusal(
            f"`np.{name}` cannot be traced with these arguments: {error}",
            f"it takes {', '.join(signature.parameters)}",
        ) from None


@cache
def dtype_of(function: Rule, dtype: np.dtype[Any]) -> np.dtype[Any]:
    """The dtype that NumPy's function gives for a matrix of this one."""
    result: np.dtype[Any] = function(np.ones((1, 1), dtype)).dtype
    return result
