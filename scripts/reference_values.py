"""Prints true values of the vector maths' functions, from mpmath, at seeded arguments.

`python scripts/reference_values.py 16 > jit/tests/math_oracle/values.txt` makes the tests' table;
the number is how many arguments each function gets in each type.

A line holds the type, the function, two arguments, the value rounded to f64, what that rounding
lost, and the function's slack. The last two are fractions of the value.
"""

import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import mpmath as mp  # type: ignore[import-untyped]
import numpy as np

mp.mp.prec = 128
Real = Any  # mpmath has no type annotations
RNG = np.random.default_rng(0)
POLYGAMMA_ORDERS = [0, 1, 2, 3, 4, 5, 8, 16, 33, 130, 170]
SPECIAL_KINDS = {"weighted", "beta", "scaled", "left_tail", "probability", "half_turns", "bessel"}


def sigmoid(x: Real) -> Real:
    return 1 / (1 + mp.exp(-x))


def softplus(x: Real) -> Real:
    return max(x, 0) + mp.log1p(mp.exp(-abs(x)))


def gelu(x: Real) -> Real:
    return x * mp.ncdf(x)


def polygamma(n: int, x: Real) -> Real:
    if x > 0:
        return mp.psi(n, x)
    steps = mp.fsum((x + k) ** -(n + 1) for k in range(64))
    return mp.psi(n, x + 64) - (-1) ** n * mp.fac(n) * steps


def erfcx(x: Real) -> Real:
    if x < 1e100:
        return mp.erfc(x) * mp.exp(mp.fmul(x, x, exact=True))
    # mpmath's erfc overflows here, where the asymptotic series needs only a few terms.
    return mp.hyp2f0(0.5, 1, -1 / x**2) / (x * mp.sqrt(mp.pi))


def erfcinv(q: Real) -> Real:
    """By Newton's method on the logarithm, for q up to 1."""
    y, step = mp.sqrt(-mp.log(q)), 1
    while y and abs(step) > y * mp.sqrt(mp.eps):
        scaled = erfcx(y)
        step = (mp.log(scaled / q) - y * y) * scaled * mp.sqrt(mp.pi) / 2
        y += step
    return y


def erfinv(x: Real) -> Real:
    return mp.erfinv(x) if abs(x) < 0.5 else mp.sign(x) * erfcinv(1 - abs(x))


def ndtri(p: Real) -> Real:
    return mp.sqrt(2) * (-erfcinv(2 * p) if p < 0.25 else erfinv(2 * p - 1))


def i0e(x: Real) -> Real:
    return mp.hyp1f1(0.5, 1, -2 * abs(x))


def i1e(x: Real) -> Real:
    return x / 2 * mp.hyp1f1(1.5, 3, -2 * abs(x))


# Each function, with the kind of range that its arguments come from.
FUNCTIONS: dict[str, tuple[Callable[..., Real], str]] = {
    "Rsqrt": (lambda x: 1 / mp.sqrt(x), "positive"),
    "Cbrt": (lambda x: mp.sign(x) * mp.cbrt(abs(x)), "real"),
    "Rcbrt": (lambda x: mp.sign(x) / mp.cbrt(abs(x)), "real"),
    "Exp": (mp.exp, "exponent"),
    "Exp2": (lambda x: 2**x, "exponent"),
    "Expm1": (mp.expm1, "exponent"),
    "Log": (mp.log, "positive"),
    "Log2": (lambda x: mp.log(x, 2), "positive"),
    "Log10": (mp.log10, "positive"),
    "Log1p": (mp.log1p, "above_minus_one"),
    "Sin": (mp.sin, "angle"),
    "Cos": (mp.cos, "angle"),
    "Tan": (mp.tan, "angle"),
    "Arcsin": (mp.asin, "unit"),
    "Arccos": (mp.acos, "unit"),
    "Arctan": (mp.atan, "real"),
    "Sinh": (mp.sinh, "exponent"),
    "Cosh": (mp.cosh, "exponent"),
    "Tanh": (mp.tanh, "exponent"),
    "Arcsinh": (mp.asinh, "real"),
    "Arccosh": (mp.acosh, "above_one"),
    "Arctanh": (mp.atanh, "unit"),
    "Erf": (mp.erf, "bell"),
    "Erfc": (mp.erfc, "bell"),
    "Gaussian": (lambda x: mp.exp(-x * x), "bell"),
    "Gelu": (gelu, "bell"),
    "Sigmoid": (sigmoid, "exponent"),
    "LogSigmoid": (lambda x: -softplus(-x), "exponent"),
    "Softplus": (softplus, "exponent"),
    "Silu": (lambda x: x * sigmoid(x), "exponent"),
    "Sech2": (lambda x: mp.sech(x) ** 2, "exponent"),
    "SigmoidSlope": (lambda x: sigmoid(x) * sigmoid(-x), "exponent"),
    "HalfTanh": (lambda x: mp.tanh(x / 2), "exponent"),
    "Lgamma": (lambda x: mp.loggamma(x).real, "gamma"),
    **{f"Polygamma({n})": (partial(polygamma, n), "gamma") for n in POLYGAMMA_ORDERS},
    "Pow": (mp.power, "power"),
    "Hypot": (mp.hypot, "pair"),
    "Arctan2": (mp.atan2, "pair"),
    "Logaddexp": (lambda a, b: max(a, b) + softplus(-abs(a - b)), "exponents"),
    "Erfinv": (erfinv, "unit"),
    "Erfcx(0)": (erfcx, "scaled"),
    "Ndtr": (mp.ncdf, "bell"),
    "Ndtri": (ndtri, "probability"),
    "Sinc(0)": (mp.sincpi, "half_turns"),
    "I0e(0)": (i0e, "bessel"),
    "I1e(0)": (i1e, "bessel"),
}

