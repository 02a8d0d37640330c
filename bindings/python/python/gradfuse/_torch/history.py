"""Reads the graph that autograd has recorded."""

from collections.abc import Callable, Container, Iterable, Iterator, Sequence

from torch import Tensor
from torch.autograd.graph import Node, get_gradient_edge

from . import private
from .objections import NeedsExpansion, Unsupported

# A node, and which of its results.
Edge = tuple[Node, int]

_REUSED = "gradfuse: reused"


def edge(tensor: Tensor) -> Edge:
    found = get_gradient_edge(tensor)
    return found.node, found.output_nr


def edge_if_any(tensor: Tensor) -> Edge | None:
    with private.with_autograd():
        return edge(tensor) if tensor.requires_grad else None


def _next_edges(node: Node) -> list[Edge]:
    return [(it, number) for it, number in node.next_functions if it is not None]


def edges_below(starts: Iterable[Edge], is_end: Callable[[Edge], bool]) -> Iterator[Edge]:
    """Each edge that a gradient from these comes along, after all those that it leads to."""
    seen: set[Edge] = set()
    pending = [(start, False) for start in starts]
    while pending:
        current, is_done = pending.pop()
        if is_done:
            yield current
        elif current not in seen:
            seen.add(current)
            pending.append((current, True))
            if not is_end(current):
                pending += [(it, False) for it in _next_edges(current[0])]


def nearest(
    order: list[Edge], sought: Container[Edge], ends: Container[Edge]
) -> dict[Edge, set[Edge]]:
    """For each edge, the `sought` ones that it leads to with no other between."""
    found: dict[Edge, set[Edge]] = {}
    for current in order:
        following = [] if current in ends else _next_edges(current[0])
        parts = [{it} if it in sought else found[it] for it in following]
        found[current] = parts[0] if len(parts) == 1 else set().union(*parts)
    return found


def check_builtin(node: Node) -> None:
    if private.is_custom(node):
        raise Unsupported(f"a gradient goes through `{node.name()}`, a custom autograd function")


def note_reused(node: Node | None) -> None:
    """PyTorch has computed a gradient from its result, where the engine may not."""
    if node is not None:
        private.metadata(node)[_REUSED] = True


def check_not_reused(node: Node) -> None:
    """A gradient to its result would also come from the earlier gradient that has used that."""
    if _REUSED in private.metadata(node):
        raise NeedsExpansion(f"a gradient has used the result of `{node.name()}`")


def depends(tensors: Sequence[Tensor], targets: Sequence[Tensor]) -> bool:
    """Whether autograd knows one of the tensors to be computed from one of the targets."""
    starts = [it for x in tensors if x.grad_fn is not None for it in _next_edges(x.grad_fn)]
    if not starts:
        return False
    sought = set(map(edge_if_any, targets))
    return any(it in sought for it in edges_below(starts, sought.__contains__))
