"""What a traced array takes of NumPy, SciPy and SymPy, beside what the random functions try."""

import functools
import math
import operator
import pickle
import re
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
import scipy.linalg
import scipy.special
import sympy
from numpy.testing import assert_allclose, assert_array_equal

import gradfuse
import gradfuse.numpy as gnp
from gradfuse._rules import pointwise
from gradfuse._rules.dispatch import RULES

ROOT = Path(__file__).parents[3]
RNG = np.random.default_rng(0)
X = RNG.uniform(0.1, 0.9, (4, 4))
POSITIVE = X @ X.T + np.eye(4)
POINTS = np.array([-np.inf, -7.5, -2, -0.75, -0.0, 0, 0.25, 0.5, 1, 1.5, 6, np.inf, np.nan])


def as_numpy(function, *args, rtol=1e-12):
    got, want = gradfuse.jit(function)(*args), function(*args)
    assert type(got) is type(want)
    for ours, theirs in zip(got, want, strict=True) if isinstance(want, tuple) else [(got, want)]:
        assert_allclose(ours, theirs, rtol, strict=True)


def listed(module):
    """The names in the manual's table for a module."""
    manual = (ROOT / "docs/python.md").read_text()
    table = manual.split(f"| kind | in `{module}` |")[1].split("\n\n")[0]
    return [name for run in re.findall("`(.*?)`", table) for name in run.split() if "=" not in name]


@pytest.mark.parametrize("module", [np, scipy.special])
def test_the_manual_lists_each_ufunc_that_can_be_traced(module):
    found = [operator.attrgetter(name)(module) for name in listed(module.__name__)]
    rules = pointwise.NUMPY if module is np else pointwise.SPECIAL
    assert {it.__name__ for it in found if isinstance(it, np.ufunc)} == set(rules)
    assert all(it in RULES for it in found if not isinstance(it, np.ufunc))


def ufuncs(module, rules):
    found = [getattr(module, name) for name in rules]
    return [it for it in found if not it.signature and "d" in "".join(it.types)]


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(
    "ufunc", ufuncs(np, pointwise.NUMPY) + ufuncs(scipy.special, pointwise.SPECIAL), ids=str
)
def test_each_ufunc_has_numpy_s_values_over_the_whole_line(ufunc):
    # At poles and infinities `betaln` has the limit or NaN, where SciPy's may have the other.
    points = POINTS[(POINTS > 0) & (np.inf > POINTS)] if ufunc is scipy.special.betaln else POINTS
    operands = [points] if ufunc.nin == 1 else [points[:, None], points]
    got, want = gradfuse.jit(ufunc)(*operands), ufunc(*operands)
    assert_allclose(got, want, 1e-13, 1e-15, strict=True)


@pytest.mark.parametrize(
    "function",
    [
        np.linalg.det,
        np.linalg.inv,
        np.linalg.slogdet,
        np.linalg.cholesky,
        lambda a: np.linalg.cholesky(a, upper=True),
        lambda a: np.linalg.solve(a, X[0]),
        lambda a: np.linalg.solve(X, a),
        lambda a: np.linalg.matrix_power(a, -5),
        lambda a: np.linalg.multi_dot([a, X, a[0]]),
        lambda a: (np.vecdot(a, X), np.matvec(a, X[0]), np.vecmat(X[0], a)),
        lambda a: np.bincount([0, 2, 2, 1], a[0], 5),
        lambda a: np.unstack(a, axis=1),
        lambda a: np.broadcast_arrays(a[0], X),
        lambda a: np.lib.stride_tricks.sliding_window_view(a[0], 2) * 1,
        lambda a: np.logaddexp.accumulate(a),
        lambda a: np.array([a[0, 0], 2], like=a),
        lambda a: np.full(3, a[0, 0], like=a),
    ],
)
def test_functions_of_matrices(function):
    as_numpy(function, POSITIVE)


