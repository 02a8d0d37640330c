"""Arithmetic, comparisons and elementary functions, with PyTorch's conventions at their kinks."""

import functools
import math
from typing import Any

import numpy as np
import torch

from ..._tracer import Tracer
from ..._values import apply, is_float
from ..values import operand, rounded
from .registry import Context, Rule, builtin, flat_where, pointwise, rule, scaled

_AS_NAMED = """
    acos acosh asin asinh atan atanh ceil cos cosh digamma erf erfc erfinv exp exp2 expm1 floor
    lgamma log log10 log1p log2 reciprocal relu rsqrt sigmoid silu sin sinc sinh sqrt tan tanh trunc
"""
_UNARY = {
    **{name: name for name in _AS_NAMED.split()},
    **{f"special_{name}": name for name in ("erfcx", "i0e", "i1e", "log_ndtr", "ndtri")},
    "neg": "negative",
    "deg2rad": "radians",
    "rad2deg": "degrees",
}
_BINARY: dict[str, Rule] = {
    "mul": np.multiply,
    "hypot": np.hypot,
    "maximum": np.maximum,
    "minimum": np.minimum,
    "logaddexp": np.logaddexp,
    "logaddexp2": np.logaddexp2,
    "copysign": np.copysign,
    "bitwise_and": np.bitwise_and,
    "bitwise_or": np.bitwise_or,
    "bitwise_xor": np.bitwise_xor,
    "xlogy": functools.partial(builtin, "xlogy"),
    "special_xlog1py": functools.partial(builtin, "xlog1py"),
    "ldexp": lambda x, y: x * np.exp2(y),
}
_MASKS: dict[str, Rule] = {
    "isnan": np.isnan,
    "isinf": np.isinf,
    "signbit": np.signbit,
    "isposinf": lambda x: x == math.inf,
    "isneginf": lambda x: x == -math.inf,
    "bitwise_not": np.invert,
    "logical_not": np.logical_not,
    "logical_and": np.logical_and,
    "logical_or": np.logical_or,
    "logical_xor": np.logical_xor,
}
_COMPARISONS = {
    "eq": np.equal, "ne": np.not_equal, "lt": np.less, "le": np.less_equal,
    "gt": np.greater, "ge": np.greater_equal,
}  # fmt: skip


def _compare(compare: Rule, context: Context, x: Any, y: Any) -> Any:
    common = torch.result_type(*context.args)
    return compare(*[operand(rounded(it, common), common) for it in (x, y)])


def _without_context(function: Rule, _: Context, *operands: Any) -> Any:
    return function(*operands)


for _name, _ours in _UNARY.items():
    pointwise(_name)(functools.partial(builtin, _ours))
for _name, _function in _BINARY.items():
    pointwise(_name, operands=2)(_function)
for _name, _function in _MASKS.items():
    rule(_name)(functools.partial(_without_context, _function))
for _name, _function in _COMPARISONS.items():
    rule(_name)(functools.partial(_compare, _function))

rule("where")(lambda context, mask, x, y: np.where(mask, *map(context.promoted, (x, y))))
rule("masked_fill")(lambda context, x, mask, value: np.where(mask, context.promoted(value), x))
pointwise("add", operands=2)(lambda x, y, alpha=1: x + scaled(y, alpha))
pointwise("sub", operands=2)(lambda x, y, alpha=1: x - scaled(y, alpha))
pointwise("rsub", operands=2)(lambda x, y, alpha=1: y - scaled(x, alpha))
pointwise("round")(lambda x, decimals=0: np.round(x, decimals))
pointwise("frac")(lambda x: x - np.trunc(x))
pointwise("prims::fma", operands=3)(lambda a, b, x: a * b + x)
pointwise("addcmul", operands=3)(lambda x, a, b, value=1: x + scaled(a, value) * b)
pointwise("addcdiv", operands=3)(lambda x, a, b, value=1: x + scaled(a, value) / b)


@rule("clone", "_to_copy", "_unsafe_view", "prims::convert_element_type")
def same(_: Context, x: Any, *__: Any, **___: Any) -> Any:
    """Like any result, it is then given the dtype and the shape of PyTorch's."""
    return x


@rule("copy", "fill", "zero")
def fill(context: Context, x: Any, source: Any = 0, non_blocking: bool = False) -> Any:
    return np.broadcast_to(context.promoted(source), x.shape)


@rule("polygamma")
def polygamma(context: Context, n: int, x: Any) -> Any:
    return apply("polygamma", n, context.promoted(x), dtype=context.dtype)


@pointwise("sign", "sgn")
def sign(x: Any) -> Any:
    """That of NaN is 0."""
    return x if x.dtype == bool else np.where(np.isnan(x), 0, np.sign(x))


@pointwise("lerp", operands=3)
def lerp(start: Any, end: Any, weight: Any) -> Any:
    span = end - start
    return np.where(abs(weight) < 0.5, start + weight * span, end - span * (1 - weight))


@pointwise("pow", operands=2)
def power(x: Any, exponent: Any) -> Any:
    result = np.power(x, exponent)
    if isinstance(exponent, Tracer):
        return flat_where((x == 0) & (exponent == 0), result)
    return result


@pointwise("abs")
def absolute(x: Any) -> Any:
    """The engine would smooth the kink of a square of this, but not of a sum."""
    return abs(x) + 0 if is_float(x.dtype) else abs(x)


pointwise("atan2", operands=2)(lambda y, x: flat_where((x == 0) & (y == 0), np.arctan2(y, x)))


def _divisor(context: Context, y: Any) -> Any:
    y = context.promoted(y)
    if not is_float(y.dtype):
        context.require(y != 0, "an integer is divided by 0")
    return y


rule("remainder")(lambda context, x, y: np.remainder(context.promoted(x), _divisor(context, y)))
rule("fmod")(lambda context, x, y: np.fmod(context.promoted(x), _divisor(context, y)))
rule("floor_divide")(lambda context, x, y: divide(context, x, y, "floor"))


@rule("div")
def divide(context: Context, x: Any, y: Any, rounding_mode: str | None = None) -> Any:
    x, y = context.promoted(x), _divisor(context, y)
    if rounding_mode is None:
        return x / y
    if rounding_mode == "floor":
        return apply("stop_gradient", x // y)
    return np.trunc(x / y) if is_float(x.dtype) else (x - np.fmod(x, y)) // y


@pointwise("logit")
def logit(x: Any, eps: float | None = None) -> Any:
    if eps is not None:
        x = np.where(x < eps, eps, np.where(x > 1 - eps, 1 - eps, x))
    return builtin("logit", x)


@pointwise("special_entr")
def entropy(x: Any) -> Any:
    return np.where(x < 0, -math.inf, -builtin("xlogy", x, x))
