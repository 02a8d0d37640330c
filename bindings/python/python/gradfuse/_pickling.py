"""What a compiled function is pickled with. A pickle names none of the private modules."""

import inspect
import pkgutil
import sys
import types
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ._native import Dispatcher


@dataclass(frozen=True)
class Named:
    """It is loaded as the object of this name, such as `gradfuse:grad`."""

    name: str

    def __reduce__(self) -> tuple[Callable[[str], Any], tuple[str]]:
        return pkgutil.resolve_name, (self.name,)


def findable(function: Any) -> Any:
    """What to pickle for a function whose name may have gone to a decorator's result."""
    if not isinstance(function, types.FunctionType):
        return function
    found: Any = sys.modules.get(function.__module__)
    for part in function.__qualname__.split("."):
        found = getattr(found, part, None)
    is_hidden = isinstance(found, Dispatcher) and inspect.unwrap(found) is inspect.unwrap(function)
    return found._definition if is_hidden else function


def renamed(function: Any, name: str) -> Callable[..., Any]:
    """A copy with another qualified name."""
    parts = function.__code__, function.__globals__, None, function.__defaults__
    copy = types.FunctionType(*parts, function.__closure__)
    copy.__module__ = function.__module__
    copy.__kwdefaults__ = function.__kwdefaults__
    copy.__qualname__ = name
    copy.__dict__.update(function.__dict__)
    return copy
