"""Watches a real run of a function through two of PyTorch's modes.

What cannot be recorded ends the recording but not the run, which may have state to put back.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from .._errors import Place, user_line
from . import gradients, private
from .lowering import Call
from .operators import Args, Kwargs, operator, tensors_in
from .recording import Recording
from .values import Unsupported, first_line

_ATTRIBUTES: Any = Tensor
# The run stops at these, since it could not be taken back.
_EFFECTS = {
    Tensor.backward: "calls `backward`",
    torch.autograd.backward: "calls `backward`",
    Tensor.register_hook: "adds a hook",
    Tensor.register_post_accumulate_grad_hook: "adds a hook",
    Tensor.retain_grad: "calls `retain_grad`",
    Tensor.detach_: "calls `detach_`",
    _ATTRIBUTES.grad.__get__: "uses `.grad`",
    _ATTRIBUTES.grad.__set__: "uses `.grad`",
    _ATTRIBUTES.grad_fn.__get__: "uses `.grad_fn`",
    _ATTRIBUTES.data.__set__: "assigns to `.data`",
}
# These read numbers without any operator.
_READERS = {
    Tensor.tolist, Tensor.numpy, Tensor.__array__, Tensor.__dlpack__, Tensor.__repr__,
    Tensor.__float__, Tensor.__int__, Tensor.__index__, Tensor.apply_, Tensor.data_ptr,
}  # fmt: skip
_MAKERS = {torch.tensor, torch.as_tensor, torch.asarray, Tensor.new_tensor, Tensor.new}
_DATA = {_ATTRIBUTES.data.__get__, private.get_data}
_REQUIRES_GRAD = {Tensor.requires_grad_, _ATTRIBUTES.requires_grad.__set__}


class Stopped(BaseException):
    """Ends a run. The function must not take it for an error of its own."""


class Watcher:
    def __init__(self, recording: Recording) -> None:
        self.recording = recording
        # The first reason why the run cannot be a program, and its line.
        self.objection: tuple[str, Place] | None = None
        # The user's present line, if the function knows it better than the stack does.
        self.place: Place | None = None
        self._operators = _OperatorMode(self)

    @contextmanager
    def watching(self) -> Iterator[None]:
        with _FunctionMode(self), self._operators:
            yield

    @contextmanager
    def attempt(self) -> Iterator[None]:
        """Builds the graph. Whatever goes wrong with that, PyTorch can still do the work."""
        trace = self.recording.trace
        trace.place = self.place or user_line()
        try:
            with trace.entered(), private.without_function_modes():
                yield
        except Exception as error:
            self.object(first_line(error))

    def on_operator(self, overload: Any, args: Args, kwargs: Kwargs) -> Any:
        called, journal = operator(overload), self.recording.journal
        results: list[Any] = []

        def run() -> Any:
            if not results:
                results.append(called.run(args, kwargs))
                if not called.is_view and not called.is_in_place and not called.written:
                    journal.note_made(tensors_in(results))
            return results[0]

        with private.without_function_modes():
            if called.composition:
                with self._operators:
                    return called.composition(*args, **kwargs)
            for tensor in called.written_tensors(args, kwargs):
                journal.before_write(tensor)
            if kwargs.get("generator") is not None:
                journal.before_draw(kwargs["generator"])
            if self.objection is None:
                with self.attempt():
                    Call(self.recording, called, args, kwargs, run).record(self._operators)
            return run()

    def on_function(self, function: Any, args: Args, kwargs: Kwargs) -> Any:
        if function is torch.autograd.grad:
            return self._on_grad(*args, **kwargs)
        if function in _EFFECTS:
            self._stop(f"the function {_EFFECTS[function]}")
        if function in _REQUIRES_GRAD:
            self._on_requires_grad(*args, **kwargs)
        elif function in _READERS:
            self._on_read([args[0]])
        elif function in _MAKERS:
            self._on_read([it for it in (*args, *kwargs.values()) if not isinstance(it, Tensor)])
        result = function(*args, **kwargs)
        if function in _DATA and result in self.recording.cells:
            self.recording.cells[result].is_unversioned = True
        return result

    def object(self, reason: str) -> None:
        self.objection = self.objection or (reason, self.place or user_line())

    def _stop(self, reason: str) -> None:
        self.object(reason)
        raise Stopped

    def _on_requires_grad(self, tensor: Tensor, requires_grad: bool = True) -> None:
        if tensor.requires_grad and not requires_grad:
            self._stop("the function switches `requires_grad` off")
        if not private.is_transformed(tensor):
            # One that it closes over must be seen as it was before.
            with private.unwatched(), self.attempt():
                self.recording.cell(tensor)

    def _on_read(self, operands: list[Any]) -> None:
        with private.unwatched(), self.attempt():
            for tensor in tensors_in(operands):
                if private.is_transformed(tensor) or not self.recording.is_constant(tensor):
                    raise Unsupported("Python reads numbers from a tensor")

    def _on_grad(self, outputs: Args, targets: Args, **options: Any) -> Any:
        heads = options["grad_outputs"]
        heads = [heads] if isinstance(heads, Tensor) else list(heads or [None] * len(outputs))
        tensors = tensors_in([outputs, targets, heads])
        # A history from before the run is needed again after it.
        options |= {"grad_outputs": heads, "retain_graph": True}
        if (
            private.is_transforming()
            or options["is_grads_batched"]
            or any(map(private.is_transformed, tensors))
        ):
            return self._expanded(outputs, targets, options)
        create_graph = options["create_graph"]
        with private.unwatched():
            with self.attempt():
                gradients.prepare(self.recording, outputs, targets, create_graph)
            if any(map(private.is_watched, tensors_in(targets))):
                raise Stopped
            found: Any = torch.autograd.grad(outputs, targets, **options)
            with self.attempt(), torch.enable_grad():
                pairs = list(zip(outputs, heads, strict=True))
                found = gradients.record(self.recording, pairs, targets, found, create_graph)
        return found

    def _expanded(self, outputs: Args, targets: Args, options: Kwargs) -> Any:
        """Records the operations of PyTorch's own backward pass."""
        with private.unwatched(), self.attempt():
            for target in targets:
                if not private.is_transformed(target):
                    gradients.check_target(self.recording, target)
        was_expanding, self.recording.is_expanding = self.recording.is_expanding, True
        try:
            return torch.autograd.grad(outputs, targets, **options)
        finally:
            self.recording.is_expanding = was_expanding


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
