"""Nested tuples, named tuples, lists and dicts. `trees.rs` walks them in the same order.

Anything else is a leaf. None and strings are part of the structure, as empty containers are.
"""

from collections.abc import Callable, Iterable
from typing import Any

from ._errors import refusal


def _children(node: Any) -> dict[Any, Any] | None:
    if type(node) is dict:
        return node
    if type(node) in (tuple, list) or (isinstance(node, tuple) and hasattr(node, "_fields")):
        return dict(enumerate(node))
    return {} if node is None or isinstance(node, str) else None


def _rebuilt(node: Any, children: dict[Any, Any]) -> Any:
    if type(node) is dict:
        return children
    if type(node) in (tuple, list):
        return type(node)(children.values())
    return node._make(children.values()) if hasattr(node, "_fields") else node


def map_named(function: Callable[[str, Any], Any], tree: Any, name: str) -> Any:
    """A tree like this, of `function(name, leaf)`, with names such as `weights[0]['bias']`."""
    children = _children(tree)
    if children is None:
        return function(name, tree)
    mapped = {key: map_named(function, it, f"{name}[{key!r}]") for key, it in children.items()}
    return _rebuilt(tree, mapped)


def map_leaves(function: Callable[[Any], Any], tree: Any) -> Any:
    return map_named(lambda _, leaf: function(leaf), tree, "")


def named_leaves(tree: Any, name: str) -> list[tuple[str, Any]]:
    found: list[tuple[str, Any]] = []
    map_named(lambda *pair: found.append(pair), tree, name)
    return found


def leaves(tree: Any) -> list[Any]:
    return [leaf for _, leaf in named_leaves(tree, "")]


def filled(tree: Any, new_leaves: Iterable[Any]) -> Any:
    """A tree like this, with other leaves."""
    remaining = iter(new_leaves)
    return map_leaves(lambda _: next(remaining), tree)


def _paired(first: Any, second: Any, what: str) -> list[tuple[Any, Any]]:
    """The children of two nodes that must match. A tuple matches a list."""
    ours, theirs = _children(first), _children(second)
    fields = {it._fields for it in (first, second) if hasattr(it, "_fields")}
    if ours is None or theirs is None or ours.keys() != theirs.keys() or len(fields) > 1:
        found = " and ".join(repr(map_leaves(lambda _: ..., node)) for node in (first, second))
        found = found.replace("Ellipsis", "array")
        raise refusal(f"{what} must have one structure, but have {found}")
    return [(child, theirs[key]) for key, child in ours.items()]


def leaves_like(model: Any, tree: Any, what: str) -> list[Any]:
    """The leaves of a `tree` that has the structure of `model`, in the order of that."""
    if _children(model) is None and _children(tree) is None:
        return [tree]
    return [leaf for pair in _paired(model, tree, what) for leaf in leaves_like(*pair, what)]


def spread(axes: Any, tree: Any, what: str) -> list[int | None]:
    """An axis for each leaf of `tree`. A number or None stands for all the leaves below it."""
    if axes is None or _children(axes) is None:
        return [axes] * len(leaves(tree))
    return [axis for node, given in _paired(tree, axes, what) for axis in spread(given, node, what)]
