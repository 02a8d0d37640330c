"""Fits the polynomials and rational functions of the vector maths, and writes them as Rust.

Run `python scripts/fit_coefficients.py`; it needs mpmath and NumPy.
"""

import textwrap
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import mpmath as mp  # type: ignore[import-untyped]
import numpy as np

mp.mp.dps = 60
Real = Any  # mpmath has no type annotations
Function = Callable[[Real], Real]

OUTPUT = Path(__file__).parent.parent / "jit/src/math/coefficients.rs"
TYPES: dict[str, type[np.floating]] = {"single": np.float32, "double": np.float64}
POINTS = 240
LAWSON_STEPS = 300
DENOMINATOR_STEPS = 6
CENTRE = 0.75  # the square of where the tail of erfinv starts
BESSEL_FAR = 16  # where the second fit of a Bessel function takes over

HEADER = """\
//! Minimax coefficients, the constant term first. `scripts/fit_coefficients.py` writes this file.
//!
//! Each error is that of the rounded coefficients in exact arithmetic, in eps, for f32 and f64.

#![allow(clippy::approx_constant)]

use super::number::{Polynomial, Rational};
"""


class Fit(NamedTuple):
    """A function to approximate. Each pair holds the choice for f32, then for f64."""

    name: str
    formula: str
    function: Function
    low: float
    high: tuple[float, float]
    degree: tuple[int, int]
    denominator_degree: tuple[int, int] = (0, 0)
    constant: Real = None  # the constant term, where it is not left to the fit
    size: Function | None = None  # what an error is measured against, if not the function
    spread: float = 2  # on a long interval, half of the points lie below this


def of_root(function: Function) -> Function:
    return lambda z: function(mp.sqrt(z))


def atanh_ratio(z: Real) -> Real:
    return 2 * mp.atanh(mp.sqrt(z) / 2) / mp.sqrt(z)


def log2_ratio(z: Real) -> Real:
    return 2 * mp.atanh(mp.sqrt(z)) / mp.sqrt(z) / mp.ln2


def erfcx(x: Real) -> Real:
    return mp.erfc(x) * mp.exp(x * x)


def erfcx_fraction(level: int, x: Real) -> Real:
    """The tail of erfcx's continued fraction from this level on."""
    # Each level cancels up to twice the digits of x.
    with mp.workdps(60 + 20 * level):
        tail = 1 / (mp.sqrt(mp.pi) * erfcx(x)) - x
        for k in range(1, level):
            tail = k / (2 * tail) - x
        return tail


def erfcx_fit(level: int, degree: tuple[int, int]) -> Fit:
    fraction = cache(partial(erfcx_fraction, level))
    return Fit(
        f"ERFCX_{level}",
        f"t({level}), where t(k) = k / (2 (x + t(k + 1))) and erfcx(x) = 1 / (√π (x + t(1)))",
        fraction,
        0,
        (1e4, 1e9),
        degree,
        (degree[0] + 1, degree[1] + 1),
        constant=mp.gamma((level + 1) / 2) / mp.gamma(level / 2),
        size=lambda x: x + fraction(x),
        spread=2 * level**0.5,
    )


def inverse_mills(x: Real) -> Real:
    return mp.exp(-x * x / 2) / mp.ncdf(-x)


def central_erfinv(w: Real) -> Real:
    return mp.erfinv(mp.sqrt(CENTRE - w)) / mp.sqrt(CENTRE - w)


def tail_erfinv(t: Real) -> Real:
    """The y with erfc(y) = exp(-t²)."""
    return mp.findroot(lambda y: mp.log(mp.erfc(y)) + t * t, t)


def i0e_derivative(n: int, x: Real) -> Real:
    return mp.binomial(2 * n, n) / (-2) ** n * mp.hyp1f1(n + 0.5, n + 1, -2 * x)


