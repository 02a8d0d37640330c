"""Programs that are cut from one graph: a function's own, and those of its backward passes."""

import functools
import logging
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from .._native import Launcher, Value
from .._tensors import numpy_dtype
from .._trace import Trace
from .._values import call
from .objections import LOG
from .threads import parallel_function

Positions = tuple[int, ...]


@dataclass(frozen=True)
class Port:
    """An input of a program."""

    name: str
    value: Value
    dtype: torch.dtype


@dataclass(frozen=True)
class Result:
    """An output of a program."""

    value: Value
    dtype: torch.dtype
    # None for a contiguous one.
    strides: tuple[int, ...] | None = None
    # The positions of the inputs that its gradient goes to. None if it requires none.
    sources: frozenset[int] | None = None
    # The marks that its gradient goes through with no other before them, the latest first.
    marks: Positions = ()


@dataclass(frozen=True)
class Mark:
    """A tensor that the caller holds, and that another result is computed from."""

    value: Value
    dtype: torch.dtype
    marks: Positions


class Graph:
    def __init__(self, trace: Trace, marks: dict[int, Mark]) -> None:
        self.trace = trace
        # Each comes after those that it is computed from.
        self.marks = marks
        self.threads = torch.get_num_threads()
        self.lock = threading.RLock()
        self._heads = 0

    def head(self, result: Result) -> Port:
        self._heads += 1
        name = f"head{self._heads}"
        value = self.trace.builder().input(name, numpy_dtype(result.dtype), result.value.shape)
        return Port(name, value, result.dtype)

    def marks_below(self, results: list[Result]) -> Positions:
        found = {mark for result in results for mark in result.marks}
        latest_first = list(reversed(self.marks))
        for mark in latest_first:
            if mark in found:
                found.update(self.marks[mark].marks)
        return tuple(mark for mark in latest_first if mark in found)


class Stage:
    def __init__(self, graph: Graph, ports: list[Port], results: list[Result]) -> None:
        self.graph = graph
        self.ports = ports
        self.results = results
        self.differentiable = tuple(at for at, it in enumerate(results) if it.sources is not None)
        self.has_marks = any(result.marks for result in results)
        self._makers = [_maker(result) for result in results]
        self._launcher: Launcher | None = None
        self.backward = functools.cache(self._backward)
        self.joint = functools.cache(self._joint)
        self.shares = functools.cache(self._shares)
        self.sources = functools.cache(self._sources)
        self.reached = self.sources(self.differentiable)

    def run(self, inputs: Sequence[Tensor]) -> list[Tensor]:
        outputs = [make() for make in self._makers]
        (self._launcher or self._compile(inputs)).run(inputs, outputs)
        return outputs

    def _compile(self, inputs: Sequence[Tensor]) -> Launcher:
        taken, given = [it.value for it in self.ports], [it.value for it in self.results]
        outputs = [(f"output{position}", value) for position, value in enumerate(given)]
        with self.graph.lock:
            program = self.graph.trace.builder().program(
                [it.name for it in self.ports], outputs, None
            )
        self._launcher = Launcher(program, taken, given, self.graph.threads, parallel_function())
        if LOG.isEnabledFor(logging.DEBUG):
            LOG.debug("a new program:\n%s", self._launcher.dump(inputs))
        return self._launcher

    def _sources(self, used: Positions) -> Positions:
        return tuple(
            sorted({at for position in used for at in self.results[position].sources or ()})
        )

    def _backward(self, used: Positions, wanted: Positions) -> "Stage":
        """From the inputs, and a head for each `used` result, to the gradients of the `wanted`."""
        with self.graph.lock:
            heads = [self.graph.head(self.results[position]) for position in used]
            pairs = [(self.results[at].value, it.value) for at, it in zip(used, heads, strict=True)]
            targets = [self.ports[position] for position in wanted]
            gradients = self.graph.trace.builder().gradients(pairs, [it.value for it in targets])
        return self._derived(used, heads, gradients, [it.dtype for it in targets])

    def _joint(self, used: Positions, wanted: Positions) -> "Stage":
        """The same, with this stage's own results before the gradients."""
        backward = self.backward(used, wanted)
        return Stage(self.graph, backward.ports, self.results + backward.results)

    def _shares(self, position: int) -> "Stage":
        """From the inputs and a head for one result, to what goes straight to each of its marks."""
        result, graph = self.results[position], self.graph
        marks = [graph.marks[mark] for mark in result.marks]
        shares = []
        with graph.lock, graph.trace.entered():
            head = graph.head(result)
            pairs = [(result.value, head.value)]
            for mark in marks:
                [share] = graph.trace.builder().gradients(pairs, [mark.value])
                shares.append(share)
                # Earlier marks will get this part from the mark itself.
                pairs.append((mark.value, call("negative", share, dtype=share.dtype)))
        return self._derived((position,), [head], shares, [mark.dtype for mark in marks])

    def _derived(
        self, used: Positions, heads: list[Port], values: list[Value], dtypes: list[torch.dtype]
    ) -> "Stage":
        ports = self.ports + heads
        sources = frozenset([*self.sources(used), *range(len(self.ports), len(ports))])
        marks = self.graph.marks_below([self.results[position] for position in used])
        results = [Result(*it, None, sources, marks) for it in zip(values, dtypes, strict=True)]
        return Stage(self.graph, ports, results)


def _maker(result: Result) -> functools.partial[Tensor]:
    shape = result.value.shape
    options: dict[str, Any] = {"dtype": result.dtype, "device": torch.device("cpu")}
    if result.strides is None:
        return functools.partial(torch.empty, shape, **options)
    return functools.partial(torch.empty_strided, shape, result.strides, **options)
