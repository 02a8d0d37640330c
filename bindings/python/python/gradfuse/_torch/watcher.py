"""Watches a real run of a function through two of PyTorch's modes.

What cannot be recorded ends the recording, but the run goes on as it would in eager.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from .._errors import Place, user_line
from . import functions, gradients, private
from .hollow import Hollowing
from .lowering import Call
from .objections import NeedsExpansion, Objection, first_line
from .operators import Args, Kwargs, operator
from .recording import Recording

# After a forward pass of more than this, gradients are hollow if they may be.
_MOST_REAL_BYTES = 1 << 25


class Watcher:
    def __init__(self, recording: Recording, expands: bool, may_hollow: bool) -> None:
        self.recording = recording
        self.objection: Objection | None = None
        # The user's present line, if the function knows it better than the stack does.
        self.place: Place | None = None
        # Whether some gradient has been taken without its numbers, so that the run has none either.
        self.is_hollow = False
        self._hollowing = Hollowing() if may_hollow else None
        self._expands = expands
        self._operators = _OperatorMode(self)

    @contextmanager
    def watching(self) -> Iterator[None]:
        with _FunctionMode(self), self._operators:
            yield

    @contextmanager
    def attempt(self) -> Iterator[None]:
        """Builds the graph. Whatever goes wrong with that, PyTorch still does the work."""
        trace = self.recording.trace
        place = trace.place = self.place or user_line()
        try:
            with trace.entered(), private.without_function_modes():
                yield
        except Exception as error:
            needs_expansion = isinstance(error, NeedsExpansion) and not self._expands
            self.objection = self.objection or Objection(first_line(error), place, needs_expansion)

    def on_operator(self, overload: Any, args: Args, kwargs: Kwargs) -> Any:
        call = Call(self.recording, operator(overload), args, kwargs)
        with private.without_function_modes():
            if self.objection is None and call.operator.composition:
                with self._operators:
                    return call.operator.composition(*args, **kwargs)
            if self.objection is None:
                with self.attempt():
                    call.record(self._operators)
            return call.run()

    def on_function(self, function: Any, args: Args, kwargs: Kwargs) -> Any:
        if self.objection is not None:
            return function(*args, **kwargs)
        if function is torch.autograd.grad:
            return self._on_grad(*args, **kwargs)
        if check := functions.CHECKS.get(function):
            with private.unwatched(), self.attempt():
                check(self.recording, *args, **kwargs)
        result = functions.SUBSTITUTES.get(function, function)(*args, **kwargs)
        if function in functions.DATA and not private.is_transformed(result):
            with private.unwatched(), self.attempt():
                self.recording.note_data(args[0], result)
        return result

    def _on_grad(self, outputs: Args, targets: Args, **options: Any) -> Any:
        gradient = gradients.Gradient(self.recording, outputs, targets, options)
        with private.unwatched(), self.attempt():
            gradient.check_targets()
        if self._expands or not gradient.can_be_node():
            with self.recording.expanding():
                return gradient.run()
        with private.unwatched():
            with self.attempt():
                gradient.check_path()
            if self._hollowing and self.recording.computed_bytes > _MOST_REAL_BYTES:
                self.is_hollow = True
            with self._hollowing if self._hollowing and self.is_hollow else nullcontext():
                found = gradient.run()
            with self.attempt():
                gradient.record(found)
        return found


class _OperatorMode(private.DispatchMode):  # type: ignore[misc]
    def __init__(self, watcher: Watcher) -> None:
        super().__init__()
        self._watcher = watcher

    def __torch_dispatch__(self, func: Any, types: Any, args: Args = (), kwargs: Any = None) -> Any:
        return self._watcher.on_operator(func, args, kwargs or {})


class _FunctionMode(TorchFunctionMode):
    def __init__(self, watcher: Watcher) -> None:
        self._watcher = watcher

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Args = (), kwargs: Any = None
    ) -> Any:
        return self._watcher.on_function(func, args, kwargs or {})


def is_watching() -> bool:
    """Whether this thread is in a traced run."""
    return bool(private.dispatch_modes()) and isinstance(private.dispatch_mode(), _OperatorMode)
