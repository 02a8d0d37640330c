"""Calls of ufuncs, of their methods, and of Python's operators."""

import sys
from typing import Any

import numpy as np

from .._errors import refusal
from .._tracer import PROTOCOLS, Rule, Tracer, holds_unknown
from .._values import (
    apply,
    as_array,
    converted,
    example,
    is_float,
    is_number,
    sample,
    too_wide,
    traced,
    value_of,
)
from . import indexing, pointwise, reductions
from .dispatch import by_numpy, unknown

_REDUCTIONS: dict[tuple[np.ufunc, str], Rule] = {
    (np.add, "reduce"): reductions.total,
    (np.multiply, "reduce"): reductions.product,
    (np.maximum, "reduce"): np.max,
    (np.minimum, "reduce"): np.min,
    (np.logical_and, "reduce"): np.all,
    (np.logical_or, "reduce"): np.any,
    (np.logaddexp, "reduce"): lambda x, **rest: _of_floats("logsumexp", x, **rest),
    (np.add, "accumulate"): np.cumsum,
    (np.multiply, "accumulate"): np.cumprod,
    (np.logaddexp, "accumulate"): lambda x, **rest: _of_floats("logcumsumexp", x, **rest),
}

# These cannot give a number that is larger than their operands.
_SAFE_IN_UINT64 = np.maximum, np.minimum, np.floor_divide, np.remainder


def _of_floats(name: str, x: Any, dtype: Any = None, **parameters: Any) -> Any:
    dtype = np.exp.resolve_dtypes((x.dtype, None))[-1] if dtype is None else dtype
    return apply(name, converted(x, dtype), dtype=dtype, **parameters)


def _any_method(ufunc: np.ufunc, method: str, *args: Any, **kwargs: Any) -> Any:
    if not holds_unknown([*args, *kwargs.values()]):
        return by_numpy(getattr(ufunc, method), *args, **kwargs)
    if method == "__call__":
        return _call(ufunc, *args, **kwargs)
    if method == "outer":
        return _outer(ufunc, *args, **kwargs)
    if (ufunc, method) == (np.add, "at"):
        return indexing.add_at(indexing.writable(args[0]), *args[1:])
    if (ufunc, method) == (np.subtract, "at"):
        return indexing.add_at(indexing.writable(args[0]), args[1], -as_array(args[2]))
    if (ufunc, method) not in _REDUCTIONS:
        raise unknown(f"{ufunc.__name__}.{method}")
    return _REDUCTIONS[ufunc, method](*args, **{"axis": 0, **kwargs})


def _outer(ufunc: np.ufunc, a: Any, b: Any, **kwargs: Any) -> Any:
    common = np.maximum.outer(example(a), example(b)).dtype
    a, b = (converted(it, common) if is_number(it) else as_array(it) for it in (a, b))
    return _call(ufunc, np.reshape(a, a.shape + (1,) * b.ndim), b, **kwargs)


def _call(
    ufunc: np.ufunc,
    *operands: Any,
    dtype: Any = None,
    out: Any = None,
    where: Any = True,
    **others: Any,
) -> Any:
    rule = _rule(ufunc)
    [out] = out or [None]
    if others or (out is None and where is not True):
        raise refusal(f"`{ufunc.__name__}` is traced with `dtype`, `out`, and `where` beside `out`")
    dtypes = _loop(ufunc, operands, dtype, None if out is None else indexing.writable(out).dtype)
    operands = tuple(map(converted, operands, dtypes))
    if isinstance(rule, str):
        result: Any = apply(rule, *operands, dtype=dtypes[-1])
    else:
        result = converted(rule(*operands), dtypes[-1])
    return result if out is None else _written(ufunc, result, out, where)


def _written(ufunc: np.ufunc, result: Any, out: Any, where: Any) -> Any:
    if ufunc.signature and result.shape != out.shape:
        raise refusal(f"a result of shape {result.shape} cannot be written to one of {out.shape}")
    result = converted(result, out.dtype)
    result = np.broadcast_to(result, out.shape) if result.shape != out.shape else result
    out.cell.write(value_of(result if where is True else np.where(where, result, out)))
    return out


def _rule(ufunc: np.ufunc) -> str | Rule:
    name = ufunc.__name__
    for module, rules in ("numpy", pointwise.NUMPY), ("scipy.special", pointwise.SPECIAL):
        if name in rules and getattr(sys.modules.get(module), name, None) is ufunc:
            return rules[name]
    raise unknown(name)


def _loop(ufunc: np.ufunc, operands: tuple[Any, ...], dtype: Any, out: Any) -> tuple[Any, ...]:
    """The dtypes that NumPy converts the operands to, and then that of its result."""
    if ufunc.__name__ in pointwise.COMPARISONS:
        own = [as_array(x).dtype for x in operands]
        # Integers of any two dtypes compare exactly.
        if not any(map(is_float, own)):
            return *own, np.dtype(bool)
    given = [_promoted_as(sample(x)) for x in operands]
    signature = (*[None] * len(operands), None if dtype is None else np.dtype(dtype))
    dtypes = ufunc.resolve_dtypes((*given, out), signature=signature)
    if dtypes[-1] == np.uint64 and ufunc not in _SAFE_IN_UINT64:
        raise too_wide()
    return dtypes


def _promoted_as(example: Any) -> Any:
    if type(example) in (int, float):
        return type(example)
    return np.dtype(bool) if type(example) is bool else example


def _is_python_s_own(ufunc: np.ufunc, operands: tuple[Any, ...]) -> bool:
    """Whether Python would not take it for arithmetic, as with `x == None` and `[0.0] * n`."""
    if any(x is None or isinstance(x, str) for x in operands):
        return True
    has_list = any(isinstance(x, list | tuple) for x in operands)
    scalars = [x for x in operands if isinstance(x, Tracer) and not x.ndim]
    return has_list and any(x.is_number or ufunc is np.multiply for x in scalars)


def _short_cut(base: Any, exponent: Any) -> np.ufunc | None:
    """What NumPy's `**` calls in place of `power`. It shows for booleans, and at -inf."""
    if not np.ndim(base):
        return None
    if type(exponent) is int and exponent == 2:
        return np.square
    is_root = type(exponent) is float and exponent == 0.5 and base.dtype.kind == "f"
    return np.sqrt if is_root else None


def _operator(ufunc: np.ufunc, python: Rule, *operands: Any) -> Any:
    """Arithmetic on Python numbers alone gives a Python number, by Python's rules."""
    if not holds_unknown(operands):
        return by_numpy(python, *operands)
    if _is_python_s_own(ufunc, operands):
        return NotImplemented
    if ufunc is np.power and (short_cut := _short_cut(*operands)):
        return _call(short_cut, operands[0])
    if not all(map(is_number, operands)):
        return _call(ufunc, *operands)
    kind = type(python(*map(sample, operands)))
    if kind is not bool:
        operands = tuple(converted(x, kind) for x in operands)
    return traced(value_of(_call(ufunc, *operands)), is_number=True)


PROTOCOLS["ufunc"] = _any_method
PROTOCOLS["operator"] = _operator
