"""The program of one trace, with what it takes to call it in the function's place."""

from collections.abc import Hashable, Sequence
from typing import Any

import torch
from torch import Tensor

from .. import _trees
from .._tensors import as_tensor
from . import history, private
from .forecast import Forecast
from .nodes import Invocation, Marked
from .outputs import Computed, Given, Outputs
from .recording import Recording
from .stages import Graph, Port, Stage
from .values import Unsupported

_TENSOR = object()


def layouts(tensors: Sequence[Tensor]) -> tuple[Hashable, ...]:
    """All that a trace takes for granted about these tensors."""
    try:
        return tuple([
            (type(x), x.is_cpu, x.dtype, x.shape, x.stride(), x.requires_grad, x.is_neg())
            for x in tensors
        ])  # fmt: skip
    except RuntimeError:
        return ("a tensor has no strides",)


class Entry:
    def __init__(self, recording: Recording, outputs: Outputs, result: Any) -> None:
        inputs, trace = list(recording.inputs.values()), recording.trace
        self._outputs = outputs
        self._template = _trees.map_leaves(
            lambda it: _TENSOR if isinstance(it, Tensor) else it, result
        )
        self._closed_over = [it.tensor for it in inputs if not it.is_argument]
        self._layouts = layouts(self._closed_over)
        self._targets = [at for at, it in enumerate(inputs) if it.is_target]
        self._promoted = [
            at
            for at, it in enumerate(inputs)
            if it.tensor.is_leaf and it.tensor.requires_grad and not it.required_grad
        ]
        self._data = [as_tensor(array) for array in trace.data.values()]
        self._draws = [draw.make for draw in recording.draws]
        ports = [Port(it.name, it.value, it.tensor.dtype) for it in inputs]
        ports += [Port(it.name, it.value, it.dtype) for it in recording.draws]
        for name, tensor in zip(trace.data, self._data, strict=True):
            ports.append(Port(name, trace.input(name, trace.data[name]), tensor.dtype))
        self._stage = Stage(Graph(trace, outputs.marks), ports, outputs.results)
        self._forecast = Forecast(self._stage)
        self._fill = _filler(self._template)

    def change(self) -> Hashable:
        """The layouts of the tensors that it closes over, unless they are those that it saw."""
        present = self._closed_over and layouts(self._closed_over)
        return present if present and present != self._layouts else None

    def __call__(self, arguments: Sequence[Tensor]) -> Any:
        """Raises `Unsupported`, or the library's error, only before it has changed anything."""
        given = [*arguments, *self._closed_over]
        if self._targets:
            self._check_targets(given)
        for position in self._promoted:
            given[position].requires_grad_()
        inputs = self._with_clones(given) if self._outputs.writes else given
        if not self._draws:
            return self._finish(given, *self._run(inputs + self._data))
        state = torch.get_rng_state()
        try:
            ran = self._run(inputs + [draw() for draw in self._draws] + self._data)
        except Exception:
            torch.set_rng_state(state)
            raise
        return self._finish(given, *ran)

    def _check_targets(self, given: list[Tensor]) -> None:
        targets = [given[position] for position in self._targets]
        if any(map(private.is_watched, targets)):
            raise Unsupported("a gradient inside is taken to a tensor that has a hook")
        is_repeated = self._closed_over and len(set(map(id, given))) < len(given)
        if is_repeated or history.depends(given, targets):
            raise Unsupported("a gradient inside is taken to an input that another is made from")

    def _with_clones(self, given: list[Tensor]) -> list[Tensor]:
        """The backward pass starts from the inputs as they were before any write."""
        storages = [tensor.untyped_storage().data_ptr() for tensor in given]
        inputs = list(given)
        for position in self._outputs.writes:
            if storages[position] and storages.count(storages[position]) > 1:
                raise Unsupported("the function writes to an input that shares another's memory")
            if self._stage.differentiable:
                with torch.enable_grad():
                    inputs[position] = given[position].clone()
        return inputs

    def _run(self, inputs: list[Tensor]) -> tuple[Sequence[Tensor], Invocation | None]:
        stage, checks = self._stage, self._outputs.checks
        if not stage.differentiable:
            invocation, results = None, stage.run(inputs) if stage.results else []
        else:
            invocation = Invocation(stage, inputs, self._forecast)
            # The function itself may have switched gradients on.
            with torch.set_grad_enabled(True):
                results = list(invocation.results())
        for holds, otherwise in zip(results[len(results) - len(checks) :], checks, strict=True):
            if not holds:
                raise Unsupported(otherwise)
        return results, invocation

    def _finish(
        self, given: list[Tensor], results: Sequence[Tensor], invocation: Invocation | None
    ) -> Any:
        outputs = self._outputs
        if outputs.is_plain:
            return self._fill(results)
        with torch.enable_grad():
            return self._fill(self._assembled(given, results, invocation))

    def _assembled(
        self, given: list[Tensor], results: Sequence[Tensor], invocation: Invocation | None
    ) -> list[Tensor]:
        outputs = self._outputs
        for position, result in outputs.writes.items():
            with torch.set_grad_enabled(results[result].requires_grad):
                given[position].copy_(results[result])
        shown: list[Tensor] = []
        twins: list[Tensor] = []
        marked: Marked = {}
        for number, slot in enumerate(outputs.slots):
            if isinstance(slot, Given):
                twin = tensor = given[slot.position]
            elif isinstance(slot, Computed):
                twin = tensor = results[slot.position]
                if invocation and outputs.marks and tensor.requires_grad:
                    tensor = invocation.link(slot.position, twin, marked)
            else:
                tensor = slot.replay(shown[slot.slot])
                twin = slot.replay(twins[slot.slot]) if outputs.marks else tensor
            shown.append(tensor)
            twins.append(twin)
            if number in outputs.marks:
                marked[number] = tensor, twin
        if invocation:
            invocation.remember(marked)
        return [shown[slot] for slot in outputs.returned]


def _filler(template: Any) -> Any:
    """A function that puts tensors into a result like this, in order."""
    if template is _TENSOR:
        return lambda tensors: tensors[0]
    if type(template) is tuple and all(item is _TENSOR for item in template):
        return lambda tensors: tuple(tensors[: len(template)])

    def fill(tensors: Sequence[Tensor]) -> Any:
        remaining = iter(tensors)
        return _trees.map_leaves(lambda it: next(remaining) if it is _TENSOR else it, template)

    return fill
