"""Runs one ATen operator, and adds what it does to a recording."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .._native import Value
from . import rules, views
from .cells import Cell
from .objections import Unsupported, check_plain
from .operators import Args, Kwargs, Operator, map_tensors, tensors_in
from .recording import Recording
from .values import rounded


class Call:
    def __init__(
        self, recording: Recording, operator: Operator, args: Args, kwargs: Kwargs
    ) -> None:
        self.operator = operator
        self._recording = recording
        self._args = args
        self._kwargs = {name: it for name, it in kwargs.items() if name != "out"}
        self._operands = list(tensors_in([args, list(self._kwargs.values())]))
        self._written = operator.written_tensors(args, kwargs)
        # The real operation, which is done once however often this is called.
        self.run: Callable[[], Any] = functools.cache(lambda: operator.run(args, kwargs))

    def record(self, watched: Any) -> None:
        """Inside `watched`, operations are recorded in turn."""
        operator, recording = self.operator, self._recording
        if self._is_about_shapes():
            return
        if operator.name == "lift_fresh":
            return recording.add_constant(self.run())
        if operator.is_view:
            return self._view()
        if operator.name == "_local_scalar_dense":
            return recording.pin(*self._operands)
        for tensor in self._written:
            recording.cell(tensor).check_writable()
        read = [] if operator.is_by_example else [*self._operands, *self._written]
        if not operator.is_random and all(map(recording.is_constant, read)):
            return self._constant()
        for tensor in self._written:
            # A constant's numbers are about to change.
            recording.cell(tensor).memory.read()
        if operator.is_random:
            self._draw()
        elif operator.name in rules.RULES:
            self._by_rule()
        else:
            self._by_decomposition(watched)

    def _is_about_shapes(self) -> bool:
        """PyTorch finds some shapes by computing on the device that has no data."""
        is_made_there = self._kwargs.get("device") == torch.device("meta")
        return is_made_there or (bool(self._operands) and all(x.is_meta for x in self._operands))

    def _view(self) -> None:
        operator, recording = self.operator, self._recording
        tensor, *others = self._args
        parent, before = recording.cell(tensor), tuple(tensor.shape)
        is_shared = recording.input_of(parent) or parent.is_leaf or parent.memory.has_views
        if operator.is_in_place and is_shared:
            raise Unsupported(f"`{operator.name}_` changes an input, a leaf or a viewed tensor")
        if operator.name == "detach":
            recording.cells[self.run()] = Cell(parent)
            return
        if operator.name not in views.NAMES:
            raise self._unknown()
        results = list(tensors_in(self.run()))
        steps = views.steps(operator.name, before, results, *others, **self._kwargs)
        is_recorded = torch.is_grad_enabled() or operator.is_in_place
        for result, step in zip(results, steps, strict=True):
            recording.cells[result] = parent.view(step, is_recorded)

    def _constant(self) -> None:
        for tensor in self._results():
            if not self._is_written(tensor):
                # What `empty` leaves in memory would become data.
                is_empty = "empty" in self.operator.name
                self._recording.add_constant(tensor.zero_() if is_empty else tensor)

    def _draw(self) -> None:
        operator, recording = self.operator, self._recording
        is_filling = operator.is_in_place or operator.is_by_example
        if len(self._operands) > is_filling or len(self._written) > operator.is_in_place:
            # PyTorch calls an operator random if it can be, as attention can with dropout.
            raise self._unknown()
        if self._kwargs.get("generator") is not None:
            raise Unsupported("random numbers come from a generator that may be seeded inside")
        recording.check_seed()
        make = _drawing(operator, self._args, self._kwargs, is_filling)
        [result] = self._results()
        self._store(result, recording.add_draw(result, make))

    def _by_rule(self) -> None:
        recording = self._recording
        args, kwargs = map_tensors(recording.operand, [self._args, self._kwargs])
        results = self._results()
        context = rules.Context(self._args, results, recording.require, self._update)
        with np.errstate(all="ignore"):
            found = rules.RULES[self.operator.name](context, *args, **kwargs)
        for result, it in zip(results, found if type(found) is tuple else [found], strict=True):
            self._store(result, _fitted(it, result))

    def _by_decomposition(self, watched: Any) -> None:
        decomposition = rules.decomposition(self.operator)
        if decomposition is None:
            raise self._unknown()
        with watched:
            parts = decomposition(*self._args, **self._kwargs)
        found = [self._recording.operand(part) for part in tensors_in(parts)]
        for result, it in zip(self._results(), found, strict=True):
            self._store(result, _fitted(it, result))

    def _results(self) -> list[Tensor]:
        shapes = [tensor.shape for tensor in self._written]
        results = list(tensors_in(self.run()))
        if shapes != [tensor.shape for tensor in self._written]:
            raise Unsupported("a tensor is resized")
        for result in results:
            check_plain(result)
        return results

    def _is_written(self, tensor: Tensor) -> bool:
        return any(tensor is it for it in self._written)

    def _store(self, result: Tensor, value: Value | None) -> None:
        if value is not None and self._is_written(result):
            self._recording.cell(result).write(value, torch.is_grad_enabled())
        else:
            self._recording.add_result(result, value, self.operator.name)

    def _update(self, tensor: Tensor, found: Any) -> None:
        self._recording.cell(tensor).write(rounded(found, tensor.dtype), is_recorded=False)

    def _unknown(self) -> Unsupported:
        return Unsupported(f"there is no rule for `{self.operator.overload}`")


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
        return functools.partial(operator.overload, *args, **kwargs)
    layout, dtype, others = (args[0].shape, args[0].stride()), args[0].dtype, args[1:]
    return lambda: operator.overload(
        torch.empty_strided(*layout, dtype=dtype, device="cpu"), *others, **kwargs
    )
