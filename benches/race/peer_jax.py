"""`jax`: jax.jit over nested vjp. `jax-forward`: jvp in its place wherever that is exact."""

import operator
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax, nn
from jax.scipy import special

from program import LAYOUT, REDUCTIONS, Node, Program, Value, depends

jax.config.update("jax_platforms", "cpu")
jax.config.update("jax_enable_x64", True)
jax.config.update("jax_enable_compilation_cache", False)
jax.config.update("jax_cpu_enable_async_dispatch", False)  # spares a thread hand-off per call

VERSION = jax.__version__
FUNCTIONS: dict[str, Any] = {  # the rest come from `operator` or jax.numpy, by name
    **{f: getattr(nn, f) for f in ("sigmoid", "log_sigmoid", "softplus", "silu", "relu")},
    **{f: lambda x, a, k, f=f: getattr(jnp, f)(x, axis=a, keepdims=k) for f in REDUCTIONS},
    "logsumexp": lambda x, axis, keepdims: nn.logsumexp(x, axis, keepdims=keepdims),
    "softmax": nn.softmax, "erf": special.erf, "erfc": special.erfc,
    "rsqrt": lax.rsqrt, "rcbrt": lambda x: 1 / jnp.cbrt(x),
    "gelu": lambda x: nn.gelu(x, approximate=False), "stop_gradient": lax.stop_gradient,
    "broadcast_like": lambda x, like: jnp.broadcast_to(x, jnp.shape(like)),
    "concat": lambda axis, *parts: jnp.concatenate(parts, axis),
    "lgamma": special.gammaln, "digamma": special.digamma,
    "take": lambda x, index, axis: x[(slice(None),) * (axis % x.ndim) + (index,)],
}  # fmt: skip
MIXING = REDUCTIONS | LAYOUT | {"softmax", "concat", "take", "jvp"}


class Trace(dict[Node, Any]):
    """Values under one nesting of derivatives, each computed when first asked for."""

    def __init__(self, program: Program, forward: bool, shifts: dict[Node, Any]) -> None:
        self.program, self.forward, self.shifts = program, forward, shifts

    def __call__(self, node: Value) -> Any:
        if not isinstance(node, Node):
            return node
        if node not in self:
            if node.op == "jvp":
                self.store(node, self.jvp(*node.args))
            elif node.op == "grad":
                self.grad(node)
            else:
                op = node.op
                function = FUNCTIONS.get(op) or getattr(operator, op, None) or getattr(jnp, op)
                self.store(node, function(*map(self, node.args)))
        return self[node]

    def store(self, node: Node, value: Any) -> None:
        self[node] = value + self.shifts[node] if node in self.shifts else value

    def function(self, y: Node, xs: list[Node]) -> tuple[Callable[..., Any], list[Any]]:
        """y as a function of xs, and where to take it. A computed x varies by an added zero."""

        def vary(*values: Any) -> Any:
            inner = Trace(self.program, self.forward, dict(self.shifts))
            inner.update({n: v for n, v in self.items() if n.upstream.isdisjoint(xs)})
            for x, value in zip(xs, values, strict=True):
                if x.op == "input":
                    inner[x] = value
                else:
                    inner.shifts[x] = self.shifts.get(x, 0) + value
            return inner(y)

        return vary, [self(x) if x.op == "input" else jnp.zeros_like(self(x)) for x in xs]

    def jvp(self, y: Node, x: Node, v: Value) -> Any:
        function, (at,) = self.function(y, [x])
        return jax.jvp(function, [at], [jnp.broadcast_to(self(v), at.shape).astype(at.dtype)])[1]

    def grad(self, node: Node) -> None:
        y, x, head = node.args
        h = 1.0 if head is None else self(head)
        if self.forward and self.is_diagonal(y, x):
            slope = self.jvp(y, x, 1.0) if head is None else self.jvp(y, x, 1.0) * h
            if (slope.shape, slope.dtype) != (self(x).shape, self(x).dtype):
                slope = jax.grad(lambda v: jnp.sum(v * slope))(self(x))  # sums back to x's shape
            self.store(node, slope)
        elif self.forward and self.is_symmetric(y, x) and jnp.shape(h) in ((), self(x).shape):
            self.store(node, self.jvp(y, x, h))
        else:
            nodes = [n for n in self.program.siblings[node] if n not in self]
            xs = list(dict.fromkeys(n.args[1] for n in nodes))
            function, at = self.function(y, xs)
            out, pull = jax.vjp(lambda *v: jnp.broadcast_arrays(function(*v), h)[0], *at)
            results = pull(jnp.broadcast_to(h, out.shape).astype(out.dtype))
            for sibling in nodes:
                self.store(sibling, results[xs.index(sibling.args[1])])

    def is_diagonal(self, y: Node, x: Node) -> bool:
        """Whether each element of y sees one element of x: pointwise, or a column into a net."""
        shape = self(x).shape
        return not any(
            n.op in MIXING
            or (n.op == "matmul" and (shape[1:] != (1,) or depends(n.args[1], x)))
            or (n.op == "grad" and self(n.args[1]).shape != shape)
            for n in y.upstream - {x}
            if depends(n, x)
        )

    @staticmethod
    def is_symmetric(y: Node, x: Node) -> bool:
        """Whether dy/dx is a Hessian, which allows forward-over-reverse."""
        return y.op == "grad" and y.args[1] is x and not depends(y.args[2], x)


def load(arrays: list[Any]) -> list[Any]:
    return [jnp.array(a).block_until_ready() for a in arrays]


def build(peer: str, program: Program, arrays: list[Any]) -> Callable[[], Any]:
    @jax.jit
    def run(*arrays: Any) -> list[Any]:
        trace = Trace(program, peer == "jax-forward", {})
        trace.update(zip(program.inputs.values(), arrays, strict=True))
        return [trace(node) for node in program.outputs.values()]

    return lambda: [out.block_until_ready() for out in run(*arrays)]
