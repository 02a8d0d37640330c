"""Products of arrays, and `np.linalg`."""

import functools
import math
import operator
from typing import Any

import numpy as np

from .._errors import refusal
from .._tracer import Rule, Tracer
from .._values import apply, as_array, converted, promoted, too_wide
from .arranging import view_or_copy
from .registry import dtype_of, rule


def _product(name: str, arrays: Any, *before: Any, **parameters: Any) -> Tracer:
    operands = promoted(*arrays)
    if operands[0].dtype == np.uint64:
        raise too_wide()
    return apply(name, *before, *operands, dtype=operands[0].dtype, **parameters)


rule("dot")(lambda a, b: _product("dot", [a, b]))
rule("outer", "linalg.outer")(lambda a, b: _product("outer", [a, b]))
rule("cross", "linalg.cross")(lambda a, b, *, axis=-1: _product("cross", [a, b], axis=axis))
rule("vdot")(lambda a, b: np.dot(np.ravel(as_array(a)), np.ravel(as_array(b))))
rule("linalg.matmul")(lambda x1, x2: x1 @ x2)
rule("linalg.multi_dot")(lambda arrays: functools.reduce(np.dot, arrays))


@rule("einsum")
def einsum(subscripts: Any, *operands: Any, optimize: Any = False) -> Any:
    if not isinstance(subscripts, str):
        raise refusal("`np.einsum` is traced only with its subscripts as a string")
    result = _product("einsum", operands, subscripts)
    return view_or_copy(as_array(operands[0]), result.value) if len(operands) == 1 else result


@rule("inner")
def inner(a: Any, b: Any) -> Any:
    a, b = promoted(a, b)
    return tensordot(a, b, (-1, -1)) if a.ndim and b.ndim else np.multiply(a, b)


@rule("tensordot", "linalg.tensordot")
def tensordot(a: Any, b: Any, axes: Any = 2) -> Any:
    a, b = promoted(a, b)
    pair = axes if np.iterable(axes) else (range(-axes, 0), range(axes))
    ours, theirs = (np.atleast_1d(it).astype(int).tolist() for it in pair)
    count = len(ours)
    a = np.moveaxis(a, ours, list(range(-count, 0)))
    b = np.moveaxis(b, theirs, list(range(len(theirs))))
    rows, shared, columns = a.shape[: a.ndim - count], a.shape[a.ndim - count :], b.shape[count:]
    if shared != b.shape[: len(theirs)]:
        raise refusal(
            f"`np.tensordot` sums over extents that differ: {shared} and {b.shape[:count]}"
        )
    left = np.reshape(a, (math.prod(rows), math.prod(shared)))
    right = np.reshape(b, (math.prod(shared), math.prod(columns)))
    return np.reshape(left @ right, rows + columns)


@rule("kron")
def kron(a: Any, b: Any) -> Any:
    a, b = promoted(a, b)
    rank = max(a.ndim, b.ndim)
    outer, inner = ((1,) * (rank - it.ndim) + it.shape for it in (a, b))
    blocks = np.reshape(a, [it for extent in outer for it in (extent, 1)])
    within = np.reshape(b, [it for extent in inner for it in (1, extent)])
    return np.reshape(blocks * within, tuple(map(operator.mul, outer, inner)))


def solving(name: str, *arrays: Any, **parameters: Any) -> Any:
    """A function of matrices, in the dtype that LAPACK would work in."""
    dtypes = [dtype_of(np.linalg.inv, as_array(it).dtype) for it in arrays]
    dtype = np.result_type(*dtypes)
    return apply(name, *[converted(it, dtype) for it in arrays], dtype=dtype, **parameters)


rule("linalg.det")(lambda a: solving("det", a))
rule("linalg.inv")(lambda a: solving("inv", a))
rule("linalg.solve")(lambda a, b: solving("solve", a, b))
rule("linalg.cholesky")(lambda a, *, upper=False: solving("cholesky", a, lower=not upper))


@rule("linalg.slogdet")
def slogdet(a: Tracer) -> Any:
    named_pair: Rule = type(np.linalg.slogdet([[1.0]]))
    return named_pair(*solving("slogdet", a))


@rule("linalg.norm")
def norm(x: Tracer, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    dtype = dtype_of(np.linalg.norm, x.dtype)
    return apply("norm", converted(x, dtype), ord=ord, axis=axis, keepdims=keepdims, dtype=dtype)


@rule("linalg.matrix_power")
def matrix_power(a: Tracer, n: int) -> Any:
    n = operator.index(n)
    if a.ndim < 2 or a.shape[-1] != a.shape[-2]:
        raise refusal(f"`matrix_power` needs square matrices, not the shape {a.shape}")
    if n == 0:
        return np.full_like(a, np.eye(a.shape[-1]))
    if n < 0:
        return matrix_power(np.linalg.inv(a), -n)
    if n == 1:
        return a
    even = matrix_power(a @ a, n // 2)
    return even @ a if n % 2 else even
