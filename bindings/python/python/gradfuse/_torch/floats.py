"""Python floats that vary between calls, which Dynamo passes as tensors and reads with `item`."""

import operator
from typing import Any

import torch
from torch import Tensor, fx

_ON_FLOATS = {operator.add, operator.sub, operator.mul, operator.truediv, operator.neg}
_IN_PLACE = {operator.iadd, operator.isub, operator.imul, operator.itruediv}
_WITH_TENSORS = {*_ON_FLOATS, *_IN_PLACE, operator.pow}


def make_data(module: fx.GraphModule) -> dict[fx.Node, int]:
    """Keeps each float a tensor where it meets only arithmetic, so that it needs no new trace.

    It gives the `item` nodes that are left, each with the position of its input.
    """
    placeholders = [node for node in module.graph.nodes if node.op == "placeholder"]
    items = {
        user: position
        for position, placeholder in enumerate(placeholders)
        for user in placeholder.users
        if _is_float_item(user)
    }
    data = [item for item in items if _is_arithmetic(item)]
    for item in data:
        _round_for_tensors(module.graph, item)
    for item in data:
        item.replace_all_uses_with(placeholders[items.pop(item)])
        module.graph.erase_node(item)
    module.recompile()
    return items


def _example(node: Any) -> Any:
    return node.meta.get("example_value")


def _is_float_item(node: fx.Node) -> bool:
    if (node.op, node.target) != ("call_method", "item"):
        return False
    tensor = _example(node.args[0])
    return tensor.dtype == torch.float64 and not tensor.ndim and not tensor.requires_grad


def _is_arithmetic(number: fx.Node) -> bool:
    """Whether a tensor with no axes could stand for it at each use."""
    return all(_can_stand_in(number, user) for user in number.users)


def _can_stand_in(number: fx.Node, user: fx.Node) -> bool:
    result = _example(user)
    if not isinstance(result, Tensor):
        return user.target in _ON_FLOATS and _is_arithmetic(user)
    if user.target in _IN_PLACE and user.args[0] is number:
        return False
    # Beside halves, a float would keep more digits than their dtype has.
    return user.target in _WITH_TENSORS and result.dtype in (torch.float32, torch.float64)


def _round_for_tensors(graph: fx.Graph, number: fx.Node) -> None:
    """A float never decides a dtype, but a tensor of float64 may."""
    for user in list(number.users):
        if not isinstance(_example(user), Tensor):
            _round_for_tensors(graph, user)
        elif user.op == "call_function":
            with graph.inserting_before(user):
                cast = graph.call_method("to", (number, _example(user).dtype))
            cast.meta["example_value"] = _example(user)
            user.replace_input_with(number, cast)
