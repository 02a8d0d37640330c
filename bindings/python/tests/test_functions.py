"""A compiled function: when it is traced, what it reads, how it pickles, and what it shows."""

import multiprocessing
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor

import cloudpickle
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gradfuse
from gradfuse import grad, hessian, jit

X = np.random.default_rng(0).uniform(0.1, 0.9, (5, 7))


def counted(function, **options):
    """The compiled function, and a list that grows with each trace."""
    traces = []

    def counting(x, setting=None):
        traces.append(setting)
        return function(x, setting)

    return jit(counting, **options), traces


def test_only_new_shapes_and_dtypes_are_traced():
    function, traces = counted(lambda x, a: a * x / len(x))
    for x, a in (X, 1.0), (X, 2.0), (X[:3], 2.0), (X[::-1], 3.0), (X.astype("f4"), 3.0):
        assert_allclose(function(x, a), a * x / len(x), strict=True)
    assert len(traces) == 3


def test_a_python_number_is_told_from_a_numpy_one():
    function, x = jit(lambda x, a: x * a), np.ones(2, "i1")
    for a in 2, 2.0, True, np.int64(2), np.float64(2), np.float32(2), np.True_, np.array(2):
        assert_array_equal(function(x, a), x * a, strict=True)


def test_each_static_value_has_its_own_trace():
    function, traces = counted(lambda x, setting: x, static_argnums=1)
    settings = [1, 1.0, True, 0.0, -0.0, (1,), (1.0,), [1], "a", "b", None, {"a": 1}, np.sin]
    for setting in settings * 2:
        function(X, setting)
    function(X, setting=1)
    assert list(map(repr, traces)) == list(map(repr, [*settings, 1]))
    with pytest.raises(TypeError, match="static argument must be hashable"):
        function(X, X)


def test_a_static_argument_may_be_named():
    function = jit(lambda x, count, *, copies: np.tile(x[:count], copies), ("count", "copies"))
    assert function(X[0], 2, copies=3).shape == function(X[0], copies=2, count=3).shape == (6,)


def test_a_transform_keeps_the_options_of_the_function_inside():
    power = jit(lambda x, n: sum(x**k for k in range(n)), 1, "float32")
    assert_array_equal(grad(power)(2.0, 3), np.float32(5), strict=True)


def test_containers_with_the_same_leaves_are_told_apart():
    same = jit(lambda tree: tree)
    for tree in (1.0, 2.0), [1.0, 2.0], {"a": 1.0, "b": 2.0}, {"b": 1.0, "a": 2.0}, [[1.0], 2.0]:
        assert same(tree) == tree


def test_an_array_that_is_closed_over_is_read_as_the_trace_uses_it():
    table = np.arange(1000.0)

    def function(x):
        first = x * table
        table[:] += 1
        return first, x * table + x * table

    compiled = jit(function)
    for _ in range(2):
        first, second = compiled(2.0)
        assert_array_equal([first[:2], second[:2]], [[0, 2], [4, 8]])
    assert compiled.dump("graph", "text", 2.0).count("= input") == 3


def test_results_are_separate_and_outlive_later_calls():
    function, x = jit(lambda x: (x, x, np.exp(x))), np.linspace(0, 1, 100_000)
    first, second, third = function(x)
    function(-x)
    first[:] = 7
    assert_array_equal(second, x)
    assert_allclose(third, np.exp(x))


def test_threads_trace_at_once():
    function = grad(lambda x: sum(np.sum(x * k) for k in range(20)))
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(lambda count: function(np.ones(count)), range(1, 300)))
    assert all((result == 190).all() for result in results)


@jit
@grad
def slope(x, power=3):
    """Of a power."""
    return x**power


def test_a_function_keeps_its_name_and_its_docstring():
    assert (slope.__name__, slope.__doc__) == ("slope", "Of a power.")
    assert repr(slope) == "jit(grad(slope))"


def test_a_method_can_be_compiled():
    class Model:
        scale = 3

        def apply(self, x):
            return self.scale * x

        apply = jit(apply, static_argnums=0)

    assert Model().apply(2.0) == 6


def test_a_function_pickles():
    assert pickle.loads(pickle.dumps(jit(hessian(np.prod))))(np.array([2.0, 5]))[0, 1] == 1
    assert pickle.loads(cloudpickle.dumps(grad(lambda x: x * x)))(4.0) == 8
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        assert pool.map_async(slope, [1.0, 2.0]).get(60) == [3, 12]


def test_the_least_integer_is_traced_as_the_others_are():
    following = gradfuse.jit(lambda n: n + 1)
    assert [following(n).item() for n in (-(2**63), 2**53)] == [1 - 2**63, 2**53 + 1]


def test_a_matrix_is_refused_after_a_plain_array_too():
    square = gradfuse.jit(lambda a: a * a)
    square(np.eye(2))
    with pytest.raises(TypeError, match=r"np\.matrix"):
        square(np.eye(2).view(np.matrix))


def test_a_mask_goes_to_out():
    def rotated(x):
        mask = x > 0
        return np.concatenate([mask[1:], mask[:1]], out=mask.copy())

    assert gradfuse.jit(rotated)(np.array([1.0, -1, 1])).tolist() == [False, True, True]


def test_an_error_has_its_file_and_line():
    for fault in (lambda x: x @ x), (lambda x: x if x[0, 0] else -x):
        with pytest.raises(gradfuse.Error) as caught:
            gradfuse.jit(fault)(np.ones((2, 3)))
        assert (caught.value.place, caught.value.line) == (__file__, fault.__code__.co_firstlineno)


def test_a_pickle_names_no_private_module():
    stored = pickle.dumps(gradfuse.vmap(grad(gradfuse.numpy.sin)))
    assert b"gradfuse._" not in stored and b"_Ufunc" not in stored
    assert_allclose(pickle.loads(stored)(X[0]), np.cos(X[0]))


def test_dumps_and_explanations_name_the_python_line():
    function, line = grad(lambda x: np.sum(np.sqrt(x - 0.5))), sys._getframe().f_lineno
    assert f"test_functions.py:{line}" in function.dump("grad", "text", X)
    assert f"test_functions.py:{line}" in function.explain_nan(X)
    assert function.explain_nan(X + 1) is None


def test_bench_and_check_take_the_arguments_of_a_call():
    program = gradfuse.compile("grad(sum(tanh(x)), x)")
    for compiled in grad(lambda x: np.sum(np.tanh(x))), program:
        args, kwargs = ((), {"x": X}) if compiled is program else ((X,), {})
        benchmark, check = compiled.bench(*args, **kwargs), compiled.check(*args, **kwargs)
        assert (
            benchmark.fused_seconds > 0
            and benchmark.unfused_seconds > 0
            and "speed-up" in str(benchmark)
        )
        assert check and check.passed and "passed" in str(check)
    assert "nan" in program.explain_nan(x=np.nan)


def test_check_finds_a_wrong_partial():
    assert not grad(gradfuse.custom(np.sin, lambda _, x: (np.sin(x),))).check(0.3)


def test_a_warning_points_at_the_python_line():
    with pytest.warns(gradfuse.ProgramWarning, match=r"`p\[1\]`") as caught:
        _, line = grad(lambda p: p[0] ** 2)([1.0, 2.0]), sys._getframe().f_lineno
    assert [(it.filename, it.lineno) for it in caught] == [(__file__, line)]