def test_a_float32_is_rounded_at_each_step_of_a_float64_call():
    as_numpy(lambda a, b: (a + 1e8 - 1e8 + b, a > 0.1), np.float32([0.1, 3]), np.zeros((9, 2)))


def test_python_numbers_and_integers_keep_their_digits_in_a_float32_call():
    x = np.ones(100, "f4")
    as_numpy(lambda x, beta: x * (1 - beta * beta), x, 1 - 1e-9, rtol=0)
    as_numpy(lambda x, k: (x, (k + 2) / 1), x, np.array([2**40 + 1]), rtol=0)


def test_bfloat16_stays_bfloat16():
    x = np.array([1.5, 300, 7], ml_dtypes.bfloat16)
    assert_array_equal(gradfuse.jit(lambda x: x * x + x)(x), x * x + x, strict=True)


def test_dtype_replaces_that_of_every_float():
    inner = gradfuse.jit(lambda x, k: (x * np.sqrt(2) + X[0], k + 1), dtype="float32")
    for function in inner, gradfuse.jit(lambda x, k: inner(x, k)):
        floats, integers = function(X[1], np.arange(2))
        assert_allclose(floats, np.float32(X[1] * np.sqrt(2) + X[0]), 1e-6, strict=True)
        assert_array_equal(integers, [1, 2], strict=True)


def test_writes_show_through_views_in_both_directions():
    def function(x):
        y = x * 2
        row, column, turned = y[0], y[:, 1], y.T
        row *= 3
        y[2][1:] = column[:3]
        y[[0, 1]] = y[[1, 0]]
        return y, row, column, turned

    as_numpy(function, X)


def test_at_adds_for_each_repeat_and_leaves_its_array():
    def function(x, k):
        return x.at[k, k].add(1.0), x.at[:, k].add(X[:, :3]), x.at[x > 0.5].set(0.0), x

    k = np.array([1, 3, 1])
    diagonal, columns, masked, same = gradfuse.jit(function)(X, k)
    assert_array_equal(diagonal, X + np.diag([0, 2, 0, 1]))
    assert_allclose(columns - X, np.c_[0 * X[0], X[:, 0] + X[:, 2], 0 * X[0], X[:, 1]], atol=1e-15)
    assert_array_equal(masked, np.where(X > 0.5, 0, X))
    assert_array_equal(same, X)


def test_gradfuse_numpy_makes_arrays_that_hold_traced_values():
    def function(a, k):
        y = gnp.zeros((2, 2))
        y[0] = gnp.array([a, 2 * a])
        y += gnp.eye(2) + gnp.full(2, a)
        return y, gnp.asarray(X)[k] * gnp.pi

    as_numpy(function, 1.5, 2)


@pytest.mark.parametrize("axis", [None, 0, -1])
@pytest.mark.parametrize("name", ["logsumexp", "softmax", "log_softmax"])
def test_gradfuse_numpy_has_scipy_s_reductions(name, axis):
    ours, want = getattr(gnp, name), getattr(scipy.special, name)(X, axis)
    assert_allclose(ours(X, axis), want, 1e-14, strict=True)
    assert_allclose(gradfuse.jit(lambda x: ours(x, axis))(X), want, 1e-14, strict=True)


def test_gradfuse_numpy_has_polygamma_and_triangular_solves():
    assert_allclose(gnp.polygamma(2, X), scipy.special.polygamma(2, X), 1e-13)
    want = scipy.linalg.solve_triangular(POSITIVE, X, "T", lower=True)
    assert_allclose(gnp.solve_triangular(POSITIVE, X, "T", lower=True), want, 1e-12)


