"""Prints true values and derivatives of the special functions, from mpmath, at seeded arguments.

`python scripts/special_values.py 18 > tests/data/special.json` makes the tests' table; the number
is how many arguments each function gets in each type. A second number leaves out the derivatives
above that order.

A row holds a call, a type and arguments. For each derivative, named by its variables, it has the
true values, and the sizes that errors are measured against. Lists are text, because JSON has no
infinity and its readers may round.
"""

import json
import sys
from collections.abc import Callable, Iterable
from functools import cache
from itertools import product
from math import comb, inf, prod
from typing import Any, NamedTuple

import mpmath as mp  # type: ignore[import-untyped]
import numpy as np

from reference_values import draw, erfcx, erfinv, i0e, i1e, ndtri

Real = Any  # mpmath has no type annotations
Orders = tuple[int, ...]

STEP_BITS = 48
# Each difference cancels the bits of the step, and those of a reach as small as eps.
BITS_PER_ORDER = STEP_BITS + 60
# A derivative may be smaller than the value by the whole range of f64.
SPARE_BITS = 1200
VALUE_BITS = 450
USUAL: list[Orders] = [(n,) for n in range(5)]
HIGH: list[Orders] = [*USUAL, (8,), (16,), (33,)]
MIXED: list[Orders] = [(0, 0), (1, 0), (0, 1), (2, 0), (1, 1), (0, 2), (3, 0), (0, 3)]


class Function(NamedTuple):
    """A function to tabulate."""

    value: Callable[..., Real]
    kind: str  # of the range that its arguments come from
    orders: list[Orders]
    reach: Callable[[Real], Real] = abs  # a distance from an argument over which it is smooth
    has_slack: bool = False  # its value is judged as a derivative is


def log_ndtr(x: Real) -> Real:
    return mp.log(erfcx(-x / mp.sqrt(2)) / 2) - x * x / 2 if x < 0 else mp.log1p(-mp.ncdf(-x))


def betaln(a: Real, b: Real) -> Real:
    return (mp.loggamma(a) + mp.loggamma(b) - mp.loggamma(a + b)).real


FUNCTIONS = {
    "erfinv(x)": Function(erfinv, "unit", USUAL, lambda x: 1 - abs(x)),
    "erfcx(x)": Function(erfcx, "scaled", HIGH, lambda x: max(x, 1)),
    "ndtr(x)": Function(mp.ncdf, "bell", USUAL, lambda x: 1),
    "log_ndtr(x)": Function(log_ndtr, "left_tail", USUAL, lambda x: max(-x, 1)),
    "ndtri(x)": Function(ndtri, "probability", USUAL, lambda x: min(x, 1 - x)),
    "logit(x)": Function(lambda p: mp.log(p / (1 - p)), "probability", USUAL, lambda x: x - x * x),
    "sinc(x)": Function(mp.sincpi, "half_turns", HIGH, lambda x: 1),
    "i0e(x)": Function(i0e, "bessel", HIGH),
    "i1e(x)": Function(i1e, "bessel", HIGH),
    "xlogy(x, y)": Function(lambda x, y: x * mp.log(y), "weighted", MIXED[:3]),
    "xlog1py(x, y)": Function(lambda x, y: x * mp.log1p(y), "weighted", MIXED[:3]),
    "betaln(x, y)": Function(betaln, "beta", MIXED, has_slack=True),
}


def derivatives(function: Function, point: list[Real]) -> Callable[[Orders], Real]:
    """Any derivative at the point, by central differences."""
    steps = [mp.ldexp(function.reach(x), -STEP_BITS) for x in point]

    @cache
    def sample(*offsets: int) -> Real:
        return function.value(*(x + k * h for x, k, h in zip(point, offsets, steps, strict=True)))

    def derivative(orders: Orders) -> Real:
        total = 0
        for ks in product(*(range(n + 1) for n in orders)):
            pairs = list(zip(orders, ks, strict=True))
            weight = prod((-1) ** k * comb(n, k) for n, k in pairs)
            total += weight * sample(*(n - 2 * k for n, k in pairs))
        return total / prod((2 * h) ** n for h, n in zip(steps, orders, strict=True))

    return derivative


def entries(function: Function, arguments: list[float]) -> list[tuple[float, float]]:
    """For each of the function's orders, the derivative `g` and its size, `|g| + |x g'|`."""
    point = [mp.mpf(x) for x in arguments]
    derivative = derivatives(function, point)
    found = []
    for orders in function.orders:
        value, slack = derivative(orders), 0
        for axis, x in enumerate(point if any(orders) or function.has_slack else []):
            slack += abs(x * derivative(tuple(n + (k == axis) for k, n in enumerate(orders))))
        found.append((float(value), float(f"{float(abs(value) + slack):.3g}")))
    return found


def listed(numbers: Iterable[float]) -> str:
    return " ".join(map(str, numbers))


def row(call: str, info: np.finfo, count: int, highest: float = inf) -> dict[str, Any]:
    wanted = [orders for orders in FUNCTIONS[call].orders if sum(orders) <= highest]
    function = FUNCTIONS[call]._replace(orders=wanted)
    order = max(map(sum, wanted))
    mp.mp.prec = SPARE_BITS + BITS_PER_ORDER * (order + 1) if order else VALUE_BITS
    draws = (draw(function.kind, info, turn) for turn in range(count))
    points = [[float(info.dtype.type(x)) for x in point] for point in draws]
    columns = zip(*(entries(function, point) for point in points), strict=True)
    table = {
        "".join(name * n for name, n in zip("xy", orders, strict=False)): {
            "value": listed(value for value, _ in column),
            "size": listed(size for _, size in column),
        }
        for orders, column in zip(function.orders, columns, strict=True)
    }
    inputs = dict(zip("xy", map(listed, zip(*points, strict=True)), strict=False))
    return {"call": call, "dtype": f"f{info.bits}", "inputs": inputs, "derivatives": table}


if __name__ == "__main__":
    types: list[np.finfo] = [np.finfo(np.float32), np.finfo(np.float64)]
    rows = (row(call, info, *map(int, sys.argv[1:])) for call in FUNCTIONS for info in types)
    print("[\n" + ",\n".join(json.dumps(it, separators=(",", ":")) for it in rows) + "\n]")
