"""Programs and PyTorch code as fused functions on CPU tensors, differentiable to any order."""

import copy
import json
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

import numpy as np
import torch

from ._native import Program
from ._operator import Argument, Origin, call, register

__all__ = ["Function", "function", "jit"]

_Given = Argument | np.floating[Any] | np.integer[Any] | np.bool_
_Positions = tuple[int, ...]
_Parameters = ParamSpec("_Parameters")
_Result = TypeVar("_Result")


class Function:
    """A program that autograd can differentiate. `function` makes one."""

    def __init__(self, text: str, *, threads: int | None = None) -> None:
        self._start(Program(text, None, threads), Origin(text, threads, ""))

    def _start(self, program: Program, origin: Origin) -> None:
        self.program = program
        self._origin = origin
        self._inputs = program.inputs
        self._backwards: dict[tuple[_Positions, _Positions], Function] = {}

    def __getstate__(self) -> dict[str, Any]:
        # A pickle must name nothing private.
        return vars(self) | {"_backwards": {}, "_origin": tuple(self._origin)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        # A pickle of the first release has no origin.
        origin = state.get("_origin") or (self.program.text, state["_threads"], "")
        self._start(self.program, Origin(*origin))

    # Under `torch.compile` a call is left as it is, between two compiled graphs.
    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def __call__(self, /, *by_position: _Given, **by_name: _Given) -> Any:
        """One tensor, or a tuple where there are several outputs.

        Inputs come by name, or by position in the order of their first use in the text.
        """
        given = dict(zip(self._inputs, by_position, strict=False), **by_name)
        if len(given) != len(by_position) + len(by_name) or given.keys() != set(self._inputs):
            raise TypeError(
                f"the function takes ({', '.join(self._inputs)}), but was given"
                f" {len(by_position)} by position and ({', '.join(by_name)}) by name"
            )
        outputs = self._apply({name: _checked(name, value) for name, value in given.items()})
        return outputs[0] if len(outputs) == 1 else outputs

    def __repr__(self) -> str:
        return f"gradfuse.torch.function({self._origin.text!r})"

    def _apply(self, inputs: dict[str, Argument]) -> tuple[torch.Tensor, ...]:
        apply: Any = _Node.apply
        return tuple(apply(self, *(inputs[name] for name in self._inputs)))

    def _backward(self, outputs: _Positions, inputs: _Positions) -> "Function":
        """The function from its inputs, and heads on `outputs`, to the gradients of `inputs`."""
        if (outputs, inputs) not in self._backwards:
            program = self.program._vjp(
                [self.program.outputs[position] for position in outputs],
                [self._inputs[position] for position in inputs],
            )
            vjps = self._origin.vjps + json.dumps([outputs, inputs]) + "\n"
            backward = copy.copy(self)
            backward._start(program, self._origin._replace(vjps=vjps))
            self._backwards[outputs, inputs] = backward
        return self._backwards[outputs, inputs]


def function(text: str, *, threads: int | None = None) -> Function:
    """A differentiable function whose backward is another fused program, and so on to any order.

    >>> x = torch.tensor([1.0, 2.0], requires_grad=True)
    >>> torch.autograd.grad(function("sum(x**3)")(x), x)
    (tensor([ 3., 12.]),)
    """
    return Function(text, threads=threads)


def jit(
    f: Callable[_Parameters, _Result], *, fallback: bool = True
) -> Callable[_Parameters, _Result]:
    """Compile a function of tensors as `torch.compile(backend="gradfuse")` does, without Dynamo.

    There are no graph breaks. Tensors that it closes over are read at each call, but Python values
    are fixed when it is traced. Without `fallback`, what would be left to PyTorch is an error.
    """
    # It needs a later PyTorch than the rest of this module.
    from ._torch.direct import jitted

    return jitted(f, fallback)


def _revived(origin: Origin) -> Function:
    revived = Function(origin.text, threads=origin.threads)
    for outputs, inputs in map(json.loads, origin.vjps.splitlines()):
        revived = revived._backward(tuple(outputs), tuple(inputs))
    return revived


def _checked(name: str, value: _Given | np.ndarray[Any, Any]) -> Argument:
    # `torch.compile` hands a NumPy scalar on as an array of rank 0.
    if isinstance(value, np.ndarray) and value.ndim == 0:
        return _checked(name, value.item())
    # As in PyTorch, NumPy's scalars are plain numbers, which never decide the dtype.
    if isinstance(value, int | np.integer) and -(2**63) <= value < 2**63:
        return int(value)
    if isinstance(value, int | float | np.integer | np.floating | np.bool_):
        return float(value)
    if not isinstance(value, torch.Tensor):
        raise TypeError(f"the input `{name}` is a {type(value).__name__}, not a tensor or a number")
    if not value.is_cpu:
        raise ValueError(f"gradfuse runs on the CPU, but the input `{name}` is on {value.device}")
    if value.layout != torch.strided:
        raise TypeError(f"the input `{name}` must be dense, but its layout is {value.layout}")
    return value.float() if value.is_floating_point() and value.element_size() < 2 else value


class _Node(torch.autograd.Function):
    """One call in autograd's graph. It keeps only its inputs, from which the backward starts."""

    @staticmethod
    def forward(ctx: Any, function: Function, *arguments: Argument) -> tuple[torch.Tensor, ...]:
        inputs = dict(zip(function._inputs, arguments, strict=True))
        tensors = {name: x for name, x in inputs.items() if isinstance(x, torch.Tensor)}
        ctx.function, ctx.tensor_names = function, list(tensors)
        ctx.numbers = {name: x for name, x in inputs.items() if name not in tensors}
        ctx.save_for_backward(*tensors.values())
        # An unused output must add nothing, where a head of zeros could add a NaN.
        ctx.set_materialize_grads(False)
        return call(function, arguments)

    @staticmethod
    def backward(ctx: Any, *heads: torch.Tensor | None) -> tuple[torch.Tensor | None, ...]:
        needed = ctx.needs_input_grad[1:]
        used = {position: head for position, head in enumerate(heads) if head is not None}
        wanted = tuple(position for position, is_needed in enumerate(needed) if is_needed)
        gradients: dict[int, torch.Tensor] = {}
        if used:
            backward = ctx.function._backward(tuple(used), wanted)
            inputs = dict(zip(ctx.tensor_names, ctx.saved_tensors, strict=True)) | ctx.numbers
            inputs.update(zip(backward._inputs[len(needed) :], used.values(), strict=True))
            gradients.update(zip(wanted, backward._apply(inputs), strict=True))
        return None, *map(gradients.get, range(len(needed)))


register(_revived)