def test_sympy_s_formulas_differentiate():
    x = sympy.Symbol("x", positive=True)
    formula = sympy.Piecewise((sympy.erf(x) * sympy.cot(x), x < 0.5), (sympy.gamma(x), True))
    third = gradfuse.vmap(gradfuse.grad(sympy.lambdify(x, formula), order=3))
    assert_allclose(third(X[0]), [float(formula.diff(x, 3).subs(x, at)) for at in X[0]], 1e-10)
    names = {name: getattr(gnp, name) for name in ("array", "logical_and", "logical_or")}
    bump = sympy.Piecewise((x**2, (x > 1) & (x < 4)), (0, True))
    matrix = sympy.lambdify(x, sympy.Matrix([[bump, 1]]), [names, "scipy", "numpy"])
    assert_array_equal(gradfuse.jacobian(matrix)(3.0), [[6, 0]])


@pytest.mark.parametrize("page", ["README.md", "docs/python.md"])
def test_the_manual_s_code_runs(page):
    blocks = re.findall("```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
    blocks = [block for block in blocks if "import torch" not in block]
    assert blocks
    exec("\n".join(blocks), {})


def test_gradfuse_numpy_computes_what_is_known_until_a_traced_value_is_written():
    def function(x):
        grid = gnp.linspace(0, 1, 4)
        is_fixed = gnp.zeros(4, bool)
        is_fixed[0] = True
        stiffness = gnp.zeros_like(gnp.outer(grid, grid))
        first_row = stiffness[0]
        for element in gnp.array([[0, 1], [1, 2], [2, 3]]):
            stiffness[np.ix_(element, element)] += x[0, element[0]] * np.linalg.eigh(gnp.eye(2))[1]
        total = alias = gnp.zeros(())
        total += gnp.linalg.norm([x[0, 0], math.hypot(*grid)])
        return stiffness[~is_fixed], first_row, alias * 1, x[: gnp.array([2, 3])[0]]

    as_numpy(function, X)


def test_a_known_array_outlives_its_trace():
    table = functools.cache(lambda: gnp.arange(3.0))
    for scale in 2.0, np.float32(3):
        as_numpy(lambda scale: table()[::-1] * scale, scale)
    assert_array_equal(table() + 1, [1.0, 2, 3], strict=True)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(
    ("function", "argument"),
    [
        (lambda k: np.arctan2(-k, -1), np.array([0, 1])),
        (lambda k: np.clip(np.arange(250, dtype="u1"), 0, k), 400),
        (lambda x: scipy.special.gamma(x).astype(int), np.arange(1.0, 16)),
        (lambda x: np.interp(x, [0, 1, 2, 3, np.inf], [1, np.nan, 3, 4, 4]), POINTS),
        (lambda x: x**0.5, POINTS),
        (lambda x: scipy.special.rel_entr(x + 2, x), 1e12 / 3),
        (lambda k: np.exp2(np.ones_like(k) % 0), np.arange(2)),
        (lambda x: np.isclose(x, [1, 2]), np.array([1.0, 3])),
        (lambda x: np.float32(2) * round(x), 2.5),
        (lambda flag: X * 2 if flag is True else X, True),
    ],
)
def test_corners_of_numpy(function, argument):
    as_numpy(function, argument)


def test_the_square_of_a_length_has_no_kink():
    for length in np.linalg.norm, lambda w: np.hypot(*w):
        hessian = gradfuse.hessian(lambda w, length=length: length(w) ** 2)
        assert_array_equal(hessian(np.zeros(2)), 2 * np.eye(2))
        assert_array_equal(hessian(np.zeros(2, "f2")), 2 * np.eye(2))


def test_known_arrays_have_numpy_s_own_methods():
    def function(x):
        turned = gnp.zeros((3, 2)).T.copy()
        turned.ravel()[1] = 5
        rows = gnp.arange(8.0).reshape(4, 2)
        gnp.random.seed(1)
        gnp.random.shuffle(rows)
        roots = gnp.sqrt([1.0, 4]).astype("f4", order="C")
        roots[0] = x
        return turned, rows, roots, x * (4 in rows)

    as_numpy(function, 2.0)
    assert pickle.loads(pickle.dumps(gnp.linalg.norm)) is gnp.linalg.norm