def bessel_fits(
    name: str, formula: str, f: Function, near: tuple[int, int], far: tuple[int, int]
) -> list[Fit]:
    """Two fits, of these degrees, for a function that levels off."""

    def size(x: Real) -> Real:
        # A slope has a zero, where the error is measured against the limit.
        return max(abs(f(x)), 1 / mp.sqrt(8 * mp.pi))

    text, end = f"{formula} - 1/2", 1 / (BESSEL_FAR + 1)
    first = Fit(f"{name}_NEAR", text, lambda x: f(x) - 0.5, 0, (BESSEL_FAR,) * 2, near, near)
    text += ", where z = 1 / (x + 1)"
    second = Fit(f"{name}_FAR", text, lambda z: f(1 / z - 1) - 0.5, 0, (end, end), far)
    return [
        first._replace(constant=f(0) - 0.5, size=size, spread=6),
        second._replace(size=lambda z: size(1 / z - 1)),
    ]


def stirling_rest(x: Real) -> Real:
    return x * (mp.loggamma(x) - (x - 0.5) * mp.log(x) + x - mp.log(2 * mp.pi) / 2)


def polygamma_fit(n: int, degree: tuple[int, int]) -> Fit:
    return Fit(
        f"POLYGAMMA_{n}",
        f"x^{n} |polygamma({n}, x + 1)|",
        lambda x: x**n * abs(mp.psi(n, x + 1)),
        0,
        (1e7, 1e16),
        degree,
        degree,
        size=lambda x: x**n * abs(mp.psi(n, x)),
    )


