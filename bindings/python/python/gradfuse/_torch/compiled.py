"""Chooses, for each call of a function, between a program, a new trace, and PyTorch."""

import time
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from .._errors import Place
from .._native import Error
from . import private
from .entries import Entry
from .objections import Objection, Unsupported, first_line, report
from .tracing import Traceable, trace

# So many kinds of call are compiled at once. A later kind runs in PyTorch until it has taken as
# long there as the last compile did, so sizes that never come again cause no stall.
_PROMPT_KINDS = 4
# The kinds of call that a function remembers. The earliest go first.
_MOST_KINDS = 256
# How long a kind runs in PyTorch after a trace whose tensors were related.
_RETRY_SECONDS = 1.0

Eager = Callable[[], Any]


@dataclass
class _Kind:
    # How long it must still run in PyTorch before it is traced, and why.
    wait: float
    reason: str = "its shapes or numbers keep changing"
    entry: Entry | None = None
    objection: Objection | None = None
    expands: bool = False


class Compiled:
    def __init__(self, fallback: bool, place: Place, is_graph: bool, is_pure: bool) -> None:
        """Unlike a graph, a Python function might reach an argument through its closure too."""
        self._fallback = fallback
        self._place = place
        self._is_graph = is_graph
        self._is_pure = is_pure
        self._kinds: dict[Hashable, _Kind] = {}
        self._compile_seconds = 0.0
        self._reported: set[Objection] = set()

    def __call__(
        self, key: Hashable, tensors: Sequence[Tensor], traceable: Traceable, eager: Eager
    ) -> Any:
        """`key` has all that decides the trace, apart from PyTorch's global settings."""
        if private.is_transforming() or private.dispatch_modes():
            self._report("it is called inside a transform or a dispatch mode")
            return eager()
        kind = self._kind((key, _settings()))
        if kind.entry and (self._is_graph or not kind.entry.is_in_doubt(tensors)):
            return self._run(kind, kind.entry, tensors, eager)
        if kind.objection:
            self._report(kind.objection)
            return eager()
        start = time.perf_counter()
        if kind.wait > 0:
            self._report(kind.reason)
            result = eager()
            kind.wait -= time.perf_counter() - start
        else:
            result = self._trace(kind, tensors, traceable, eager)
            self._compile_seconds = time.perf_counter() - start
        return result

    def _kind(self, key: Hashable) -> _Kind:
        kind = self._kinds.get(key)
        if kind is None:
            is_prompt = len(self._kinds) < _PROMPT_KINDS or not self._fallback
            if len(self._kinds) >= _MOST_KINDS:
                self._kinds.pop(next(iter(self._kinds)), None)
            kind = self._kinds[key] = _Kind(0 if is_prompt else self._compile_seconds)
        change = kind.entry and kind.entry.change()
        return self._kind((key, change)) if change else kind

    def _trace(
        self, kind: _Kind, tensors: Sequence[Tensor], traceable: Traceable, eager: Eager
    ) -> Any:
        traced = trace(traceable, tensors, kind.expands, self._is_pure)
        outcome, earlier, kind.entry = traced.outcome, kind.entry, None
        if isinstance(outcome, Entry):
            self._adopt(kind, outcome, earlier, tensors)
        elif outcome.needs_expansion:
            kind.expands = True
        else:
            kind.objection = outcome
            self._report(outcome)
        by_pytorch = traced.result or eager
        # The program makes the call again, unless that would repeat a write or a draw.
        if kind.entry is None or (traced.result and kind.entry.has_effects):
            return by_pytorch()
        return self._run(kind, kind.entry, tensors, by_pytorch)

    def _adopt(
        self, kind: _Kind, entry: Entry, earlier: Entry | None, tensors: Sequence[Tensor]
    ) -> None:
        try:
            entry.check(tensors)
        except Unsupported as cause:
            # Such a trace may not hold for unrelated tensors either.
            self._report(first_line(cause))
            kind.wait, kind.reason = _RETRY_SECONDS, first_line(cause)
            return
        if earlier:
            entry.learn_from(earlier)
        kind.entry = entry

    def _run(self, kind: _Kind, entry: Entry, tensors: Sequence[Tensor], eager: Eager) -> Any:
        try:
            return entry(tensors)
        except (Unsupported, Error) as cause:
            objection = Objection(first_line(cause), self._place)
            if isinstance(cause, Error) and cause.kind not in ("index", "memory"):
                kind.entry, kind.objection = None, objection
        self._report(objection)
        return eager()

    def _report(self, objection: Objection | str) -> None:
        """Each is logged once."""
        objection = Objection(objection, self._place) if isinstance(objection, str) else objection
        if objection not in self._reported:
            report(objection, self._fallback)
            self._reported.add(objection)


def _settings() -> Hashable:
    return (
        torch.is_grad_enabled(),
        torch.get_num_threads(),
        torch.get_default_dtype(),
        torch.is_autocast_enabled("cpu") and torch.get_autocast_dtype("cpu"),
    )
