"""Runs one ATen operator, and adds what it does to a recording."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .._native import Value
from . import rules, views
from .cells import Cell
from .operators import Args, Kwargs, Operator, map_tensors, tensors_in
from .recording import Recording
from .values import Unsupported, check_plain, rounded


class Call:
    """`run` does the real operation. It does so only once, however often it is called."""

    def __init__(
        self, recording: Recording, operator: Operator, args: Args, kwargs: Kwargs, run: Any
    ) -> None:
        self._recording = recording
        self._operator = operator
        self._args = args
        self._kwargs = kwargs
        self._run: Callable[[], Any] = run

    def record(self, watched: Any) -> None:
        """Inside `watched`, operations are recorded in turn."""
        operator, recording = self._operator, self._recording
        operands = list(tensors_in([self._args, list(self._kwargs.values())]))
        if _is_about_shapes(operands, self._kwargs):
            return
        if operator.name == "lift_fresh":
            recording.add_constant(self._run())
        elif operator.is_view:
            self._view()
        elif operator.is_random:
            self._draw(operands)
        elif operator.is_by_example or all([recording.is_constant(it) for it in operands]):
            self._constant()
        elif operator.name == "_local_scalar_dense":
            self._item()
        elif operator.name in rules.RULES and (operator.is_in_place or not operator.written):
            self._by_rule()
        else:
            self._by_decomposition(watched)

    def _view(self) -> None:
        operator, recording = self._operator, self._recording
        tensor, *others = self._args
        parent, before = recording.cell(tensor), tuple(tensor.shape)
        if operator.name == "detach" and not operator.is_in_place:
            recording.cells[self._run()] = Cell(parent)
            return
        if operator.name not in views.NAMES:
            raise self._unknown()
        if operator.is_in_place and (recording.input_of(parent) or parent.is_leaf):
            raise Unsupported("this changes the shape of an input or a leaf in place")
        results = list(tensors_in(self._run()))
        steps = views.steps(operator.name, before, results, *others, **self._kwargs)
        for result, step in zip(results, steps, strict=True):
            recording.cells[result] = parent.view(
                step, torch.is_grad_enabled() or operator.is_in_place
            )

    def _constant(self) -> None:
        if self._operator.written and not self._operator.is_in_place:
            raise self._unknown()
        result = self._run()
        for tensor in [] if self._operator.is_in_place else tensors_in(result):
            # What `empty` leaves in memory would become data.
            self._recording.add_constant(
                tensor.zero_() if "empty" in self._operator.name else tensor
            )

    def _draw(self, operands: list[Tensor]) -> None:
        operator, recording = self._operator, self._recording
        is_filling = operator.is_in_place or operator.is_by_example
        if len(operands) > is_filling or len(operator.written) > operator.is_in_place:
            raise Unsupported(f"`{operator.name}` draws random numbers that depend on a tensor")
        recording.check_seed()
        make = _drawing(operator, self._args, self._kwargs, is_filling)
        if operator.is_in_place:
            recording.cell(self._args[0]).memory.read()
        result = self._run()
        recording.rng_state = torch.get_rng_state()
        check_plain(result)
        self._store([result], [recording.add_draw(result, make)])

    def _item(self) -> None:
        [tensor] = self._args
        if tensor.dtype != torch.bool:
            raise Unsupported("Python reads a number from a tensor")
        is_as_traced = self._recording.operand(tensor) == self._run()
        self._recording.require(is_as_traced, "a condition on a tensor has changed")

    def _by_rule(self) -> None:
        recording = self._recording
        self._prepare_write()
        args, kwargs = map_tensors(recording.operand, [self._args, self._kwargs])
        results = list(tensors_in(self._run()))
        for result in results:
            check_plain(result)
        context = rules.Context(self._args, results, recording.require)
        with np.errstate(all="ignore"):
            found = rules.RULES[self._operator.name](context, *args, **kwargs)
        found = found if isinstance(found, tuple) else (found,)
        self._store(results, [_fitted(*pair) for pair in zip(found, results, strict=False)])

    def _by_decomposition(self, watched: Any) -> None:
        decomposition = rules.decomposition(self._operator)
        if decomposition is None:
            raise self._unknown()
        self._prepare_write()
        with watched:
            parts = decomposition(*self._args, **self._kwargs)
        parts = parts if isinstance(parts, list | tuple) else [parts]
        found = [None if it is None else self._recording.operand(it) for it in parts]
        results = self._run()
        results = results if isinstance(results, list | tuple) else [results]
        pairs = [pair for pair in zip(found, results, strict=True) if pair[1] is not None]
        self._store([result for _, result in pairs], [_fitted(*pair) for pair in pairs])

    def _prepare_write(self) -> None:
        """Takes the numbers of a constant that is about to change."""
        if not self._operator.is_in_place:
            return
        cell = self._recording.cell(self._args[0])
        cell.memory.read()
        given = self._recording.inputs.get(cell.memory)
        operands = tensors_in(self._args)
        is_recorded = torch.is_grad_enabled() and any(it.requires_grad for it in operands)
        if given and is_recorded and not given.is_argument:
            raise Unsupported("this gives a history to a tensor that the function closes over")

    def _store(self, results: list[Tensor], values: list[Value | None]) -> None:
        for result, value in zip(results, values, strict=True):
            if self._operator.is_in_place and value is not None:
                self._recording.cell(result).write(value, torch.is_grad_enabled())
            else:
                self._recording.add_result(result, value, self._operator.name)

    def _unknown(self) -> Unsupported:
        return Unsupported(f"there is no rule for `{self._operator.overload}`")


def _is_about_shapes(operands: list[Tensor], kwargs: Kwargs) -> bool:
    """PyTorch finds some shapes by computing on the device that has no data."""
    is_made_there = kwargs.get("device") == torch.device("meta")
    return is_made_there or (bool(operands) and all(it.is_meta for it in operands))


def _fitted(found: Any, result: Tensor) -> Value | None:
    """What a rule found, in the dtype and the shape of PyTorch's own result."""
    if found is None:
        return None
    shape = tuple(result.shape)
    if np.shape(found) != shape:
        is_whole = np.size(found) == result.numel()
        found = np.reshape(found, shape) if is_whole else np.broadcast_to(found, shape)
    return rounded(found, result.dtype)


def _drawing(operator: Operator, args: Args, kwargs: Kwargs, is_filling: bool) -> Any:
    """A function that draws the same way again. The layout decides which number goes where."""
    if not is_filling:
        return lambda: operator.overload(*args, **kwargs)
    layout, dtype, others = (args[0].shape, args[0].stride()), args[0].dtype, args[1:]
    return lambda: operator.overload(
        torch.empty_strided(*layout, dtype=dtype, device="cpu"), *others, **kwargs
    )
