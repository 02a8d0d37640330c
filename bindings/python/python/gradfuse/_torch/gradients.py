"""A call of `torch.autograd.grad` as one node of the graph."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .._native import Value
from . import history, private
from .objections import NeedsExpansion, Unsupported
from .operators import Args, Kwargs, tensors_in
from .recording import Recording
from .values import rounded, stopped


class Gradient:
    def __init__(self, recording: Recording, outputs: Args, targets: Args, options: Kwargs) -> None:
        self._recording = recording
        self._outputs = outputs
        self._targets = targets
        heads = options["grad_outputs"]
        self._heads = [heads] if isinstance(heads, Tensor) else list(heads or [None] * len(outputs))
        self._options: Kwargs = options | {"grad_outputs": self._heads}
        self._has_history: bool = options["create_graph"]

    def run(self) -> Sequence[Tensor | None]:
        return torch.autograd.grad(self._outputs, self._targets, **self._options)

    def can_be_node(self) -> bool:
        """Under a transform, one call stands for several."""
        tensors = tensors_in([self._outputs, self._targets, self._heads])
        is_transformed = private.is_transforming() or any(map(private.is_transformed, tensors))
        return not (is_transformed or self._options["is_grads_batched"])

    def check_targets(self) -> None:
        if not all(isinstance(it, Tensor) for it in (*self._outputs, *self._targets)):
            raise Unsupported("`autograd.grad` is given a `GradientEdge`")
        for target in self._targets:
            if private.is_watched(target):
                raise Unsupported("a gradient inside is taken to a tensor that has a hook")
            if not private.is_transformed(target):
                self._recording.note_target(target)

    def check_path(self) -> None:
        """Looks at the nodes that the gradient may go through, and notes that it does."""
        targets = [history.edge(target)[0] for target in self._targets]
        for node in targets:
            history.check_not_reused(node)
        oldest = min(map(private.age, targets))
        inputs = {given.edge for given in self._recording.inputs.values()}

        def is_end(edge: history.Edge) -> bool:
            return edge in inputs or private.age(edge[0]) <= oldest

        for edge in history.edges_below(map(history.edge, self._outputs), is_end):
            if not is_end(edge):
                history.check_builtin(edge[0])
                if self._has_history and private.reuses_result(edge[0]):
                    history.note_reused(edge[0])

    def record(self, found: Sequence[Tensor | None]) -> None:
        """Gives cells to the gradients that PyTorch has found."""
        recording = self._recording
        recording.has_gradient_nodes = True
        pairs = zip(self._outputs, self._heads, strict=True)
        weighted = [(recording.value(y), self._head(y, head)) for y, head in pairs]
        variables = [recording.cell(target).target() for target in self._targets]
        addresses = {head.data_ptr() for head in tensors_in(self._heads)}
        values = recording.trace.builder().gradients(weighted, variables)
        for tensor, value in zip(found, values, strict=True):
            # PyTorch may hand back a head, or one tensor for several targets.
            if tensor is None or tensor in recording.cells:
                continue
            if tensor.numel() and tensor.data_ptr() in addresses:
                raise NeedsExpansion("a gradient is a view of its head, or of another")
            addresses.add(tensor.data_ptr())
            recording.add_result(tensor, value if self._has_history else stopped(value), "grad")
        if len(found) > 1 and history.depends(results := list(tensors_in(found)), results):
            # PyTorch has computed one from another, but each is a node of its own here.
            for tensor in results:
                history.note_reused(tensor.grad_fn)

    def _head(self, output: Tensor, head: Any) -> Value:
        """Ones become the number 1, by which the engine knows a Laplacian or a higher order."""
        if head is None or (self._recording.is_constant(head) and bool((head == 1).all())):
            return rounded(np.float32(1), output.dtype)
        return self._recording.value(head)
