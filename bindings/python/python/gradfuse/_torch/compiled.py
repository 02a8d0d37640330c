"""Chooses, for each call of a function, between a program, a new trace, and PyTorch."""

import time
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from .._errors import Place, error
from .._native import Error
from . import private
from .entries import Entry
from .stages import LOG
from .tracing import Traceable, trace
from .values import Unsupported, check_plain, first_line

# So many kinds of call are compiled at once. A later kind runs in PyTorch until it has taken as
# long there as the last compile did, so sizes that never come again cause no stall.
_PROMPT_TRACES = 4
# The kinds of call that a function remembers. The earliest go first.
_MOST_KINDS = 256


@dataclass
class _Kind:
    entry: Entry | None = None
    objection: tuple[str, Place] | None = None
    seconds_in_pytorch: float = 0


def leave_to_pytorch(reason: str, place: Place, fallback: bool) -> None:
    """Says so, or raises if that is not allowed."""
    if not fallback:
        failure = error(f"gradfuse cannot run this: {reason}", "allow `fallback`", place)
        failure.kind = "unsupported"
        raise failure
    LOG.warning("gradfuse leaves %s:%d to PyTorch: %s", *place, reason)


class Compiled:
    def __init__(self, fallback: bool, place: Place) -> None:
        self._fallback = fallback
        self._place = place
        self._kinds: dict[Hashable, _Kind] = {}
        self._traces = 0
        self._compile_seconds = 0.0
        self._logged: set[tuple[str, Place]] = set()

    def __call__(
        self,
        key: Hashable,
        tensors: Sequence[Tensor],
        traceable: Traceable,
        eager: Callable[[], Any],
    ) -> Any:
        """`key` has all that decides the trace, apart from PyTorch's global settings."""
        if private.is_transforming() or private.dispatch_modes():
            return self._leave("it is called inside a transform or a dispatch mode", eager)
        key = key, _settings()
        kind = self._kinds.get(key) or self._new_kind(key)
        while kind.entry is not None and (change := kind.entry.change()):
            key = key, change
            kind = self._kinds.get(key) or self._new_kind(key)
        if kind.entry is not None:
            return self._run(kind, kind.entry, tensors, eager)
        if kind.objection is not None:
            return self._leave(kind.objection[0], eager, kind.objection[1])
        start = time.perf_counter()
        if self._is_due(kind):
            result = self._first_call(kind, tensors, traceable, eager)
            self._compile_seconds = time.perf_counter() - start
        else:
            result = self._leave("its shapes or numbers keep changing", eager)
            kind.seconds_in_pytorch += time.perf_counter() - start
        return result

    def _new_kind(self, key: Hashable) -> _Kind:
        if len(self._kinds) >= _MOST_KINDS:
            self._kinds.pop(next(iter(self._kinds)), None)
        return self._kinds.setdefault(key, _Kind())

    def _is_due(self, kind: _Kind) -> bool:
        is_early = self._traces < _PROMPT_TRACES
        return is_early or not self._fallback or kind.seconds_in_pytorch >= self._compile_seconds

    def _first_call(
        self, kind: _Kind, tensors: Sequence[Tensor], traceable: Traceable, eager: Callable[[], Any]
    ) -> Any:
        self._traces += 1
        kind.entry, kind.seconds_in_pytorch = None, 0
        try:
            for tensor in tensors:
                check_plain(tensor)
        except Unsupported as reason:
            outcome: Entry | tuple[str, Place] = str(reason), self._place
        else:
            outcome = trace(traceable, tensors)
        if isinstance(outcome, Entry):
            kind.entry = outcome
            return self._run(kind, outcome, tensors, eager)
        kind.objection = outcome
        return self._leave(outcome[0], eager, outcome[1])

    def _run(
        self, kind: _Kind, entry: Entry, tensors: Sequence[Tensor], eager: Callable[[], Any]
    ) -> Any:
        try:
            return entry(tensors)
        except (Unsupported, Error) as cause:
            reason = first_line(cause)
            if isinstance(cause, Error) and cause.kind not in ("index", "memory"):
                kind.entry, kind.objection = None, (reason, self._place)
        return self._leave(reason, eager)

    def _leave(self, reason: str, eager: Callable[[], Any], place: Place | None = None) -> Any:
        objection = reason, place or self._place
        if objection not in self._logged:
            leave_to_pytorch(*objection, self._fallback)
            self._logged.add(objection)
        return eager()


def _settings() -> Hashable:
    return (
        torch.is_grad_enabled(),
        torch.get_num_threads(),
        torch.get_default_dtype(),
        torch.is_autocast_enabled("cpu") and torch.get_autocast_dtype("cpu"),
    )
