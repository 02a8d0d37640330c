"""What cannot be traced is an error at the user's line that says what to write."""

import math
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.special
import scipy.stats

import gradfuse
import gradfuse.numpy as gnp
from gradfuse import grad, jit, jvp, scan, vmap

X = np.random.default_rng(0).uniform(0.1, 0.9, (5, 7))


def leaked():
    kept = []
    jit(lambda x: kept.append(x * 2) or x)(X)
    return kept[0]


LEAKED = leaked()


def from_a_step(x):
    kept = []
    scan(lambda total, row: (total, kept.append(row)), 0.0, x)
    return kept[0]


def shown_through(view, write_to_view):
    def function(x):
        y = x * 2
        other = view(y)
        (other if write_to_view else y)[0] = 1
        return y, other

    return function


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (lambda x: x if x.sum() > 0 else -x, "np.where"),
        (lambda x: max(x[0, 0], 0), "np.maximum"),
        (lambda x: math.exp(x[0, 0]), "np.exp"),
        (lambda x: np.zeros(x.argmax()), "static_argnums"),
        (lambda x: x[: x.argmax()], r"np.arange\(length\)"),
        (lambda x: np.array([x[0, 0], 1]), "gradfuse.numpy"),
        (lambda x: X[x.argmax(0)], r"asarray\(a\)\[i\]"),
        (lambda x: np.zeros(3).__setitem__(0, x[0, 0]), "gradfuse.numpy.zeros"),
        (lambda x: np.zeros(7).__iadd__(x[0]), "gradfuse.numpy.zeros"),
        (lambda x: np.fft.fft(x), "numpy.fft.fft"),
        (lambda x: scipy.special.airy(x), "airy"),
        (lambda x: np.sum(x, initial=1), "initial"),
        (lambda x: x[x > 0.5], "np.where"),
        (lambda x: np.where(x > 0.5), "np.where"),
        (lambda x: x[0.5], "integers"),
        (lambda x: x * 1j, "real numbers"),
        (lambda x: [0.0] * x.argmax(), "static_argnums"),
        (lambda x: scipy.stats.norm.cdf(x), "formula"),
        (lambda x: gradfuse.custom(np.isnan, lambda _, x: (x,))(x), "must give floats"),
        (lambda x: x[[True, False]], "does not fit"),
        (lambda x: x + x.T, r"\[5, 7\] and \[7, 5\]"),
        (lambda x: x[x.argmax() + 5], "out of range"),
        (lambda x: x.__setitem__(0, 1), r"x.copy\(\)"),
        (lambda x: (y := x * 2, vmap(lambda row: y.__iadd__(row))(x)), "from outside"),
        (lambda x: (n := gnp.zeros(1), vmap(lambda _: n.__iadd__(1))(x)), "from outside"),
        (lambda x: x + LEAKED, "kept past its trace"),
        (lambda x: from_a_step(x) * 2, "kept past its trace"),
        (lambda x: grad(np.sin)(x), "jacobian"),
        (lambda x: grad(np.sum, order=2)(x), "hessian"),
        (lambda x: grad(np.sin)(1), "2.0 for 2"),
        (lambda x: grad(np.sum, argnums=1)(x), "1 positional"),
        (lambda x: grad(np.sum, has_aux=True)(x), "return a pair"),
        (lambda x: jvp(np.sin, (x,), (x[0],)), "same shapes"),
        (lambda x: vmap(np.add)(x, 1.0), "None in `in_axes`"),
        (lambda x: vmap(np.add, (0,))(x, x), "one structure"),
        (lambda x: vmap(np.add)(x, x.T), "one extent"),
        (lambda x: vmap(np.sin, out_axes=None)(x), "one row"),
        (lambda x: scan(lambda total, row: (total + row, None), 0.0, x), "keep its shape"),
        (lambda x: scan(lambda total, row: total, 0.0, x), "return a pair"),
        (lambda x: scan(lambda total, row: (total, row), 0.0, x, length=2), "number of steps"),
    ],
)
def test_the_error_names_the_line_and_the_remedy(function, words):
    with pytest.raises(gradfuse.Error, match=words) as caught:
        jit(function)(X)
    line = function.__code__.co_firstlineno
    assert caught.value.line == line and f"test_refusals.py:{line}" in str(caught.value)
    assert jit(np.negative)(1.0) == -1


@pytest.mark.parametrize(
    ("view", "write_to_view"), [(np.transpose, True), (np.ravel, True), (np.ravel, False)]
)
def test_a_write_that_cannot_be_followed_is_refused(view, write_to_view):
    with pytest.raises(gradfuse.Error, match=r"share its memory(.|\n)*\.copy"):
        jit(shown_through(view, write_to_view))(X)


def test_a_traced_value_is_refused_after_its_trace_and_on_another_thread():
    for use in np.sin, float, jit(np.sin):
        with pytest.raises(gradfuse.Error, match="kept past its trace"):
            use(LEAKED)
    with ThreadPoolExecutor(1) as pool, pytest.raises(gradfuse.Error, match="another thread"):
        jit(lambda x: pool.submit(np.sin, x).result())(X)


def test_an_argument_that_is_no_array_is_refused():
    with pytest.raises(TypeError, match="static_argnums"):
        jit(lambda f: f(1.0))(np.sin)
    endless = []
    endless.append(endless)
    with pytest.raises(ValueError, match="holds itself"):
        jit(len)(endless)


def test_a_result_that_is_no_array_is_refused():
    with pytest.raises(gradfuse.Error, match=r"`out\[1\]` is a set"):
        jit(lambda x: (x, {1}))(X)
    with pytest.raises(gradfuse.Error, match="no array"):
        jit(lambda x: None)(X)


def test_the_user_s_own_exception_passes_through_every_transform():
    def step(total, row):
        raise KeyError("mine")

    with pytest.raises(KeyError, match="mine"):
        vmap(grad(lambda x: scan(step, 0.0, x)[0]))(X)


def test_a_refusal_that_the_function_catches_still_fails_it():
    def guarded(x):
        try:
            return math.exp(x)
        except Exception:
            return 1e10

    with pytest.raises(gradfuse.Error, match="as a Python number"):
        jit(guarded)(1.0)


def test_a_change_to_a_container_must_be_returned():
    def step(parameters, gives_them):
        parameters["w"] = parameters["w"] - 1
        return parameters if gives_them else 0.0

    assert jit(step)({"w": 3.0}, True) == {"w": 2}
    with pytest.raises(gradfuse.Error, match=r"sets `parameters\['w'\]`"):
        jit(step)({"w": 3.0}, False)


def test_a_uint64_argument_must_be_cast_before_the_call():
    with pytest.raises(gradfuse.Error, match=r"(?s)`counts` is uint64.*before the call"):
        jit(lambda counts: counts.astype(np.int64))(np.uint64([1, 0]))
