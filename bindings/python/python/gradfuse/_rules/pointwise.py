"""The ufuncs of NumPy and SciPy that can be traced, by name.

Each is a function of program text, or a composition. Its operands have the dtype of NumPy's loop.
"""

import math
from typing import Any

import numpy as np

from .._errors import refusal
from .._tracer import Rule, Tracer
from .._values import apply, converted, is_float

COMPARISONS = ["equal", "not_equal", "less", "less_equal", "greater", "greater_equal"]

_NUMPY_AS_NAMED = """
    add subtract multiply divide negative absolute fabs sign reciprocal square sqrt cbrt hypot
    exp exp2 expm1 log log2 log10 log1p logaddexp maximum minimum copysign floor ceil trunc
    sin cos tan arcsin arccos arctan arctan2 sinh cosh tanh arcsinh arccosh arctanh degrees radians
    isnan isfinite matmul
"""
_SPECIAL_AS_NAMED = """
    erf erfc erfcx erfinv ndtr log_ndtr ndtri expit logit gammaln betaln xlogy xlog1py i0e i1e
    exp2 expm1 log1p cbrt
"""


def _logic(name: str) -> Rule:
    return lambda *operands: apply(name, *[converted(it, bool) for it in operands], dtype=bool)


def _on_masks(logic: Rule) -> Rule:
    def bitwise(*operands: Any) -> Any:
        if operands[0].dtype != bool:
            raise refusal("the bits of integers cannot be traced", "write it with `//` and `%`")
        return logic(*operands)

    return bitwise


def _power(x: Any, exponent: Any) -> Any:
    if not is_float(x.dtype) and (isinstance(exponent, Tracer) or np.any(exponent >> 6)):
        raise refusal(
            "a power of integers is traced only for exponents that are constants from 0 to 63",
            "make the base a float, as in `2.0 ** k`",
        )
    return apply("pow", x, exponent, dtype=x.dtype)


def _dividing(name: str, by_zero: Rule) -> Rule:
    """For a divisor of 0, the library goes by how its operands were made, not by their dtype."""

    def divide(x: Any, y: Any) -> Any:
        result = apply(name, x, y, dtype=x.dtype)
        if not isinstance(y, Tracer) and y.all():
            return result
        return np.where(y == 0, by_zero(x, y) if is_float(x.dtype) else 0, result)

    return divide


def _fmod(x: Any, y: Any) -> Any:
    if is_float(x.dtype):
        return apply("fmod", x, y, dtype=x.dtype)
    rest = x % y
    return np.where((rest != 0) & ((x < 0) != (y < 0)), rest - y, rest)


def _ignoring_nan(choose: Rule) -> Rule:
    return lambda x, y: np.where(np.isnan(y), x, np.where(np.isnan(x), y, choose(x, y)))


def _heaviside(x: Any, at_zero: Any) -> Any:
    return np.where(x == 0, at_zero, np.maximum(np.sign(x), 0))


def _vecdot(x: Any, y: Any) -> Any:
    return (x[..., None, :] @ y[..., None])[..., 0, 0]


NUMPY: dict[str, str | Rule] = {
    **{name: name for name in _NUMPY_AS_NAMED.split() + COMPARISONS},
    "rint": "round",
    "deg2rad": "radians",
    "rad2deg": "degrees",
    "positive": "copy",
    "conjugate": "copy",
    "float_power": "pow",
    "power": _power,
    "floor_divide": _dividing("floor_divide", np.divide),
    "remainder": _dividing("remainder", lambda x, y: np.nan),
    "fmod": _fmod,
    "fmax": _ignoring_nan(np.maximum),
    "fmin": _ignoring_nan(np.minimum),
    "heaviside": _heaviside,
    "isinf": lambda x: ~(np.isfinite(x) | np.isnan(x)),
    "signbit": lambda x: np.copysign(1, x) < 0,
    "logaddexp2": lambda x, y: np.logaddexp(x * math.log(2), y * math.log(2)) / math.log(2),
    "logical_and": _logic("logical_and"),
    "logical_not": _logic("logical_not"),
    "logical_or": _logic("logical_or"),
    "logical_xor": _logic("not_equal"),
    "bitwise_and": _on_masks(np.logical_and),
    "bitwise_or": _on_masks(np.logical_or),
    "bitwise_xor": _on_masks(np.not_equal),
    "invert": _on_masks(np.logical_not),
    "vecdot": _vecdot,
    "matvec": lambda matrix, vector: (matrix @ vector[..., None])[..., 0],
    "vecmat": lambda vector, matrix: (vector[..., None, :] @ matrix)[..., 0, :],
}


def _gamma_sign(x: Any) -> Any:
    """NaN at the poles below 0."""
    below_zero = np.where(x == np.floor(x), np.nan, 1 - 2 * (np.floor(x) % 2))
    return np.where(x >= 0, np.copysign(1, x), below_zero)


def _log_gamma(x: Any) -> Any:
    return apply("lgamma", x, dtype=x.dtype)


def _gamma(x: Any) -> Any:
    """The exponential loses a few digits, so it is taken in float64, and factorials are rounded."""
    x = converted(x, float)
    value = _gamma_sign(x) * np.exp(_log_gamma(x))
    is_factorial = (x == np.floor(x)) & (x > 0) & np.isfinite(value)
    return value + apply("stop_gradient", np.where(is_factorial, np.rint(value) - value, 0))


def _entropy(x: Any) -> Any:
    return np.where(x < 0, -np.inf, -apply("xlogy", x, x, dtype=x.dtype))


def _relative_entropy(x: Any, y: Any) -> Any:
    # The quotient of two close numbers would lose the digits of its logarithm.
    logarithm = np.where(abs(x - y) < y / 2, np.log1p((x - y) / y), np.log(x / y))
    elsewhere = np.where((x == 0) & (y >= 0), np.zeros_like(x), np.inf)
    return np.where(((x > 0) & (y > 0)) | np.isnan(x) | np.isnan(y), x * logarithm, elsewhere)


SPECIAL: dict[str, str | Rule] = {
    **{name: name for name in _SPECIAL_AS_NAMED.split()},
    "psi": "digamma",
    "log_expit": "log_sigmoid",
    "exp10": lambda x: 10.0**x,
    "erfcinv": lambda x: -apply("ndtri", x / 2, dtype=x.dtype) / math.sqrt(2),
    "gammasgn": _gamma_sign,
    "gamma": _gamma,
    "loggamma": lambda x: np.where(x < 0, np.nan, _log_gamma(x)),
    "entr": _entropy,
    "rel_entr": _relative_entropy,
}
