"""Writes arrays.json: what NumPy and SciPy make of text in the array language.

Run it as `python tests/data/arrays.py`. Each line of `PROGRAMS` is a program in both languages.
"""

import json
from pathlib import Path
from typing import Any

import numpy as np
import scipy.linalg  # type: ignore[import-untyped]
import scipy.special  # type: ignore[import-untyped]

RANDOM = np.random.default_rng(0)


def eighths(*shape: int) -> Any:
    return RANDOM.integers(-24, 25, shape) / 8


INPUTS = {
    "x": eighths(3, 4),
    "t": eighths(2, 3, 4),
    "v": eighths(4),
    "long": eighths(23),
    "wide": eighths(11, 12),
    "a": eighths(2, 4, 4) + 4 * np.eye(4)[[1, 0, 3, 2]],
    "k": np.array([2, -1, 0, 2]),
    "j": np.array([[1], [-2]]),
    "big": np.array([2**53 + 1, -(2**62) - 3, 2**53, 16777217]),
}

PROGRAMS = """
array([[1, 2.5], [-3, 4]]) + array([v[0], 1])
array([x[0], v, [1, 2, 3, 4]])
zeros(x.shape) + ones((3, 1)) + full((len(x), x.shape[-1]), v)
zeros(t.shape[1:] + (2,)) + zeros(()) + x.size / t.ndim
eye(3, 4, k=1) - eye(len(x), x.shape[1], -1)
concatenate([arange(4), arange(2, 5), arange(5, -1, -2), arange(0, 1, 0.25), arange(3, 3)])
concatenate([linspace(0, 1, 5), linspace(v[0], v[1], 4, endpoint=False), linspace(2, 3, 1)])
linspace(v, 2, 3)
reshape(t, (t.shape[0] * t.shape[1], -1))
t.reshape(prod(t.shape[:2]), 2, 2)
long[: len(long) // 2 : len(x)] + long[len(long) % 5]
prod(t, axis=(0, 2), keepdims=True) + prod(long[:7]) + prod(x[:0])
var(t, axis=(1, 2), ddof=1) + std(x) + t.var(axis=1)[:, 0]
norm(t, axis=1) + norm(v) + norm(x, "fro")
stack([norm(v, 1), norm(v, 3), norm(v, inf), norm(v, -inf), norm(v, 0), norm(x, 1), norm(x, -inf)])
1 * any(x > 2, axis=0) + 2 * all(x, axis=0) + 4 * any(x[:0]) + 8 * all(x[:0])
argmax(t)
argmin(t, axis=1, keepdims=True)
argmax(where(x > 1, nan, x), axis=1)
argmax(floor(long / 2))
argmax(big)
argsort(floor(long), kind="stable")
argsort(where(wide > 2, nan, wide * (wide > 0)), axis=0, kind="stable")
argsort(big)
sort(t, axis=1)
sort(x, axis=None)
searchsorted(sort(long), x)
searchsorted(sort(long), long, side="right")
searchsorted(sort(big), big + 1)
log_softmax(x, axis=0)
cumsum(t, axis=1) + cumsum(t).reshape(t.shape)
cumprod(long / 2)
cumprod(wide, axis=1)[-1] + cumprod(wide, axis=0)[9]
diff(long, 3)
diff(t, axis=0) + sum(diff(v, 5))
flip(t) + flip(t, (0, 2)) + flip(t, 1)
roll(t, 5) + roll(t, (1, -6), (1, 2)) + roll(t, len(x), axis=-1)
pad(x, 1, constant_values=(2, 3))
pad(x, ((0, 2), (1, 0)))
pad(v, (9, 6), mode="wrap") + pad(v, (9, 6), "reflect") * pad(v, (9, 6), "symmetric")
pad(x[:1], ((2, 1), (0, 3)), mode="edge") + pad(x[:1], ((2, 1), (0, 3)), mode="reflect")
tile(v, (2, 1, 2))
tile(x, 2) + repeat(x, 2, axis=1)
concatenate([repeat(x, 2), repeat(v, [0, 2, 1, 3])])
squeeze(expand_dims(x, (0, -1)), 0) + squeeze(x[:1, :, None])[:, None]
moveaxis(t, (0, 1), (2, 0)) + swapaxes(t, 0, 2).transpose(1, 0, 2) + t.mT.T
broadcast_to(v, t.shape) + t.ravel()[:4] + t.flatten().copy()[-1]
diag(v, -1) + diag(v, 1)
concatenate([diag(x, 1), diag(x, 7), diagonal(wide, -1), diagonal(wide, 1), diag(wide.T)])
diagonal(t, -1, 2, 1)
trace(t, 1) + trace(wide)
tril(t, 1) + triu(t, -1) * triu(x, 2)
tril(v)
outer(x, v)
cross(x, x[::-1, :1], axis=0)
cross(t[..., :3], [1, 0, 2])
dot(t, a)
dot(t, v) + dot(v, v) + dot(2, x.dot(v))
einsum("bij,bjk->bik", t, a)
einsum("ij,bjk,k", x, a, v)
einsum("...ii->...i", a) + einsum("ii", wide[:, 1:]) + einsum("b...j,j->j...", t, v).sum()
einsum("ij,kj,lk->il", x, x, x[:1, :1], optimize=True)
einsum("i,j,,j->ji", v, long, v[0], long)
einsum("bji,bij,aj->ab", a, a, x)
det(a) + det(a[:, :1, :1]) + det(a[:, :0, :0]) + det(wide[:6, :6]) / 64
slogdet(a)[0] * slogdet(a)[1]
inv(a)
solve(a, v) + solve(a[0], t.mT)[..., 0]
solve_triangular(a[0] + 5 * eye(4), x.T) + solve_triangular(a[1], x.T, 1, True, True)
solve_triangular(a[0] + 5 * eye(4), v, trans="T")
cholesky(a @ a.mT + triu(ones(4), 1))
scipy.linalg.cholesky(x @ x.T + tril(ones(3), -1), lower=False)
x.take(k) + x.take(k, axis=1)
1 * diff(long > 0, 2)
t[:, k[1:] - 1]
t[j, :, k]
t[:, j, k]
t[0, :, k]
t[1, k, ::-2]
t[..., None, k]
t[[1, 0], [0, 2], [-1, 1]]
t[(1, 2)] + x[k[0]] + x[argmax(v) % 3, k[1]]
long[(k * k * 7 - j) // 3 % 23] + long[abs(k) ** 3] + long[maximum(k, 1)] + long[2 ** arange(4)]
long[cumsum(k)] + long[sum(k)] + long[where(v > 0, k, 5)] + long[clip(big, -3, 3)]
long[big % 23] + long[k @ outer(k, k) % 5] + long[astype(3 * v, int32)]
take_along_axis(t, argsort(t, axis=1)[:1, :2], axis=1)
y = t.copy(); y[0, ::2] = v; y[..., -1] += 10; y[:, 1:1] = 7; y
y = x.copy(); y[:, k] = t[0]; y
y = x.copy(); y[k, k] += v; y
y = t.copy(); y[j, 1:, k] = x.T[:, :2]; y
y = t.copy(); y[y > 1] = 0; y[x[:2, :3] < 0] = v; y
y = v.copy(); y[[True, False, True, False]] = 9; y[roll(v > 0, 1)] = 8; y
n, m = x.shape; first, second = t; first * n + second[:, m - 1 :]
x % 0.75 + x // -0.75 + k % -2 + k // 2
astype(big * 3 + big // 7 - big % -5, int64)
astype(big * 6364136223846793005 + 1442695040888963407, int64)
astype(concatenate([cumsum(big), big.sum()[None], big.max()[None], big.min()[None]]), int64)
astype(k // (k + 1) + k % (k + 1), int64)
astype(big + (2**62 + 1 - 2**62), int64)
1 * (big == 2**53) + 2 * (big > big[2]) + 4 * (big == 16777216) + 8 * (big - 1 == big[2])
(1e16 + 1) - 1e16 + (1e16 + 1 == 1e16) + 2*(2**60 + 1 == 2**60) + 4*(big == -4611686018427387907)
astype(big, int32)
astype(100 * k, uint8)
astype(astype(broadcast_to(big, x.shape), uint8), int32)
astype(x, int32)
astype(x, bool)
astype(x / 3, float16)
astype(v > 0, int64)[::-1]
"""


def row(text: str) -> dict[str, Any]:
    names = vars(np) | vars(np.linalg) | {"len": len, "scipy": scipy} | INPUTS
    names |= {name: getattr(np, name) for name in ("cross", "diagonal", "outer", "trace")}
    names["solve_triangular"] = scipy.linalg.solve_triangular
    names["log_softmax"] = scipy.special.log_softmax
    *statements, last = text.split("; ")
    with np.errstate(all="ignore"):
        exec("\n".join(statements), names)
        value = np.asarray(eval(last, names))
    keeps_type = text.startswith(("astype", "arg", "searchsorted"))
    return {"text": text, "type": str(value.dtype) if keeps_type else None} | array(value)


def array(value: Any) -> dict[str, Any]:
    return {"shape": value.shape, "elements": (value + 0).ravel().tolist()}


if __name__ == "__main__":
    inputs = json.dumps({name: array(value) for name, value in INPUTS.items()})
    rows = ",\n".join(json.dumps(row(line)) for line in PROGRAMS.strip().splitlines())
    text = f'{{"inputs": {inputs},\n"programs": [\n{rows}\n]}}\n'
    Path(__file__).with_suffix(".json").write_text(text)
