"""Derivatives, `vmap` and `scan` of plain functions, against closed forms and Python's loops."""

from collections import namedtuple

import numpy as np
import pytest
import scipy.optimize
from numpy.testing import assert_allclose, assert_array_equal

import gradfuse
from gradfuse import grad, hessian, jacobian, jit, jvp, laplacian, scan, value_and_grad, vjp, vmap

RNG = np.random.default_rng(0)
X, W = RNG.uniform(0.1, 0.9, (5, 3)), RNG.normal(size=(3, 3))
Pair = namedtuple("Pair", "left right")


def test_an_inner_derivative_sees_only_its_own_variable():
    assert grad(lambda x: x * grad(lambda y: x + y)(1.0))(1.0) == 1
    assert grad(lambda x: grad(lambda y: x * y * y)(x) * x)(3.0) == 54
    assert_allclose(jit(lambda x: grad(lambda a, b: np.sum(a * b * b))(x, x))(X), X * X)


def test_a_gradient_has_the_structure_and_the_dtypes_of_its_argument():
    def loss(parameters, scale):
        pair = parameters["pair"]
        return scale * np.sum(parameters["w"] * pair.left) + pair.right[0] ** 2

    parameters = {"w": X.astype("f4"), "pair": Pair(X[0], [3.0]), "none": None}
    gradient, of_scale = grad(loss, (0, -1))(parameters, 2.0)
    assert list(gradient) == ["w", "pair", "none"] and gradient["none"] is None
    assert_allclose(gradient["w"], np.float32(2 * np.tile(X[0], (5, 1))), strict=True)
    assert type(gradient["pair"]) is Pair and gradient["pair"].right == [6]
    assert_allclose(of_scale, np.sum(parameters["w"] * X[0]), strict=True)


def test_aux_comes_back_beside_the_derivative():
    def function(x):
        return x**3, {"twice": 2 * x, "name": "cube"}

    aux = {"twice": 4, "name": "cube"}
    assert value_and_grad(function, has_aux=True)(2.0) == ((8, aux), 12)
    assert hessian(function, has_aux=True)(2.0) == (12, aux)
    assert jvp(function, (2.0,), (0.5,), has_aux=True) == (8, 6, aux)
    value, back, extra = vjp(function, 2.0, has_aux=True)
    assert (value, back(0.5), extra) == (8, (6,), aux)


def test_sixteen_nested_gradients_are_one_jet():
    nested = function = lambda x: np.exp(np.sin(x)) / (1 + x * x)
    for _ in range(16):
        nested = grad(nested)
    assert_allclose(vmap(nested)(X[0]), vmap(grad(function, order=16))(X[0]), 1e-9)
    assert nested.dump("grad", "text", 0.5).count("\n") < 12 * 16**2


def test_operators_give_a_block_for_each_pair_of_leaves():
    def function(vector, number):
        return np.sum(vector**3) * number**2

    x = X[0]
    (both, mixed), (turned, last) = hessian(function, (0, 1))(x, 2.0)
    assert_allclose(both, np.diag(24 * x))
    assert_allclose([mixed, turned], [12 * x**2] * 2)
    assert_allclose(last, 2 * np.sum(x**3), strict=True)
    assert_allclose(laplacian(function, (0, 1))(x, 2.0), np.trace(both) + last)
    partials = jacobian(lambda p: (p["a"] @ W, p["b"]))({"a": x, "b": 1.0})
    assert_allclose(partials[0]["a"], W.T)
    assert_array_equal(partials[0]["b"], np.zeros(3), strict=True)
    assert partials[1]["b"] == 1


def test_tangents_are_matched_by_key():
    assert jvp(lambda p: p["a"] - p["b"], ({"a": 1.0, "b": 2.0},), ({"b": 1.0, "a": 0.0},))[1] == -1


def test_a_pullback_keeps_the_function_and_the_point_as_they_were():
    x, pullbacks = X[0].copy(), []
    for scale in 2.0, 3.0:
        pullbacks.append(vjp(lambda x: scale * x * x, x)[1])  # noqa: B023
    x[:] = 0
    assert_allclose([back(np.ones(3))[0] for back in pullbacks], [4 * X[0], 6 * X[0]])
    assert_allclose(vmap(pullbacks[0])(np.eye(3))[0], np.diag(4 * X[0]))


def test_vmap_follows_its_axes_into_containers():
    def function(pair, shift):
        return {"product": pair[0] * pair[1] + shift, "same": pair[1] * 2}

    result = vmap(function, ((1, None),), {"product": -1, "same": None})((X, 3.0), shift=W[0])
    assert_allclose(result["product"], X * 3 + W[0])
    assert result["same"] == 6


def test_vmap_gives_each_example_its_gradient():
    each = vmap(grad(lambda w, x: np.sum(np.tanh(x @ w))), (None, 0))(W, X)
    assert_allclose(each, X[:, :, None] / np.cosh(X @ W)[:, None] ** 2)


