"""Reductions, and operations along an axis."""

import functools
import math
from typing import Any

import numpy as np

from ..._values import apply, converted
from .registry import Context, Rule, as_traced, builtin, rule, with_axis

# A result takes the shape of PyTorch's own, so no rule needs `keepdim`.


def _axes(dim: Any) -> Any:
    """An empty list means all of them."""
    return (tuple(dim) or None) if isinstance(dim, list) else dim


def _fold(name: str, context: Context, x: Any, dim: Any = None, *_: Any, dtype: Any = None) -> Any:
    return builtin(name, with_axis(context.promoted(x)), axis=_axes(dim))


for _name in (
    "sum",
    "mean",
    "prod",
    "amax",
    "amin",
    "logsumexp",
    "cumsum",
    "cumprod",
    "logcumsumexp",
):
    rule(_name)(functools.partial(_fold, _name))
rule("_softmax")(functools.partial(_fold, "softmax"))
rule("_log_softmax")(functools.partial(_fold, "log_softmax"))


def _truth(name: str, _: Context, x: Any, dim: Any = None, keepdim: bool = False) -> Any:
    mask = converted(with_axis(x), bool)
    return mask if dim == [] else builtin(name, mask, axis=_axes(dim))


def _position(find: Rule, _: Context, x: Any, dim: Any = None, keepdim: bool = False) -> Any:
    return find(with_axis(x), dim)


def _extreme(name: str, context: Context, x: Any, dim: Any = None, keepdim: bool = False) -> Any:
    """Along an axis, the gradient goes to one position alone."""
    if dim is None:
        return _fold(name, context, x)
    lines = np.moveaxis(with_axis(x), dim, -1)
    positions = apply(f"arg{name}", lines, axis=-1, keepdims=True, dtype=np.int64)
    counted = apply("arange", lines.shape[-1], dtype=np.int64)
    return np.where(counted == positions, lines, 0).sum(-1), positions


for _name, _find in ("max", np.argmax), ("min", np.argmin):
    rule(_name)(functools.partial(_extreme, _name))
    rule(f"arg{_name}")(functools.partial(_position, _find))
for _name in "any", "all":
    rule(_name, f"_is_{_name}_true")(functools.partial(_truth, _name))


@rule("aminmax")
def aminmax(context: Context, x: Any, dim: Any = None, keepdim: bool = False) -> Any:
    return _fold("amin", context, x, dim), _fold("amax", context, x, dim)


@rule("nansum")
def nansum(context: Context, x: Any, *args: Any, **kwargs: Any) -> Any:
    return _fold("sum", context, np.where(np.isnan(x), 0, x), *args, **kwargs)


def _spread(
    name: str, _: Context, x: Any, dim: Any = None, correction: Any = None, keepdim: bool = False
) -> Any:
    ddof = 1 if correction is None else correction
    return builtin(name, with_axis(x), axis=_axes(dim), ddof=ddof)


def _with_mean(name: str, context: Context, x: Any, dim: Any = None, **others: Any) -> Any:
    return _spread(name, context, x, dim, **others), _fold("mean", context, x, dim)


for _name in "var", "std":
    rule(_name)(functools.partial(_spread, _name))
    rule(f"{_name}_mean")(functools.partial(_with_mean, _name))


@rule("linalg_vector_norm", "norm")
def norm(
    context: Context, x: Any, ord: Any = 2, dim: Any = None, *_: Any, dtype: Any = None
) -> Any:
    x, axes = with_axis(context.promoted(x)), _axes(dim)
    ord = 2 if ord is None else ord
    if not x.size:
        return np.zeros(context.results[0].shape, x.dtype)
    if ord == 0:
        return (x != 0).sum(axes)
    if ord == 1:
        return abs(x).sum(axes)
    if math.isinf(ord):
        return builtin("max" if ord > 0 else "min", abs(x), axis=axes)
    # Where an element or the whole is 0, so is the slope.
    powers = x * x if ord == 2 else np.where(x == 0, 0 if ord > 0 else math.inf, abs(x) ** ord)
    total = powers.sum(axes)
    return np.where(total == 0, 0, np.sqrt(total) if ord == 2 else total ** (1 / ord))


rule("dist")(lambda context, x, y, p=2: norm(context, x - y, p))


@rule("_cdist_forward")
def distances(context: Context, x: Any, y: Any, p: float, compute_mode: Any = None) -> Any:
    return norm(context, x[..., None, :] - y[..., None, :, :], p, -1)


@rule("sort")
def sort(
    _: Context, x: Any, dim: int = -1, descending: bool = False, stable: bool | None = None
) -> Any:
    x = with_axis(x)
    if descending:
        # Equals keep their order this way too.
        order = x.shape[dim] - 1 - np.flip(np.argsort(np.flip(x, dim), dim), dim)
    else:
        order = np.argsort(x, dim)
    return np.take_along_axis(as_traced(x), order, dim), order
