"""Writes functions.json: a value and a derivative of every function, from mpmath.

Run it as `python tests/data/functions.py`. Each row is a call on the same small arrays. Its `slope`
is the derivative of the result as `x` moves along `v` and `y` along `w`.
"""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import mpmath as mp  # type: ignore[import-untyped]
import numpy as np

Reference = Callable[[Any, Any], Any]

# Every number is exact in f32, and none is at a kink.
INPUTS = {
    "x": [[0.375, 0.8125], [0.625, 0.15625]],
    "y": [[0.5, 0.25], [1.75, 2.5]],
    "v": [[1.0, -0.5], [0.75, 2.0]],
    "w": [[-0.25, 1.5], [0.5, 1.25]],
}
INDEX = [1, 1]
mp.mp.dps = 60


def each(function: Callable[..., Any], *arrays: Any) -> Any:
    return np.frompyfunc(function, len(arrays), 1)(*arrays)


def sigmoid(t: Any) -> Any:
    return 1 / (1 + mp.exp(-t))


def held(array: Any) -> Any:
    """The array at the unmoved point, which rounding to f32 recovers."""
    return each(lambda t: mp.mpf(float(np.float32(t))), array)


def softmax(x: Any) -> Any:
    return each(mp.exp, x) / each(mp.exp, x).sum(axis=-1, keepdims=True)


def matrix(x: Any) -> Any:
    return mp.matrix(x.tolist())


def inverse(x: Any) -> Any:
    return np.array(mp.inverse(matrix(x)).tolist())


def by_numpy(text: str) -> Reference:
    return lambda x, y: eval(text, vars(np) | {"x": x, "y": y})


def index_add(x: Any, y: Any) -> Any:
    total = x.copy()
    np.add.at(total, INDEX, y)
    return total


