"""Gradients of any order, fused and JIT-compiled to SIMD loops."""

from numpy.typing import DTypeLike

from . import _rules as _rules
from . import numpy as numpy
from ._compiled import Function, jit
from ._custom import custom
from ._derivatives import (
    grad,
    hessian,
    jacobian,
    jvp,
    laplacian,
    stop_gradient,
    value_and_grad,
    vjp,
)
from ._mapping import scan, vmap
from ._native import Benchmark, Check, Error, Program, ProgramWarning, clear_caches

__all__ = [
    "Benchmark", "Check", "Error", "Function", "Program", "ProgramWarning", "clear_caches",
    "compile", "custom", "grad", "hessian", "jacobian", "jit", "jvp", "laplacian", "scan",
    "stop_gradient", "value_and_grad", "vjp", "vmap",
]  # fmt: skip


def compile(text: str, *, dtype: DTypeLike | None = None, threads: int | None = None) -> Program:
    """Read program text. Machine code is made at the first call that needs it.

    `dtype`, float32 or float64, is that of every call. By default a call is float32 where it has
    float arrays and none is float64, else float64. `threads` is the most that one call uses, by
    default `RAYON_NUM_THREADS`, else the number of cores.

    >>> compile("slope = grad(x**3, x)")(x=[1.0, 2.0])
    {'slope': array([ 3., 12.])}
    """
    return Program(text, dtype, threads)
