"""A call of `torch.autograd.grad` as one node of the graph."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
from torch import Tensor

from .._native import Value
from . import history, private
from .recording import Recording
from .values import Unsupported, rounded, stopped

# The key in a node's metadata, once a gradient that has a history has gone through it.
_PASSED = "gradfuse: passed"


def prepare(
    recording: Recording, outputs: Sequence[Any], targets: Sequence[Any], create_graph: bool
) -> None:
    """Checks that the gradient can be a node, before PyTorch takes it and runs any hook."""
    if not all(isinstance(it, Tensor) for it in (*outputs, *targets)):
        raise Unsupported("`autograd.grad` is given a `GradientEdge`")
    if not all(it.requires_grad for it in (*outputs, *targets)):
        raise Unsupported("`autograd.grad` is given a tensor that does not require a gradient")
    for target in targets:
        check_target(recording, target)
    oldest = min(private.age(history.edge(it)[0]) for it in targets)
    ends = {it.edge for it in recording.inputs.values()}

    def is_end(edge: history.Edge) -> bool:
        return edge in ends or private.age(edge[0]) <= oldest

    for edge in history.edges_below(map(history.edge, outputs), is_end):
        if not is_end(edge):
            history.check_builtin(edge[0])
            if create_graph and private.reuses_result(edge[0]):
                edge[0].metadata[_PASSED] = True  # type: ignore[index]


def check_target(recording: Recording, target: Tensor) -> None:
    if private.is_watched(target):
        raise Unsupported("a gradient inside is taken to a tensor that has a hook")
    if given := recording.input_of(recording.cell(target)):
        given.is_target = True
    elif target.grad_fn is not None and _PASSED in target.grad_fn.metadata:  # type: ignore[operator]
        # PyTorch's answer would then depend on how it happens to write that derivative.
        raise Unsupported(
            f"a gradient is taken to the result of `{target.grad_fn.name()}`,"
            " which an earlier gradient has used"
        )


def record(
    recording: Recording,
    pairs: list[tuple[Tensor, Tensor | None]],
    targets: Sequence[Tensor],
    found: Sequence[Tensor | None],
    create_graph: bool,
) -> tuple[Tensor | None, ...]:
    """Gives cells to the gradients that PyTorch has `found`, of outputs with their heads."""
    values = [(recording.value(y), _head(recording, y, head)) for y, head in pairs]
    variables = [_variable(recording, target) for target in targets]
    gradients = recording.trace.builder().gradients(values, variables)
    heads = [head for _, head in pairs if head is not None]
    sharers = Counter(it.data_ptr() for it in (*heads, *found) if it is not None)
    results: list[Tensor | None] = []
    for tensor, gradient in zip(found, gradients, strict=True):
        if tensor is None:
            results.append(None)
            continue
        # PyTorch may hand back a head, or one tensor for several targets.
        is_shared = sharers[tensor.data_ptr()] > 1 or not tensor.is_contiguous()
        result = tensor.clone() if is_shared or private.view_base(tensor) is not tensor else tensor
        recording.journal.note_made([result])
        cell = recording.add_result(result, gradient if create_graph else stopped(gradient), "grad")
        if sharers[tensor.data_ptr()] > 1:
            cell.memory.objection = "this writes to a gradient that PyTorch shares with a tensor"
        results.append(result)
    return tuple(results)


def _head(recording: Recording, output: Tensor, head: Tensor | None) -> Value:
    """Ones become the number 1, by which the engine knows a Laplacian or a higher order."""
    if head is None or (recording.is_constant(head) and bool((head == 1).all())):
        return rounded(np.float32(1), output.dtype)
    return recording.value(head)


def _variable(recording: Recording, target: Tensor) -> Value:
    cell = recording.cell(target)
    value = cell.read()
    return cell.variable or value
