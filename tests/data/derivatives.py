"""Writes derivatives.json: exact derivatives from SymPy and mpmath, for the tests to compare with.

Run it as `python tests/data/derivatives.py`. Every point is exact in f32.
"""

import json
from collections.abc import Callable
from pathlib import Path

import mpmath as mp  # type: ignore[import-untyped]
import sympy as sp  # type: ignore[import-untyped]

x, y = sp.symbols("x y", real=True)
SIGMOID = 1 / (1 + sp.exp(-x))

TINY = 2.0**-17
NEAR = [-2.75, -0.625, -TINY, TINY, 0.375, 1.25, 3.5]
MODERATE = [-75.0, -21.5, -9.25, *NEAR, 9.25, 21.5, 75.0]
REAL = [-600.0, *MODERATE, 600.0, 1e6]
POSITIVE = [TINY, 0.375, 1 - TINY, 1.25, 3.5, 21.5, 1e6]
UNIT = [TINY - 1, -0.625, -TINY, TINY, 0.375, 0.875, 1 - TINY]
GAMMA = [2.0**-10, 0.375, 0.875, 1.25, 1.75, 3.5, 9.25, 21.5, 600.0, 1e6]

UNARY = {
    "exp(x)": (sp.exp(x), MODERATE),
    "exp2(x)": (2**x, MODERATE),
    "expm1(x)": (sp.exp(x) - 1, MODERATE),
    "log(x)": (sp.log(x), POSITIVE),
    "log2(x)": (sp.log(x, 2), POSITIVE),
    "log10(x)": (sp.log(x, 10), POSITIVE),
    "log1p(x)": (sp.log(1 + x), [TINY - 1, -TINY, *POSITIVE]),
    "sqrt(x)": (sp.sqrt(x), POSITIVE),
    "rsqrt(x)": (1 / sp.sqrt(x), POSITIVE),
    "cbrt(x)": (sp.cbrt(x), POSITIVE),
    "rcbrt(x)": (1 / sp.cbrt(x), POSITIVE),
    "reciprocal(x)": (1 / x, REAL),
    "square(x)": (x**2, REAL),
    "sin(x)": (sp.sin(x), REAL),
    "cos(x)": (sp.cos(x), REAL),
    "tan(x)": (sp.tan(x), REAL),
    "arcsin(x)": (sp.asin(x), UNIT),
    "arccos(x)": (sp.acos(x), UNIT),
    "arctan(x)": (sp.atan(x), REAL),
    "sinh(x)": (sp.sinh(x), MODERATE),
    "cosh(x)": (sp.cosh(x), MODERATE),
    "tanh(x)": (sp.tanh(x), [-300.0, *MODERATE, 300.0]),
    "arcsinh(x)": (sp.asinh(x), REAL),
    "arccosh(x)": (sp.acosh(x), [1 + TINY, 1.25, 3.5, 21.5, 1e6]),
    "arctanh(x)": (sp.atanh(x), UNIT),
    "degrees(x)": (x * 180 / sp.pi, NEAR),
    "radians(x)": (x * sp.pi / 180, NEAR),
    "erf(x)": (sp.erf(x), MODERATE),
    "erfc(x)": (sp.erfc(x), MODERATE),
    "sigmoid(x)": (SIGMOID, REAL),
    "log_sigmoid(x)": (-sp.log(1 + sp.exp(-x)), REAL),
    "softplus(x)": (sp.log(1 + sp.exp(x)), REAL),
    "silu(x)": (x * SIGMOID, REAL),
    "gelu(x)": (x * sp.erfc(-x / sp.sqrt(2)) / 2, MODERATE),
    "lgamma(x)": (sp.loggamma(x), GAMMA),
    "digamma(x)": (sp.polygamma(0, x), [-7.25, -0.375, *GAMMA]),
    "polygamma(3, x)": (sp.polygamma(3, x), [-7.25, -0.375, *GAMMA]),
}

BINARY = {
    "x + y": x + y,
    "x - y": x - y,
    "x * y": x * y,
    "x / y": x / y,
    "x**y": x**y,
    "hypot(x, y)": sp.sqrt(x**2 + y**2),
    "arctan2(x, y)": sp.atan(x / y),
    "logaddexp(x, y)": sp.log(sp.exp(x) + sp.exp(y)),
}
ROWS, COLUMNS = [0.75, 2.5], [0.5, 1.375, 3.0]

HIGH_POINTS = [-1.75, -0.375, 0.3125, 0.875, 2.25]
HIGH: dict[str, Callable[[mp.mpf], mp.mpf]] = {
    "tanh(x)": mp.tanh,
    "gelu(x)": lambda t: t * mp.ncdf(t),
    "arctan(x)": mp.atan,
    "exp(sin(x)) / (1 + x * x)": lambda t: mp.exp(mp.sin(t)) / (1 + t * t),
    "tanh(log(1 + x * x * exp(sin(x))))": lambda t: mp.tanh(mp.log(1 + t * t * mp.exp(mp.sin(t)))),
    "(3 + x)**x": lambda t: (3 + t) ** t,
    "(1 + x * x)**sin(x)": lambda t: (1 + t * t) ** mp.sin(t),
    "(1 + x * x)**-1.5": lambda t: (1 + t * t) ** -1.5,
}


def unary(text: str) -> dict[str, object]:
    """Orders 0 to 5, one row for each."""
    formula, points = UNARY[text]
    orders = [sp.lambdify(x, sp.diff(formula, x, k), "mpmath") for k in range(6)]
    # 1 - tanh(x)**2 must survive far into the tail.
    with mp.workdps(40 if "gamma" in text else 400):
        rows = [[float(order(mp.mpf(point))) for point in points] for order in orders]
    return {"text": text, "x": points, "orders": rows}


def binary(text: str) -> dict[str, object]:
    """Each partial up to the third, on the grid of ROWS by COLUMNS."""

    def grid(variables: str) -> list[list[float]]:
        formula = sp.diff(BINARY[text], *({"x": x, "y": y}[name] for name in variables))
        return [[float(formula.evalf(30, subs={x: a, y: b})) for b in COLUMNS] for a in ROWS]

    partials = ["x", "y", "xx", "xy", "yy", "xxx", "xxy", "xyy", "yyy"]
    return {"text": text, "x": ROWS, "y": COLUMNS} | {f"d{name}": grid(name) for name in partials}


def high(text: str, order: int) -> dict[str, object]:
    with mp.workdps(40):
        values = [float(mp.diff(HIGH[text], mp.mpf(point), order)) for point in HIGH_POINTS]
    return {"text": text, "order": order, "x": HIGH_POINTS, "values": values}


def main() -> None:
    tables = {
        "unary": [unary(text) for text in UNARY],
        "binary": [binary(text) for text in BINARY],
        "high": [high(text, order) for text in HIGH for order in (8, 16, 32)],
    }
    parts = (f'"{key}": [\n' + ",\n".join(map(json.dumps, rows)) for key, rows in tables.items())
    Path(__file__).with_suffix(".json").write_text("{" + "\n],\n".join(parts) + "\n]}\n")


if __name__ == "__main__":
    main()