# fmt: off
FITS = [
    Fit("EXPM1", "expm1(r) / r", lambda r: mp.expm1(r) / r, -0.3467, (0.3467, 0.3467), (5, 10),
        constant=1),
    Fit("EXP2", "2^r", lambda r: 2**r, -0.5001, (0.5001, 0.5001), (5, 10), constant=1),
    Fit("SINH", "sinh(√z) / √z", of_root(lambda x: mp.sinh(x) / x), 0, (1, 1), (3, 6), constant=1),
    Fit("LOG", "2 atanh(√z / 2) / √z", atanh_ratio, 0, (0.1601, 0.1601), (3, 7), constant=1),
    Fit("SOFTPLUS", "2 atanh(√z / 2) / √z", atanh_ratio, 0, (4 / 9, 4 / 9), (4, 9), constant=1),
    # A power multiplies this error by up to the logarithm of the largest number.
    Fit("LOG2_TAIL", "(2 atanh(√z) / √z - 2) / (z ln 2)",
        lambda z: (log2_ratio(z) - 2 / mp.ln2) / z, 0, (0.02944, 0.02944), (3, 7),
        constant=2 / (3 * mp.ln2), size=lambda z: log2_ratio(z) / z / 710),
    Fit("RCBRT", "m^(-1/3)", lambda m: 1 / mp.cbrt(m), 1, (2, 2), (3, 4)),
    Fit("SIN", "sin(√z) / √z", of_root(mp.sinc), 0, (0.69, 0.6172), (3, 6), constant=1),
    Fit("COS", "cos(√z)", of_root(mp.cos), 0, (0.69, 0.6172), (3, 6), constant=1),
    Fit("ARCTAN", "arctan(√z) / √z", of_root(lambda x: mp.atan(x) / x), 0, (1, 1), (8, 19),
        constant=1),
    Fit("ARCSIN", "(arcsin(√z) / √z - 1) / z", of_root(lambda x: (mp.asin(x) / x - 1) / x**2),
        0, (0.25, 0.25), (4, 11), size=lambda z: 1 / z),
    Fit("ERF", "erf(√z) / √z", of_root(lambda x: mp.erf(x) / x), 0, (0.5625, 0.5625), (4, 9)),
    Fit("ERFC", "exp(-x²) / erfc(x) - √π x", lambda x: 1 / erfcx(x) - mp.sqrt(mp.pi) * x,
        0, (10.1, 27.3), (3, 8), (4, 9), constant=1, size=lambda x: 1 / erfcx(x)),
    Fit("LGAMMA", "lgamma(x) / ((x - 1) (x - 2))", lambda x: mp.loggamma(x) / (x - 1) / (x - 2),
        1, (4, 4), (3, 7), (3, 7)),
    Fit("STIRLING", "x (lgamma(x) - (x - 1/2) ln x + x - ln √(2π)), where z = 1 / x²",
        of_root(lambda t: stirling_rest(1 / t)), 0, (1 / 16, 1 / 16), (1, 6),
        size=of_root(lambda t: mp.loggamma(1 / t) / t)),
    Fit("DIGAMMA", "x (ln(x + 2) - digamma(x))", lambda x: x * (mp.log(x + 2) - mp.psi(0, x)),
        0, (1e7, 1e16), (3, 7), (3, 7), constant=1,
        size=lambda x: x * (abs(mp.psi(0, x)) + x * mp.psi(1, x))),
    polygamma_fit(1, (4, 8)),
    polygamma_fit(2, (4, 9)),
    polygamma_fit(3, (5, 10)),
    erfcx_fit(1, (3, 9)),
    erfcx_fit(2, (3, 9)),
    erfcx_fit(5, (4, 9)),
    erfcx_fit(33, (4, 10)),
    erfcx_fit(300, (4, 10)),
    Fit("NDTR", "exp(-x² / 2) / ndtr(-x) - √(2π) x",
        lambda x: inverse_mills(x) - mp.sqrt(2 * mp.pi) * x, 0, (14.3, 38.6), (4, 9), (5, 10),
        constant=2, size=inverse_mills),
    Fit("ERFINV", f"erfinv(x) / x - 1, where w = {CENTRE} - x²", lambda w: central_erfinv(w) - 1,
        0, (CENTRE, CENTRE), (4, 8), (4, 8), size=central_erfinv),
    Fit("ERFINV_TAIL", "t - erfinv(1 - exp(-t²))", lambda t: t - tail_erfinv(t),
        1.41, (10.2, 27.3), (4, 11), (4, 11), size=tail_erfinv),
    *bessel_fits("I0E", "(x + 1)^0.5 i0e(x)",
                 lambda x: (x + 1) ** 0.5 * i0e_derivative(0, x), (7, 14), (4, 12)),
    *bessel_fits("I1E", "(x + 1)^1.5 i1e(x) / x",
                 lambda x: (x + 1) ** 1.5 * mp.hyp1f1(1.5, 3, -2 * x) / 2, (6, 14), (4, 12)),
    *bessel_fits("I0E_SLOPE", "-(x + 1)^1.5 i0e'(x)",
                 lambda x: -(x + 1) ** 1.5 * i0e_derivative(1, x), (7, 15), (4, 13)),
    *bessel_fits("I1E_SLOPE", "-(x + 1)^1.5 i1e'(x)",
                 lambda x: -(x + 1) ** 1.5 * (i0e_derivative(1, x) + i0e_derivative(2, x)),
                 (7, 15), (4, 13)),
]
# fmt: on


def grid(low: float, high: float, spread: float) -> list[Real]:
    """Chebyshev points; on a long interval, those of x / (x + spread)."""
    nodes = [(1 - mp.cospi(mp.mpf(2 * k + 1) / (2 * POINTS))) / 2 for k in range(POINTS)]
    if high - low < 5:
        return [low + (high - low) * t for t in nodes]
    end = mp.mpf(high - low) / (high - low + spread)
    return [low + spread * t * end / (1 - t * end) for t in nodes]


def remove(basis: list[list[Real]], vector: list[Real]) -> tuple[list[Real], list[Real]]:
    """The coordinates of a vector in an orthonormal basis, and the part of it that is left."""
    coordinates = []
    for unit in basis:
        coordinates.append(mp.fdot(unit, vector))
        vector = [v - coordinates[-1] * u for v, u in zip(vector, unit, strict=True)]
    return coordinates, vector