SMOOTH = {
    "sqrt": mp.sqrt,
    "rsqrt": lambda t: 1 / mp.sqrt(t),
    "cbrt": mp.cbrt,
    "rcbrt": lambda t: 1 / mp.cbrt(t),
    "exp": mp.exp,
    "exp2": lambda t: 2**t,
    "expm1": mp.expm1,
    "log": mp.log,
    "log2": lambda t: mp.log(t, 2),
    "log10": mp.log10,
    "log1p": mp.log1p,
    "sin": mp.sin,
    "cos": mp.cos,
    "tan": mp.tan,
    "arcsin": mp.asin,
    "arccos": mp.acos,
    "arctan": mp.atan,
    "sinh": mp.sinh,
    "cosh": mp.cosh,
    "tanh": mp.tanh,
    "arcsinh": mp.asinh,
    "arctanh": mp.atanh,
    "erf": mp.erf,
    "erfc": mp.erfc,
    "erfcx": lambda t: mp.exp(t * t) * mp.erfc(t),
    "erfinv": mp.erfinv,
    "ndtr": mp.ncdf,
    "log_ndtr": lambda t: mp.log(mp.ncdf(t)),
    "ndtri": lambda t: mp.sqrt(2) * mp.erfinv(2 * t - 1),
    "logit": lambda t: mp.log(t / (1 - t)),
    "sinc": mp.sincpi,
    "i0e": lambda t: mp.besseli(0, t) * mp.exp(-t),
    "i1e": lambda t: mp.besseli(1, t) * mp.exp(-t),
    "sigmoid": sigmoid,
    "log_sigmoid": lambda t: mp.log(sigmoid(t)),
    "softplus": lambda t: mp.log1p(mp.exp(t)),
    "silu": lambda t: t * sigmoid(t),
    "gelu": lambda t: t * mp.ncdf(t),
    "lgamma": mp.loggamma,
    "digamma": mp.digamma,
    "reciprocal": lambda t: 1 / t,
    "square": lambda t: t * t,
    "degrees": mp.degrees,
    "radians": mp.radians,
}
# These are taken of 7 x - 3, which has both signs and is no whole number or half.
PIECEWISE = {
    "negative": lambda t: -t,
    "abs": abs,
    "sign": mp.sign,
    "floor": mp.floor,
    "ceil": mp.ceil,
    "round": mp.nint,
    "trunc": int,
    "relu": lambda t: max(t, 0),
}
BINARY = {
    "pow": mp.power,
    "maximum": max,
    "minimum": min,
    "hypot": mp.hypot,
    "arctan2": mp.atan2,
    "logaddexp": lambda a, b: mp.log(mp.exp(a) + mp.exp(b)),
    "xlogy": lambda a, b: a * mp.log(b),
    "xlog1py": lambda a, b: a * mp.log1p(b),
    "betaln": lambda a, b: mp.log(mp.beta(a, b)),
}
OTHERS: dict[str, tuple[str, Reference]] = {
    "arccosh": ("arccosh(x + 1)", lambda x, y: each(mp.acosh, x + 1)),
    "polygamma": ("polygamma(2, x)", lambda x, y: each(lambda t: mp.psi(2, t), x)),
    "copysign": ("copysign(x, y - 1)", lambda x, y: x * each(mp.sign, y - 1)),
    "floor_divide": ("floor_divide(7 * x - 3, y)", lambda x, y: each(mp.floor, (7 * x - 3) / y)),
    "remainder": ("remainder(7 * x - 3, y)", lambda x, y: (7 * x - 3) % y),
    "fmod": ("fmod(7 * x - 3, y)", lambda x, y: 7 * x - 3 - y * each(int, (7 * x - 3) / y)),
    "isnan": ("isnan(sqrt(x - y))", lambda x, y: x < y),
    "isfinite": ("isfinite(sqrt(x - y))", lambda x, y: x > y),
    "clip": ("clip(x, 0.25, y)", lambda x, y: each(lambda a, b: min(max(a, 0.25), b), x, y)),
    "where": ("where(x < y, x * x, y)", lambda x, y: np.where(x < y, x * x, y)),
    "sum": ("sum(x, axis=0)", lambda x, y: x.sum(axis=0)),
    "mean": ("mean(x, axis=1)", lambda x, y: x.sum(axis=1) / 2),
    "max": ("max(x, axis=0)", lambda x, y: x.max(axis=0)),
    "min": ("min(x, axis=1)", lambda x, y: x.min(axis=1)),
    "logsumexp": ("logsumexp(x, axis=0)", lambda x, y: each(mp.log, each(mp.exp, x).sum(axis=0))),
    "softmax": ("softmax(x)", lambda x, y: softmax(x)),
    "reshape": ("reshape(x, (4,))", lambda x, y: x.reshape(4)),
    "transpose": ("transpose(x)", lambda x, y: x.T),
    "broadcast_like": ("broadcast_like(x[0], y)", lambda x, y: np.broadcast_to(x[0], y.shape)),
    "zeros_like": ("zeros_like(x)", lambda x, y: 0 * x),
    "ones_like": ("ones_like(x)", lambda x, y: 0 * x + 1),
    "concat": ("concat([x, y], axis=1)", lambda x, y: np.concatenate([x, y], axis=1)),
    "stack": ("stack([x, y], axis=1)", lambda x, y: np.stack([x, y], axis=1)),
    "matmul": ("matmul(x, y)", lambda x, y: x.dot(y)),
    "take": ("take(x, i, axis=1)", lambda x, y: x.take(INDEX, axis=1)),
    "index_add": ("index_add(x, i, y)", index_add),
    "grad": ("grad(sum(sin(x * y)), x)", lambda x, y: y * each(mp.cos, x * y)),
    "jvp": ("jvp(sin(x), x, y)", lambda x, y: y * each(mp.cos, x)),
    "partials": ("partials(x**3 * y, [x, y], 1)", lambda x, y: np.stack([3 * x**2 * y, x**3])),
    "jacobian": ("jacobian(sum(y * x**3), x)", lambda x, y: 3 * y * x**2),
    "hessian": ("hessian(y * x**4, x, batch=2)", lambda x, y: 12 * y * x**2),
    "laplacian": ("laplacian(y * x**4, x)", lambda x, y: 12 * y * x**2),
    "stop_gradient": ("stop_gradient(x) * y", lambda x, y: held(x) * y),
    # Operators, by the names of their primitives.
    "add": ("x + y", lambda x, y: x + y),
    "sub": ("x - y", lambda x, y: x - y),
    "mul": ("x * y", lambda x, y: x * y),
    "div": ("x / y", lambda x, y: x / y),
    "less": ("x < y", lambda x, y: x < y),
    "less_equal": (
        "floor(2 * x) <= floor(y)",
        lambda x, y: each(mp.floor, 2 * x) <= each(mp.floor, y),
    ),
    "equal": ("floor(2 * x) == floor(y)", lambda x, y: each(mp.floor, 2 * x) == each(mp.floor, y)),
    "not_equal": (
        "floor(2 * x) != floor(y)",
        lambda x, y: each(mp.floor, 2 * x) != each(mp.floor, y),
    ),
    # Primitives that only derivatives use.
    "sech2": ("grad(tanh(x), x)", lambda x, y: each(mp.sech, x) ** 2),
    "sigmoid_slope": ("grad(sigmoid(x), x)", lambda x, y: each(sigmoid, x) * each(sigmoid, -x)),
    "half_tanh": (
        "grad(sigmoid(x), x, order=2)",
        lambda x, y: each(lambda t: mp.diff(sigmoid, t, 2), x),
    ),
    "gaussian": ("grad(erf(x), x)", lambda x, y: each(mp.exp, -x * x) * 2 / mp.sqrt(mp.pi)),
}
# The array language, as calls that NumPy can make on arrays of mpmath's numbers.
ARRAYS = [
    "array([x[0], y[1]])",
    "zeros(2) + x",
    "ones(2) * x",
    "full((2, 2), x[0])",
    "eye(2) * x",
    "arange(2) * x",
    "linspace(0, 1, 2) * x",
    "len(x) * x",
    "prod(x, axis=0)",
    "any(x > 0.7, axis=0) * y",
    "all(x > 0.2, axis=0) * y",
    "argmax(x, axis=0) * y",
    "argmin(x, axis=0) * y",
    "argsort(x) * y",
    "searchsorted(x[0], y) * y",
    "sort(x)",
    "take_along_axis(y, argsort(x), 1)",
    "cumsum(x)",
    "cumprod(x)",
    "diff(x)",
    "flip(x)",
    "roll(x, 1)",
    "pad(x, 1)",
    "tile(x, 2)",
    "repeat(x, 2)",
    "squeeze(x[:1])",
    "expand_dims(x, 1)",
    "swapaxes(x, 0, 1)",
    "moveaxis(x, 0, 1)",
    "broadcast_to(x[0], (3, 2))",
    "diag(x[0])",
    "diagonal(x)",
    "trace(x) * y",
    "tril(x)",
    "triu(x)",
    "outer(x, y)",
    "cross(x.ravel()[:3], y.ravel()[1:])",
    "dot(x, y)",
    "einsum('ij,kj->ik', x, y)",
]
OTHERS |= {
    "astype": ("astype(x, float64)", lambda x, y: x),
    "var": ("var(x, axis=0)", lambda x, y: (x[0] - x[1]) ** 2 / 4),
    "std": ("std(x, axis=0)", lambda x, y: abs(x[0] - x[1]) / 2),
    "norm": ("norm(x, axis=0)", lambda x, y: each(mp.hypot, *x)),
    "log_softmax": ("log_softmax(x)", lambda x, y: each(mp.log, softmax(x))),
    "logcumsumexp": ("logcumsumexp(x)", lambda x, y: each(mp.log, each(mp.exp, x).cumsum())),
    "det": ("det(x)[None]", lambda x, y: np.array([mp.det(matrix(x))])),
    "slogdet": ("slogdet(x)[1][None]", lambda x, y: np.array([mp.log(-mp.det(matrix(x)))])),
    "inv": ("inv(x)", lambda x, y: inverse(x)),
    "solve": ("solve(x, y)", lambda x, y: inverse(x) @ y),
    "solve_triangular": ("solve_triangular(x, y)", lambda x, y: inverse(np.triu(x)) @ y),
    "cholesky": ("cholesky(x @ x.T)", lambda x, y: np.array(mp.cholesky(matrix(x @ x.T)).tolist())),
}
SYNONYMS = {
    "log": ["ln"],
    "arcsin": ["asin"],
    "arccos": ["acos"],
    "arctan": ["atan"],
    "arctan2": ["atan2"],
    "arcsinh": ["asinh"],
    "arccosh": ["acosh"],
    "arctanh": ["atanh"],
    "pow": ["power"],
    "remainder": ["mod"],
    "abs": ["fabs", "absolute"],
    "lgamma": ["gammaln"],
    "sigmoid": ["expit"],
    "clip": ["clamp"],
    "max": ["amax"],
    "min": ["amin"],
    "concat": ["cat", "concatenate"],
    "zeros": ["empty"],
    "zeros_like": ["empty_like"],
}


