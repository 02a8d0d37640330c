"""Choosing, rounding, differences, interpolation and the like."""

from typing import Any

import numpy as np

from .._errors import refusal
from .._tracer import Tracer
from .._values import apply, as_array, converted, is_float, promoted, sample, too_wide
from .indexing import take
from .registry import dtype_of, rule


def _in_common(*operands: Any) -> list[Any]:
    """As for a ufunc, a Python number takes the dtype of the arrays."""
    dtype = np.result_type(*map(sample, operands))
    return [converted(it, dtype) for it in operands]


@rule("where")
def where(condition: Any, *choices: Any) -> Any:
    if not choices:
        return np.nonzero(condition)
    x, y = _in_common(*choices)
    return apply("where", as_array(condition), x, y, dtype=x.dtype)


@rule("select")
def select(condlist: Any, choicelist: Any, default: Any = 0) -> Any:
    result, *choices = _in_common(default, *choicelist)
    for condition, choice in reversed(list(zip(condlist, choices, strict=True))):
        result = where(condition, choice, result)
    return result


@rule("clip")
def clip(a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Any:
    low = min if a_min is None else a_min
    high = max if a_max is None else a_max
    bounds = [it for it in (low, high) if it is not None]
    if not bounds:
        return np.copy(a)
    dtype = np.result_type(as_array(a).dtype, *map(sample, bounds))
    if not is_float(dtype):
        return converted(_clipped_integers(a, low, high), dtype)
    operands = [None if it is None else converted(it, dtype) for it in (a, low, high)]
    return apply("clip", *operands, dtype=dtype)


def _clipped_integers(a: Any, low: Any, high: Any) -> Any:
    """In int64, since a Python int may lie outside the range of the array's dtype."""
    a = converted(a, np.int64)
    for bound, choose in (low, np.maximum), (high, np.minimum):
        if bound is not None:
            a = choose(a, converted(bound, np.int64))
    return a


@rule("round", "around")
def round(a: Tracer, decimals: int = 0) -> Any:
    if a.dtype.kind in "iu" and decimals >= 0:
        return np.copy(a)
    scale = 10.0 ** abs(int(decimals))
    rounded = np.rint(a * scale) / scale if decimals >= 0 else np.rint(a / scale) * scale
    return converted(rounded, dtype_of(np.round, a.dtype))


@rule("nan_to_num")
def nan_to_num(x: Tracer, *, nan: Any = 0.0, posinf: Any = None, neginf: Any = None) -> Any:
    if not is_float(x.dtype):
        return np.copy(x)
    largest = np.finfo(x.dtype).max
    stand_ins = nan, largest if posinf is None else posinf, -largest if neginf is None else neginf
    cases = np.isnan(x), x == np.inf, x == -np.inf
    return select(cases, [converted(it, x.dtype) for it in stand_ins], x)


@rule("isclose")
def isclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8) -> Any:
    a, b, _ = _in_common(a, b, 1.0)
    return ((abs(a - b) <= atol + rtol * abs(b)) & np.isfinite(b)) | (a == b)


rule("allclose")(lambda a, b, rtol=1e-5, atol=1e-8: np.all(isclose(a, b, rtol, atol)))


@rule("sinc")
def sinc(x: Tracer) -> Any:
    dtype = dtype_of(np.sinc, x.dtype)
    return apply("sinc", converted(x, dtype), dtype=dtype)


@rule("diff")
def diff(a: Any, n: int = 1, axis: int = -1, prepend: Any = None, append: Any = None) -> Any:
    if n == 0:
        return a
    if n < 0:
        raise refusal(f"the order of `diff` cannot be negative: {n}")
    a = as_array(a)
    edge = tuple(1 if at == range(a.ndim)[axis] else it for at, it in enumerate(a.shape))
    parts = [as_array(it) for it in (prepend, a, append) if it is not None]
    a = np.concatenate([it if it.ndim else np.broadcast_to(it, edge) for it in parts], axis)
    if a.dtype == np.uint64:
        raise too_wide()
    if a.dtype == bool:
        # Each difference is a mask again before the next is taken.
        return diff(apply("diff", a, axis=axis, dtype=bool), n - 1, axis)
    return apply("diff", a, n=n, axis=axis, dtype=a.dtype)


