"""Products, solves and determinants."""

from typing import Any

import numpy as np

from .registry import Context, builtin, pointwise, rule, scaled, with_gradient_of

# Above this, the engine has no derivative of a determinant that is 0.
_LARGEST_POLYNOMIAL = 4

pointwise("mm", "bmm", "mv", "dot", "vdot", operands=2)(np.matmul)
pointwise("trace")(np.trace)
pointwise("linalg_cross", operands=2)(lambda a, b, dim=-1: np.cross(a, b, axis=dim))


def _added(x: Any, product: Any, beta: float = 1, alpha: float = 1) -> Any:
    """With a `beta` of 0, even a NaN in `x` is left out."""
    return scaled(product, alpha) + scaled(x, beta) if beta else scaled(product, alpha)


pointwise("addmm", "addmv", "baddbmm", operands=3)(lambda x, a, b, **by: _added(x, a @ b, **by))
pointwise("addbmm", operands=3)(lambda x, a, b, **by: _added(x, (a @ b).sum(0), **by))
pointwise("addr", operands=3)(lambda x, a, b, **by: _added(x, np.outer(a, b), **by))


@rule("_linalg_check_errors")
def check_errors(*_: Any, **__: Any) -> Any:
    """A call with a failure to report is left to PyTorch, by `_succeeding`."""
    return ()


def _succeeding(context: Context, result: Any, by_products: int = 0) -> Any:
    """The result, by-products that cannot be used, and the code for success."""
    context.require(np.isfinite(result), "a matrix is singular, or not positive definite")
    return result, *[None] * by_products, np.int32(0)


@rule("linalg_inv_ex")
def inverse(context: Context, a: Any, check_errors: bool = False) -> Any:
    return _succeeding(context, np.linalg.inv(a))


@rule("_linalg_solve_ex")
def solve(context: Context, a: Any, b: Any, left: bool = True, check_errors: bool = False) -> Any:
    if b.ndim == 1 or b.shape == a.shape[:-1]:
        return _succeeding(context, np.linalg.solve(a, b[..., None]), 2)
    return _succeeding(
        context, np.linalg.solve(a, b) if left else np.linalg.solve(a.mT, b.mT).mT, 2
    )


@rule("linalg_cholesky_ex")
def cholesky(context: Context, a: Any, upper: bool = False, check_errors: bool = False) -> Any:
    """PyTorch reads one triangle, but shares the gradient between both."""
    factor = builtin("cholesky", with_gradient_of(a, (a + a.mT) / 2), lower=not upper)
    context.require(np.diagonal(factor, 0, -2, -1) > 0, "a matrix is not positive definite")
    return _succeeding(context, factor)


def _substituted(context: Context, a: Any, b: Any, **options: Any) -> Any:
    """With a 0 on the diagonal, which results are finite depends on the order of the work."""
    result = builtin("solve_triangular", a, b, **options)
    context.require(np.isfinite(result), "a triangular matrix is singular")
    return result


@rule("linalg_solve_triangular")
def solve_triangular(
    context: Context, a: Any, b: Any, upper: bool, left: bool = True, unitriangular: bool = False
) -> Any:
    options = {"lower": not upper, "unit_diagonal": unitriangular}
    if left:
        return _substituted(context, a, b, **options)
    return _substituted(context, a, b.mT, trans=1, **options).mT


@rule("cholesky_solve")
def cholesky_solve(context: Context, b: Any, factor: Any, upper: bool = False) -> Any:
    lower = factor.mT if upper else factor
    half = builtin("solve_triangular", lower, b, lower=True)
    return _substituted(context, lower, half, trans=1, lower=True)


@rule("_linalg_det")
def determinant(context: Context, a: Any) -> Any:
    result = np.linalg.det(a)
    if a.shape[-1] > _LARGEST_POLYNOMIAL:
        context.require(result != 0, "a determinant is 0")
    return result, None, None


rule("_linalg_slogdet")(lambda _, a: (*np.linalg.slogdet(a), None, None))
