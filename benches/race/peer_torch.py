"""`torch-eager`: autograd with create_graph. `torch-compile`: that, as one graph, in Inductor."""

import operator
from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as nn
from torch.fx.experimental.proxy_tensor import make_fx

from program import Node, Program, depends

VERSION = torch.__version__


def cbrt(x: torch.Tensor, power: float = 1 / 3) -> torch.Tensor:
    sign = x.detach().sign()
    return sign * (sign * x) ** power


def reduction(name: str) -> Callable[..., torch.Tensor]:
    function = getattr(torch, name)
    return lambda x, axis, keep: function(x, tuple(range(x.ndim)) if axis is None else axis, keep)


FUNCTIONS: dict[str, Any] = {  # the rest come from `operator` or torch, by name
    **{f: reduction(f) for f in ("sum", "mean", "logsumexp")},
    "max": reduction("amax"), "min": reduction("amin"), "cbrt": cbrt,
    "rcbrt": lambda x: cbrt(x, -1 / 3), "degrees": torch.rad2deg, "radians": torch.deg2rad,
    "log_sigmoid": nn.logsigmoid, "softplus": nn.softplus, "silu": nn.silu, "gelu": nn.gelu,
    "transpose": lambda x, axes: x.permute(axes or tuple(reversed(range(x.ndim)))),
    "broadcast_like": torch.Tensor.expand_as, "stop_gradient": torch.detach,
    "concat": lambda axis, *parts: torch.cat(parts, axis),
    "reshape": torch.Tensor.reshape, "take": lambda x, index, axis: x.index_select(axis, index),
}  # fmt: skip
TENSORS_ONLY = {"maximum", "minimum", "clip", "hypot", "logaddexp", "arctan2"}


def operation(node: Node) -> Callable[..., Any]:
    op = node.op
    function = FUNCTIONS.get(op) or getattr(operator, op, None) or getattr(torch, op)
    if op in TENSORS_ONLY or op == "broadcast_like" or not node.operands:
        return lambda *args: function(*(a if torch.is_tensor(a) else scalar(a) for a in args))
    return function


def scalar(value: float) -> torch.Tensor:
    return torch.full((), float(value))


def vjp(y: Any, xs: list[Any], head: Any, again: bool) -> Any:
    if not y.requires_grad:
        return [torch.zeros_like(x) for x in xs]
    if not torch.is_tensor(head):
        head = torch.full((), 1.0 if head is None else head, dtype=y.dtype)
    y, head = torch.broadcast_tensors(y, head)
    return torch.autograd.grad(y, xs, head, True, create_graph=again, materialize_grads=True)


def interpreter(program: Program) -> Callable[..., list[Any]]:
    derivatives = [n for n in program.nodes if n.op in ("grad", "jvp")]
    targets = {n.args[1] for n in derivatives}
    again = {n for n in derivatives if any(depends(m.args[0], n) for m in derivatives)}
    plain = {n: operation(n) for n in program.nodes if n.op not in ("grad", "jvp", "input")}
    last_use = {a: n for n in program.nodes for a in n.operands}
    for node in program.outputs.values():
        last_use.pop(node, None)

    def run(*arrays: torch.Tensor) -> list[Any]:
        values: dict[Node, Any] = dict(zip(program.inputs.values(), arrays, strict=True))
        for node in program.nodes:
            args = [values[a] if isinstance(a, Node) else a for a in node.args]
            if node in plain:
                values[node] = plain[node](*args)
            elif node.op == "jvp":  # the transpose of a vjp, as in torch.autograd.functional
                dummy = torch.zeros_like(args[0], requires_grad=True)
                (back,) = vjp(args[0], [args[1]], dummy, True)
                (values[node],) = vjp(back, [dummy], args[2], node in again)
            elif node not in values:
                nodes = program.siblings[node]
                xs = [values[n.args[1]] for n in nodes]
                results = vjp(args[0], xs, args[2], not again.isdisjoint(nodes))
                values.update(zip(nodes, results, strict=True))
            if node in targets:  # a view, so that only the users of x count as depending on it
                x = values[node]
                values[node] = x.view_as(x) if x.requires_grad else x.detach().requires_grad_()
            for operand in node.operands:
                if last_use.get(operand) is node:
                    values.pop(operand, None)
        return [values[node].detach() for node in program.outputs.values()]

    return run


def load(arrays: list[Any]) -> list[Any]:
    return [torch.tensor(a) for a in arrays]


def build(peer: str, program: Program, arrays: list[Any]) -> Callable[[], Any]:
    floats = (a.dtype for a in arrays if a.is_floating_point())
    torch.set_default_dtype(max(floats, key=lambda t: t.itemsize))
    run = interpreter(program)
    if peer == "torch-compile":
        graph = make_fx(run, tracing_mode="fake")(*arrays)
        graph.graph.eliminate_dead_code()
        graph.recompile()
        run = torch.compile(graph, fullgraph=True, dynamic=False)
    return lambda: run(*arrays)
