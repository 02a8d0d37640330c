"""The table of rules, by the names of ATen's operators."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from torch import Tensor

from ..._values import apply, as_array, converted, traced, value_of
from ..values import grafted, working_dtype

Rule = Callable[..., Any]


@dataclass(frozen=True)
class Context:
    """PyTorch's own call. Its results decide the shapes and dtypes of a rule's."""

    args: tuple[Any, ...]
    results: list[Tensor]
    # Takes a mask, and what it means if that does not hold. Such a call is left to PyTorch.
    require: Callable[[Any, str], None]
    # Gives one of the arguments new numbers, without autograd.
    update: Callable[[Tensor, Any], None]

    @property
    def dtype(self) -> np.dtype[Any]:
        return working_dtype(self.results[0].dtype)

    def promoted(self, x: Any) -> Any:
        """An array or a number in the dtype of the result."""
        return converted(x, self.dtype)


# Each takes a `Context`, and then the operator's arguments with traced arrays for tensors.
RULES: dict[str, Rule] = {}


def rule(*names: str) -> Callable[[Rule], Rule]:
    def enter(function: Rule) -> Rule:
        RULES.update(dict.fromkeys(names, function))
        return function

    return enter


def pointwise(*names: str, operands: int = 1) -> Callable[[Rule], Rule]:
    """Enters a function with no context, whose first `operands` come in the result's dtype."""

    def enter(function: Rule) -> Rule:
        def promoting(context: Context, *args: Any, **kwargs: Any) -> Any:
            return function(*map(context.promoted, args[:operands]), *args[operands:], **kwargs)

        rule(*names)(promoting)
        return function

    return enter


def builtin(name: str, *args: Any, **parameters: Any) -> Any:
    """A function of program text, in the dtype of its first operand."""
    return apply(name, *args, dtype=args[0].dtype, **parameters)


def as_traced(x: Any) -> Any:
    return traced(value_of(x))


def with_gradient_of(new: Any, old: Any) -> Any:
    """The numbers of `new`, differentiated as `old` is."""
    return traced(grafted(value_of(new), value_of(old)))


def flat_where(mask: Any, x: Any) -> Any:
    """`x`, with no slope where the mask holds."""
    return np.where(mask, apply("stop_gradient", as_traced(x)), x)


def scaled(x: Any, factor: float) -> Any:
    return x if factor == 1 else x * np.asarray(factor, as_array(x).dtype)


def with_axis(x: Any) -> Any:
    """PyTorch lets a tensor with no axes pass for one with a single element."""
    return as_traced(x) if x.ndim else np.reshape(as_traced(x), 1)
