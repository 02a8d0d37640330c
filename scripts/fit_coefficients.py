"""Fits the polynomials and rational functions of the vector maths, and writes them as Rust.

Run `python scripts/fit_coefficients.py`; it needs mpmath and NumPy.
"""

import textwrap
from collections.abc import Callable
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


def of_root(function: Function) -> Function:
    return lambda z: function(mp.sqrt(z))


def atanh_ratio(z: Real) -> Real:
    return 2 * mp.atanh(mp.sqrt(z) / 2) / mp.sqrt(z)


def log2_ratio(z: Real) -> Real:
    return 2 * mp.atanh(mp.sqrt(z)) / mp.sqrt(z) / mp.ln2


def erfcx(x: Real) -> Real:
    return mp.erfc(x) * mp.exp(x * x)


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
]
# fmt: on


def grid(low: float, high: float) -> list[Real]:
    """Chebyshev points; on a long interval, those of x / (x + 2)."""
    nodes = [(1 - mp.cospi(mp.mpf(2 * k + 1) / (2 * POINTS))) / 2 for k in range(POINTS)]
    if high - low < 5:
        return [low + (high - low) * t for t in nodes]
    end = mp.mpf(high) / (high + 2)
    return [2 * t * end / (1 - t * end) for t in nodes]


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
    xs = grid(fit.low, fit.high[which])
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