# Where a function is allowed what rounding its arguments could do: |x f'|, summed over them.
SLACK: dict[str, Callable[..., Real]] = {
    "Gelu": lambda x: abs(gelu(x) + x * x * mp.npdf(x)),
    "Lgamma": lambda x: abs(x * polygamma(0, x)),
    **{
        f"Polygamma({n})": partial(lambda n, x: abs(x * polygamma(n + 1, x)), n)
        for n in POLYGAMMA_ORDERS
    },
    "Logaddexp": lambda a, b: abs(a) * sigmoid(a - b) + abs(b) * sigmoid(b - a),
}


def draw_special(kind: str, info: np.finfo, turn: int) -> list[float]:
    """As `draw`, for the kinds in `SPECIAL_KINDS`."""
    uniform = RNG.uniform
    sign, top = RNG.choice([-1.0, 1.0]), float(np.log(info.max))
    huge, tiny = 2 ** uniform(0, info.maxexp - 1e-6), 2 ** uniform(info.minexp - info.nmant, -1)
    small, large = 2 ** uniform(-info.nmant + 1, -1), 2 ** uniform(0, 32)
    if kind == "weighted":
        return [uniform(-9, 9), [huge, small, 1 + sign * small, uniform(0, 4)][turn % 4]]
    if kind == "beta":
        sizes = [uniform(0, 3), uniform(0, 20), large, small, huge**0.25]
        return [sizes[turn % 5] * uniform(0.5, 1), sizes[turn // 3 % 5]]
    parts = {
        "scaled": [
            uniform(-2, 2),
            uniform(0, 12),
            -uniform(0, top**0.5),
            sign * small,
            large,
            huge,
        ],
        "left_tail": [uniform(-4, 2), uniform(-12, 6), uniform(0, 2 * top) ** 0.5, -large, -huge],
        "probability": [uniform(0, 1), small, 1 - small, (1 + sign * small) / 2, tiny],
        "half_turns": [uniform(-2, 2), uniform(-15, 15), sign * small, 3 + small, large, small**4],
        "bessel": [uniform(-3, 3), uniform(-20, 20), uniform(0, 80), sign * small, large, huge],
    }[kind]
    return [parts[turn % len(parts)]]


def draw(kind: str, info: np.finfo, turn: int) -> list[float]:
    """One call's arguments. Successive turns visit the parts of the range."""
    if kind in SPECIAL_KINDS:
        return draw_special(kind, info, turn)
    uniform = RNG.uniform
    sign, top = RNG.choice([-1.0, 1.0]), float(np.log(info.max))
    anywhere = 2 ** uniform(info.minexp - info.nmant, info.maxexp - 1e-6)
    small, wide = 2 ** uniform(-info.nmant + 1, 0), top + info.nmant
    if kind == "power":
        base = [anywhere, uniform(0.5, 2), 1 + sign * small / 2, uniform(0, 10)][turn % 4]
        return [base, uniform(-wide, top) / np.log(base) if turn % 4 < 3 else uniform(-8, 8)]
    if kind == "pair":
        return [sign * anywhere, anywhere * uniform(-1, 1)][:: RNG.choice([-1, 1])]
    if kind == "exponents":
        return draw("exponent", info, turn) + draw("exponent", info, turn)
    turns = round(2 ** uniform(0, info.nmant))
    parts = {
        "real": [sign * anywhere, uniform(-2, 2), uniform(-20, 20), sign * small],
        "positive": [anywhere, uniform(0, 4), 1 + sign * small, uniform(0.7, 0.8)],
        "above_minus_one": [anywhere, uniform(-1, 3), sign * small, small - 1],
        "above_one": [1 + anywhere, uniform(1, 4), 1 + small],
        "unit": [uniform(-1, 1), sign * small, sign * (1 - small), uniform(0.45, 0.6)],
        "exponent": [uniform(-2, 2), uniform(-20, 20), uniform(-wide, wide), sign * small],
        "bell": [uniform(-1, 1), uniform(-6, 6), sign * uniform(0, 2 * wide) ** 0.5, sign * small],
        "angle": [uniform(-7, 7), sign / small, float(turns * mp.pi / 2), sign * anywhere],
        "gamma": [anywhere, uniform(0, 5), 2 ** uniform(-6, 12), uniform(0, 80), uniform(-30, 0)],
    }[kind]
    return [parts[turn % len(parts)]]


def line(name: str, info: np.finfo, turn: int) -> str:
    function, kind = FUNCTIONS[name]
    # Adding 0 clears a -0, which mpmath lacks.
    arguments = [float(info.dtype.type(x)) + 0.0 for x in draw(kind, info, turn)]
    if kind == "gamma" and arguments[0] <= 0 and arguments[0].is_integer():
        arguments[0] -= 0.5  # a pole has no value to be near
    exact = [mp.mpf(x) for x in arguments]
    value = function(*exact)
    size = max(abs(value), float(info.tiny))
    slack = SLACK[name](*exact) / size if name in SLACK else 0
    rest = (value - float(value)) / size if size <= float(info.max) else 0
    a, b = [*arguments, 0][:2]
    return f"F{info.bits} {name} {a} {b} {float(value)} {float(rest):.3g} {float(slack):.3g}"


if __name__ == "__main__":
    for function_name in FUNCTIONS:
        for dtype in (np.float32, np.float64):
            for index in range(int(sys.argv[1])):
                print(line(function_name, np.finfo(dtype), index))