def looped(step, carry, xs):
    ys = []
    for x in xs:
        carry, y = step(carry, x)
        ys.append(y)
    return carry, np.stack(ys)


@pytest.mark.parametrize("first", [0, 1.0, np.float32(1)])
@pytest.mark.parametrize("dtype", ["f4", "f8", "i4"])
def test_a_carry_takes_the_dtype_that_a_python_loop_ends_with(first, dtype):
    def step(total, x):
        return total * 2 + x, x * total

    xs = (X[:, 0] * 10).astype(dtype)
    for got, want in zip(scan(step, first, xs), looped(step, first, xs), strict=True):
        assert_allclose(got, want, 1e-6, strict=True)


def test_scan_has_the_derivatives_of_the_loop_written_out():
    def loss(w, loop):
        def step(state, x):
            state += x
            return np.tanh(state @ w), np.sum(state**2)

        return np.sum(loop(step, w[0] * 1, X)[1])

    assert_allclose(hessian(lambda w: loss(w, scan))(W), hessian(lambda w: loss(w, looped))(W))


def test_scan_counts_without_arrays():
    last, counts = scan(lambda k, _: (k + 1, {"k": k}), 0, None, length=3)
    assert_array_equal(last, np.int64(3), strict=True)
    assert_array_equal(counts["k"], [0, 1, 2], strict=True)
    assert scan(lambda k, _: (k + 1, None), 5, None, length=0) == (5, None)


def test_a_custom_function_has_its_partials_at_every_order():
    def solved(x):
        w = np.log1p(x)
        for _ in range(8):
            w -= (w - x * np.exp(-w)) / (1 + w)
        return w

    lambert = gradfuse.custom(solved, lambda w, x: (np.exp(-w) / (1 + w),))
    assert_allclose(grad(lambert, order=4)(0.0), -64)
    scaled = gradfuse.custom(lambda a, b: a + b, lambda _, a, b: (b, 10))
    assert grad(lambda a, b: np.sum(scaled(a, b)), (0, 1))(2.0, np.array([3.0])) == (3, 10)


def test_scipy_minimises_rosenbrock():
    def rosenbrock(x):
        return np.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)

    start = np.full(30, 1.3)
    assert_allclose(hessian(rosenbrock)(start), scipy.optimize.rosen_hess(start), atol=1e-9)
    both = value_and_grad(rosenbrock)
    fit = scipy.optimize.minimize(both, start, (), "trust-exact", True, hessian(rosenbrock))
    assert_allclose(fit.x, 1, atol=1e-4)


def network(weights, x):
    for w in weights:
        x = np.tanh(x @ w)
    return x[0]


@pytest.mark.parametrize(
    "operator",
    [
        lambda u: lambda x: u(x) * grad(u)(x)[0],
        lambda u: laplacian(laplacian(u)),
        lambda u: laplacian(lambda x: grad(u)(x)[1]),
    ],
)
def test_a_network_under_vmap_never_forms_a_matrix_for_each_point(operator):
    def loss(weights, points):
        return np.mean(vmap(operator(lambda x: network(weights, x)))(points) ** 2)

    weights = [RNG.normal(size=shape) for shape in [(3, 32), (32, 32), (32, 32), (32, 2)]]
    dump = grad(loss).dump("grad", "text", weights, RNG.normal(size=(500, 3)))
    shapes = [line.split("]")[0].split("[")[-1] for line in dump.splitlines() if " = " in line]
    assert any(shape.startswith("500") for shape in shapes)
    assert not [shape for shape in shapes if shape.startswith("500") and shape.count("32") > 1]


def test_a_carry_that_is_only_collected_has_its_derivative():
    def delayed(scale):
        return scan(lambda last, x: (scale * x, last), 0.0, X[:, 0])[1]

    assert_allclose(delayed(2.0), [0, *2 * X[:-1, 0]])
    assert_allclose(jacobian(delayed)(2.0), [0, *X[:-1, 0]])


def test_a_carry_settles_where_all_floats_have_one_dtype():
    last = jit(lambda xs: scan(lambda _, x: (x, None), 0.0, xs)[0], dtype="f4")(np.arange(3))
    assert_array_equal(last, np.float32(2), strict=True)


def test_partials_may_call_their_own_function():
    sine = gradfuse.custom(np.sin, lambda _, x: (cosine(x),))
    cosine = gradfuse.custom(np.cos, lambda _, x: (-sine(x),))
    assert_allclose(vmap(grad(sine, order=7))(X[0]), -np.cos(X[0]))


def test_a_nested_call_takes_a_numpy_array_as_a_lone_one_does():
    look_up = vmap(lambda k, table: table.at[0].set(5)[k], (0, None))
    assert_array_equal(jit(lambda k: look_up(k, X[0]))(np.array([2, 0])), [X[0, 2], 5])
