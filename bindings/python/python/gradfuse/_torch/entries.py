"""The program of one trace, with what it takes to call it in the function's place."""

import weakref
from collections.abc import Hashable, Sequence
from typing import Any

import torch
from torch import Tensor

from .._tensors import as_tensor
from . import history, private
from .assembly import Assembly
from .forecast import Forecast
from .nodes import Invocation
from .objections import Unsupported
from .recording import Recording
from .stages import Graph, Port, Result, Stage
from .values import layouts


class Entry:
    def __init__(self, recording: Recording, assembly: Assembly) -> None:
        inputs, trace = list(recording.inputs.values()), recording.trace
        self._assembly = assembly
        self._closed_over = [it.tensor for it in inputs if not it.is_argument]
        self._layouts = tuple(it.layout for it in inputs if not it.is_argument)
        self._targets = [at for at, it in enumerate(inputs) if it.is_target]
        self._promoted = [at for at, it in enumerate(inputs) if it.is_promoted]
        self._draws = list(recording.draws.values())
        self._data = [as_tensor(array) for array in trace.data.values()]
        self._checks = [otherwise for _, otherwise in recording.checks]
        # The arguments of the trace that the function may also close over, by position.
        self._doubts = {
            at: weakref.ref(it.tensor) for at, it in enumerate(inputs) if it.is_argument
        }
        self.has_effects = bool(assembly.written or self._draws)

        ports = [it.port for it in inputs] + list(recording.draws)
        for (name, array), tensor in zip(trace.data.items(), self._data, strict=True):
            ports.append(Port(name, trace.input(name, array), tensor.dtype))
        results = assembly.results + [Result(holds, torch.bool) for holds, _ in recording.checks]
        self._stage = Stage(Graph(trace, assembly.marks), ports, results)
        self._forecast = Forecast(self._stage)

    def change(self) -> Hashable:
        """The layouts of the tensors that it closes over, unless they are those that it saw."""
        present = self._closed_over and layouts(self._closed_over)
        return present if present and present != self._layouts else None

    def is_in_doubt(self, arguments: Sequence[Tensor]) -> bool:
        """Whether the trace may have taken a tensor that is closed over for an argument."""
        traced = ((position, doubt()) for position, doubt in self._doubts.items())
        return any(it is not None and it is not arguments[at] for at, it in traced)

    def learn_from(self, earlier: "Entry") -> None:
        """An argument that an earlier trace did not meet is not closed over."""
        met = {id(it) for it in (*earlier._closed_over, *(it() for it in earlier._doubts.values()))}
        self._doubts = {at: doubt for at, doubt in self._doubts.items() if id(doubt()) in met}

    def check(self, arguments: Sequence[Tensor]) -> list[Tensor]:
        """Raises if they are related in a way that no layout shows. It gives all the inputs."""
        given = [*arguments, *self._closed_over]
        if self._targets:
            self._check_targets(given)
        if self._assembly.written:
            self._check_written(given)
        return given

    def _check_written(self, given: list[Tensor]) -> None:
        storages = [tensor.untyped_storage().data_ptr() for tensor in given]
        for position in self._assembly.written:
            if storages[position] and storages.count(storages[position]) > 1:
                raise Unsupported("the function writes to an input that shares another's memory")
            # Autograd would give it a new history, even under `no_grad`.
            if private.view_base(tensor := given[position]) is not tensor and tensor.requires_grad:
                raise Unsupported("the function writes to an input that is a view with a history")

    def _check_targets(self, given: list[Tensor]) -> None:
        targets = [given[position] for position in self._targets]
        if any(map(private.is_watched, targets)):
            raise Unsupported("a gradient inside is taken to a tensor that has a hook")
        is_repeated = self._closed_over and len(set(map(id, given))) < len(given)
        if is_repeated or history.depends(given, targets):
            raise Unsupported("a gradient inside is taken to an input that another is made from")

    def __call__(self, arguments: Sequence[Tensor]) -> Any:
        """If it raises `Unsupported` or the library's error, PyTorch can still make the call."""
        given = self.check(arguments)
        for position in self._promoted:
            given[position].requires_grad_()
        inputs = self._before_writes(given)
        if not self._draws:
            return self._assembly(given, *self._run(inputs + self._data))
        state = torch.get_rng_state()
        try:
            ran = self._run(inputs + [draw() for draw in self._draws] + self._data)
        except Exception:
            torch.set_rng_state(state)
            raise
        return self._assembly(given, *ran)

    def _before_writes(self, given: list[Tensor]) -> list[Tensor]:
        """The backward pass starts from the inputs as they are now."""
        written = self._assembly.written
        if not (written and self._stage.differentiable):
            return given
        with torch.enable_grad():
            return [it.clone() if at in written else it for at, it in enumerate(given)]

    def _run(self, inputs: list[Tensor]) -> tuple[Sequence[Tensor], Invocation | None]:
        stage, checks = self._stage, self._checks
        results: Sequence[Tensor]
        if stage.differentiable:
            invocation = Invocation(stage, inputs, self._forecast)
            # The function itself may have switched gradients on.
            with torch.set_grad_enabled(True):
                results = invocation.results()
        else:
            invocation, results = None, stage.run(inputs) if stage.results else ()
        for holds, otherwise in zip(results[len(results) - len(checks) :], checks, strict=True):
            if not holds:
                raise Unsupported(otherwise)
        return results, invocation