@rule("gradient")
def gradient(f: Tracer, *varargs: Any, axis: Any = None) -> Any:
    axes = range(f.ndim) if axis is None else np.atleast_1d(axis).tolist()
    if any(np.ndim(it) for it in varargs):
        raise refusal("`np.gradient` is traced only for an even spacing, given as a number")
    spacings = varargs if len(varargs) > 1 else (varargs or (1.0,)) * len(axes)
    f = converted(f, dtype_of(np.mean, f.dtype))
    slopes = tuple(_slope(f, *pair) for pair in zip(axes, spacings, strict=True))
    return slopes[0] if len(slopes) == 1 else slopes


def _slope(f: Any, axis: int, spacing: Any) -> Any:
    """Central differences, and one-sided ones at the ends."""
    f = np.moveaxis(f, axis, 0)
    rises = np.concatenate([(f[1] - f[0])[None], (f[2:] - f[:-2]) / 2, (f[-1] - f[-2])[None]])
    return converted(np.moveaxis(rises, 0, axis) / spacing, f.dtype)


@rule("trapezoid", "trapz")
def trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: int = -1) -> Any:
    y = as_array(y)
    after = (slice(None),) * (y.ndim - 1 - range(y.ndim)[axis])
    if x is not None:
        x = as_array(x)
        dx = np.diff(x).reshape(-1, *[1] * len(after)) if x.ndim == 1 else np.diff(x, axis=axis)
    return np.sum(dx * (y[..., 1:, *after] + y[..., :-1, *after]) / 2.0, axis)


@rule("interp")
def interp(x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None) -> Any:
    x, xp, fp = (converted(it, float) for it in (x, xp, fp))
    if len(xp) < 2 or xp.shape != fp.shape:
        raise refusal("`np.interp` is traced for two or more points, each with one value")
    after = np.clip(np.searchsorted(xp, x, "right"), 1, len(xp) - 1)
    x0, x1 = take(xp, after - 1), take(xp, after)
    y0, y1 = take(fp, after - 1), take(fp, after)
    slope = (y1 - y0) / (x1 - x0)
    line = np.where(x == x1, slope * (x - x1) + y1, slope * (x - x0) + y0)
    # Beside an infinity or a NaN, a point keeps its own value, and a level stretch its height.
    rescued = select([x == x0, x == x1, (y0 == y1) & (x == x)], [y0, y1, y0], slope * (x - x1) + y1)
    between = np.where(np.isnan(line), rescued, line)
    ends = fp[0] if left is None else left, fp[-1] if right is None else right
    return select([x < xp[0], x > xp[-1]], ends, between)


@rule("polyval")
def polyval(p: Any, x: Any) -> Any:
    x = as_array(x)
    total = np.zeros_like(x)
    for coefficient in as_array(p):
        total = total * x + coefficient
    return total


@rule("convolve")
def convolve(a: Any, v: Any, mode: str = "full") -> Any:
    short, long = sorted(map(np.atleast_1d, promoted(a, v)), key=len)
    reach = len(short) - 1
    terms = [np.pad(weight * long, (at, reach - at)) for at, weight in enumerate(short)]
    full = sum(terms[1:], terms[0])
    kept = {
        "full": slice(None),
        "same": slice(reach // 2, reach // 2 + len(long)),
        "valid": slice(reach, len(long)),
    }
    if mode not in kept:
        raise refusal(f"the mode must be one of {list(kept)}, not {mode!r}")
    return full[kept[mode]]


@rule("vander")
def vander(x: Tracer, N: int | None = None, increasing: bool = False) -> Any:
    x = converted(x, np.promote_types(x.dtype, int))
    powers = [x**power for power in range(len(x) if N is None else N)]
    return np.stack(powers if increasing else powers[::-1], 1)
