"""Parse .gf text into a graph of values."""

import ast
import itertools
import math
import operator
from typing import Any

Value = Any  # a Node, or a plain Python constant: a number, an axis, a shape, a slice

OPERATORS = {
    ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Div: "truediv", ast.Pow: "pow",
    ast.MatMult: "matmul", ast.USub: "neg", ast.Lt: "lt", ast.LtE: "le", ast.Gt: "gt",
    ast.GtE: "ge", ast.Eq: "eq", ast.NotEq: "ne", ast.BitAnd: "and_", ast.BitOr: "or_",
    ast.Invert: "invert",
}  # fmt: skip
LOGIC = {"and_", "or_", "invert"}
MASKS = LOGIC | {"lt", "le", "gt", "ge", "eq", "ne"}
REDUCTIONS = {"sum", "mean", "max", "min", "logsumexp"}
LAYOUT = {"getitem", "reshape", "transpose", "broadcast_like"}
# These turn keywords and defaults into positional arguments.
SIGNATURES: dict[str, Any] = {
    **dict.fromkeys(REDUCTIONS, lambda x, axis=None, keepdims=False: (x, axis, keepdims)),
    "softmax": lambda x, axis=-1: (x, axis),
    "clip": lambda x, lo, hi: (x, lo, hi),
    "reshape": lambda x, shape: (x, shape),
    "transpose": lambda x, axes=None: (x, axes),
    "take": lambda x, index, axis=0: (x, index, axis),
    "concat": lambda parts, axis=0: (axis, *parts),
    "grad": lambda y, x, head=None, order=1: (y, x, head, order),
    "jvp": lambda y, x, v, order=1: (y, x, v, order),
}


class Node:
    """One array. `grad` has args (y, x, head or None) and `jvp` has (y, x, v)."""

    _serials = itertools.count()

    def __init__(self, op: str, *args: Value) -> None:
        self.op, self.args, self.serial = op, args, next(self._serials)
        self.operands = [a for a in args if isinstance(a, Node)]
        self.upstream: set[Node] = {self}.union(*(a.upstream for a in self.operands))
        self.is_mask: bool = op in MASKS or (op in LAYOUT and getattr(args[0], "is_mask", False))


def depends(y: Value, x: Node) -> bool:
    return isinstance(y, Node) and x in y.upstream


def number(value: Value) -> Value:
    return Node("where", value, 1.0, 0.0) if getattr(value, "is_mask", False) else value


def call(op: str, args: tuple[Value, ...]) -> Value:
    """Apply `op`, unrolling `order=`, folding constants and turning masks into numbers."""
    if op in ("grad", "jvp"):
        y, x, seed = map(number, args[:3])
        for _ in range(args[3]):
            like = x if op == "grad" else y
            y = Node(op, y, x, seed) if depends(y, x) else Node("zeros_like", like)
            seed = seed if op == "jvp" else None
        return y
    if not any(isinstance(a, Node) for a in args):
        fold = getattr(operator, op, None) or getattr(math, op, None)
        return fold(*args) if fold else Node(op, *map(float, args))
    masks = len(args) if op in LOGIC else int(op == "where" or op in LAYOUT)
    return Node(op, *args[:masks], *map(number, args[masks:]))


class Program:
    """`inputs` and `outputs` by name, and the `nodes` that the outputs need, operands first."""

    def __init__(self, text: str) -> None:
        self.inputs: dict[str, Node] = {}
        self.outputs: dict[str, Node] = {}
        self._names: dict[str, Value] = {"pi": math.pi, "inf": math.inf, "nan": math.nan}
        for statement in ast.parse(text).body:
            match statement:
                case ast.Assign([ast.Name(name)], value):
                    self._names[name] = self._value(value)
                    self.outputs = {name: number(self._names[name])}
                case ast.Expr(value):
                    self.outputs = {"out": number(self._value(value))}
                case ast.Return(ast.expr() as value):
                    items = value.elts if isinstance(value, ast.Tuple) else [value]
                    self.outputs = {ast.unparse(e): number(self._value(e)) for e in items}
                    break
                case _:
                    raise SyntaxError(f"line {statement.lineno}: unsupported statement")
        live = set[Node]().union(*(n.upstream for n in self.outputs.values()))
        self.nodes = sorted(live, key=lambda n: n.serial)
        # Gradients of one y with one head share a backward pass, as a user would write them.
        grads = [n for n in self.nodes if n.op == "grad"]
        self.siblings = {n: [m for m in grads if m.args[::2] == n.args[::2]] for n in grads}

    def _value(self, tree: ast.expr | None) -> Value:
        match tree:
            case None:
                return None
            case ast.Constant(value):
                return value
            case ast.Name(name):
                if name not in self._names:
                    self._names[name] = self.inputs[name] = Node("input")
                return self._names[name]
            case ast.Tuple(items) | ast.List(items):
                return tuple(map(self._value, items))
            case ast.Slice(lower, upper, step):
                return slice(*map(self._value, (lower, upper, step)))
            case ast.Subscript(x, index):
                return call("getitem", (self._value(x), self._value(index)))
            case ast.UnaryOp(op, x) if type(op) in OPERATORS:
                return call(OPERATORS[type(op)], (self._value(x),))
            case ast.BinOp(a, op, b) | ast.Compare(a, [op], [b]) if type(op) in OPERATORS:
                return call(OPERATORS[type(op)], (self._value(a), self._value(b)))
            case ast.Call(ast.Name(name), args, keywords):
                bind = SIGNATURES.get(name, lambda *positional: positional)
                named = {str(k.arg): self._value(k.value) for k in keywords}
                return call(name, bind(*map(self._value, args), **named))
        raise SyntaxError(f"unsupported expression: {ast.unparse(tree)}")