def minimax(columns: list[list[Real]], target: list[Real]) -> list[Real]:
    """The combination of the columns whose largest difference from the target is least.

    Least squares in high precision leaves a residual that Lawson's reweighting levels in f64.
    """
    basis: list[list[Real]] = []
    triangle = mp.zeros(len(columns))
    for j, column in enumerate(columns):
        coordinates, rest = remove(basis, column)
        length = mp.norm(rest)
        basis.append([v / length for v in rest])
        triangle[: j + 1, j] = mp.matrix([*coordinates, length])
    coordinates, rest = remove(basis, target)
    matrix, residual = np.array(basis, float).T, np.array(rest, float)
    weights = np.ones(POINTS)
    for _ in range(LAWSON_STEPS):
        root = np.sqrt(weights)
        step = np.linalg.lstsq(matrix * root[:, None], residual * root, rcond=None)[0]
        weights *= np.abs(matrix @ step - residual)
        weights /= weights.sum()
    return list(mp.lu_solve(triangle, mp.matrix(coordinates) + mp.matrix(step.tolist())))


def horner(coefficients: list[Real], x: Real) -> Real:
    return mp.fsum(mp.mpf(float(c)) * x**k for k, c in enumerate(coefficients))


def solve(fit: Fit, which: int, kind: type[np.floating]) -> tuple[list[Real], list[Real], float]:
    """The rounded numerator and denominator, and their error in eps."""
    xs = grid(fit.low, fit.high[which], fit.spread)
    values = [fit.function(x) for x in xs]
    sizes = [fit.size(x) for x in xs] if fit.size else values
    fixed = [] if fit.constant is None else [kind(float(fit.constant))]
    free = range(len(fixed), fit.degree[which] + 1)
    below = range(1, fit.denominator_degree[which] + 1)
    # P - f Q is linear in the coefficients, and the last round's Q turns it into P / Q - f.
    divisors = [(1 + x) ** len(below) for x in xs]
    for _ in range(DENOMINATOR_STEPS if below else 1):
        rows = [(x, f, s * q) for x, f, s, q in zip(xs, values, sizes, divisors, strict=True)]
        columns = [[x**k / scale for x, _, scale in rows] for k in free]
        columns += [[-f * x**k / scale for x, f, scale in rows] for k in below]
        found = minimax(columns, [(f - horner(fixed, x)) / scale for x, f, scale in rows])
        rounded = [kind(float(c)) for c in found]
        numerator, denominator = fixed + rounded[: len(free)], [kind(1), *rounded[len(free) :]]
        divisors = [horner(denominator, x) for x in xs]
    if min(denominator) <= 0:
        raise ValueError(f"{fit.name} may have a pole: choose other degrees")
    errors = zip(xs, values, sizes, divisors, strict=True)
    error = max(abs((horner(numerator, x) / q - f) / s) for x, f, s, q in errors)
    return numerator, denominator, float(error) / float(np.finfo(kind).eps)


def rust_polynomial(by_type: tuple[list[Real], ...]) -> str:
    lines = []
    for field, coefficients in zip(TYPES, by_type, strict=True):
        numbers = textwrap.fill(", ".join(map(str, coefficients)) + ",", 88)
        lines.append(f"{field}: &[\n{textwrap.indent(numbers, '    ')}\n],")
    return "Polynomial {\n" + textwrap.indent("\n".join(lines), "    ") + "\n}"


def rust_constant(fit: Fit) -> str:
    solutions = [solve(fit, which, kind) for which, kind in enumerate(TYPES.values())]
    numerators, denominators, errors = zip(*solutions, strict=True)
    kind, value = "Polynomial", rust_polynomial(numerators)
    if any(fit.denominator_degree):
        fields = f"numerator: {value},\ndenominator: {rust_polynomial(denominators)},"
        kind, value = "Rational", "Rational {\n" + textwrap.indent(fields, "    ") + "\n}"
    comment = f"/// `{fit.formula}`. Error: {errors[0]:.2g}, {errors[1]:.2g}."
    return f"{comment}\npub const {fit.name}: {kind} = {value};\n"


if __name__ == "__main__":
    OUTPUT.write_text("\n".join([HEADER, *map(rust_constant, FITS)]), encoding="utf-8")