def calls() -> dict[str, tuple[str, Reference]]:
    table = OTHERS | {text.partition("(")[0]: (text, by_numpy(text)) for text in ARRAYS}
    for name, f in SMOOTH.items():
        table[name] = (f"{name}(x)", lambda x, y, f=f: each(f, x))
    for name, f in PIECEWISE.items():
        table[name] = (f"{name}(7 * x - 3)", lambda x, y, f=f: each(f, 7 * x - 3))
    for name, f in BINARY.items():
        table[name] = (f"{name}(x, y)", lambda x, y, f=f: each(f, x, y))
    for name, synonyms in SYNONYMS.items():
        text, reference = table[name]
        table.update({other: (text.replace(name, other, 1), reference) for other in synonyms})
    return table


def row(text: str, reference: Reference) -> dict[str, Any]:
    x, y, v, w = (each(mp.mpf, np.array(INPUTS[name])) for name in "xyvw")
    step = mp.mpf(10) ** -20

    def at(distance: Any) -> Any:
        return each(lambda t: mp.mpf(0) + t, reference(x + distance * v, y + distance * w))

    value = at(0)
    slope = (at(step) - at(-step)) / (2 * step)
    return {
        "text": text,
        "shape": value.shape,
        "value": [float(t) for t in value.flat],
        "slope": [float(t) for t in slope.flat],
    }


if __name__ == "__main__":
    rows = [f"{json.dumps(name)}: {json.dumps(row(*call))}" for name, call in calls().items()]
    head = json.dumps({"inputs": INPUTS, "index": INDEX})[:-1]
    text = head + ', "functions": {\n' + ",\n".join(sorted(rows)) + "\n}}\n"
    Path(__file__).with_suffix(".json").write_text(text)
