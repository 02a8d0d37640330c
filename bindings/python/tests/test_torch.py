"""The PyTorch functions, against finite differences and against PyTorch's own autograd."""

import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.autograd import grad, gradcheck, gradgradcheck
from torch.fx.experimental.proxy_tensor import make_fx
from torch.nn.functional import softplus
from torch.testing import assert_close

from gradfuse.torch import function

MISH = "x * tanh(softplus(x))"


def draw(*shapes, dtype=torch.float64):
    generator = torch.Generator().manual_seed(0)
    values = [torch.rand(shape, generator=generator, dtype=dtype) + 0.5 for shape in shapes]
    return [value.requires_grad_() for value in values]


@pytest.mark.parametrize(
    ("text", "shapes"),
    [
        (MISH, [(5,)]),
        ("x**y * z", [(2, 1, 3), (4, 1), ()]),
        ("a = sin(x * y); b = sum(a * x, axis=0); return a, b", [(3, 2), (2,)]),
        ("softmax(tanh(x @ w + b))", [(3, 2), (2, 4), (4,)]),
        ("grad(exp(x * y), x, order=2)", [(3,), (3,)]),
        ("x[1:] * x[:-1]**2", [(4,)]),
        ("solve(a + 3 * eye(len(a)), sort(b)) * cumsum(b)", [(3, 3), (3,)]),
        ("y = x * x; y[x.size // 2] *= x[0]", [(4,)]),
        ("y = x**3; y %= 10", [(1,)]),
        ('def f(a):\n  """x; y = (#"""\n  return a\neinsum("i,i->i", f(x), x)', [(2,)]),
    ],
)
def test_gradients_match_finite_differences(text, shapes):
    assert gradcheck(function(text), draw(*shapes))
    assert gradgradcheck(function(text), draw(*shapes))


def test_five_orders_with_heads_match_eager():
    def orders(f):
        x, scale, *heads = draw((2, 3), (3,), *[(2, 3)] * 5)
        value = f(x, scale)
        for head in heads:
            value, to_scale = grad(value, [x, scale], head * x, create_graph=True)
            yield value, to_scale

    fused = orders(function("x * tanh(softplus(scale * x))"))
    eager = orders(lambda x, scale: x * torch.tanh(softplus(scale * x)))
    assert_close(list(fused), list(eager), rtol=1e-10, atol=1e-12)


def test_the_twelfth_order_is_within_reach():
    [x] = draw((3,))
    value = function("exp(2 * x)")(x)
    for _ in range(12):
        [value] = grad(value.sum(), x, create_graph=True)
    assert_close(value, 2**12 * torch.exp(2 * x), rtol=1e-13, atol=0)


@pytest.mark.parametrize(
    "text",
    [
        "x**3",
        "y = x**3",
        "return x**3",
        "return(x**3)",
        "return x**3,",
        "[x**3]",
        "y, = [x**3]",
        "x = x * x * x",
        "a = x; x = 7; a**3",
        "y = x * x; y *= x",
        "x **= 3",
        "y = x * x; y ×= x",  # noqa: RUF001
        "(x >= 0) * x**3",
        "sum(x[None]**3, axis=0)",
        "y = (x  # not the end; return x = 1 (\n  **3) ;\n# nor this\n\n",
        "\ufeffy = x * \\\r\n x\r\n\u200breturn y * x\r\n",
        "returned = x**3; returned",
        "def cube(a):\n    b = a * a\n    return b * a\ncube(x)",
        "def cube(): return x**3\ny = cube()",
        "def grad(a): return a**3\ngrad(x)",
        "_out0 = x; _head0 = x; _dhead0 = x; _y = _out0 * _head0 * _dhead0",
    ],
)
def test_every_way_to_write_a_cube_has_its_derivatives(text):
    [x] = draw((3,))
    value = function(text)(x)
    for expected in [x**3, 3 * x**2, 6 * x, torch.full_like(x, 6)]:
        assert_close(value, expected, rtol=1e-14, atol=0)
        [value] = grad(value.sum(), x, create_graph=True)


@pytest.mark.parametrize(
    "text",
    [
        "x * y, x",
        "return x * y, x",
        "(a, b) = x * y, x",
        "x, y = x * y, x",
        "def both(a, b): return a * b, a\nboth(x, y)",
    ],
)
def test_the_heads_of_several_outputs_add_up(text):
    x, y, first, second = draw(*[(3,)] * 4)
    gradients = grad(function(text)(x=x, y=y), [x, y], [first, second])
    assert_close(gradients, (first * y + second, first * x), rtol=1e-14, atol=0)


def test_an_unused_output_adds_no_nan():
    x = torch.zeros(2, requires_grad=True)
    used, _ = function("return 2 * x, sqrt(x)")(x)
    assert grad(used.sum(), x)[0].tolist() == [2, 2]


def test_masks_and_unused_inputs_give_zeros():
    x, y = draw((3,), (2,))
    gradients = grad(function("unused = y; x > 1")(x=x, y=y).sum(), [x, y])
    assert [gradient.tolist() for gradient in gradients] == [[0, 0, 0], [0, 0]]


def test_numbers_indices_and_constants_mix_with_parameters():
    f = function("self * take(x, index)**2 * weight")
    index, weight = torch.tensor([2, 0, 2]), torch.tensor([1.0, 2.0, 3.0], dtype=torch.float64)
    assert gradgradcheck(lambda x: f(self=1.5, x=x, index=index, weight=weight), draw((3,)))


def test_each_set_of_gradients_has_one_backward_program():
    f = function("x * y")
    x, y = draw((3,), (3,))
    for _ in range(2):
        assert_close(grad(f(x, y.detach()).sum(), x), (y,))
        assert_close(grad(f(x.detach(), y).sum(), y), (x,))
    assert len(f._backwards) == 2


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
def test_a_narrow_input_computes_in_float32_and_gets_a_gradient_of_its_own_dtype(dtype):
    [x] = draw((4, 3), dtype=dtype)
    y = function("scale * x * x")(x=x.T, scale=2.0)
    assert_close(y, 2 * x.T.float() ** 2)
    assert_close(grad(y.sum(), x), (4 * x,))


def test_changing_an_input_before_the_backward_is_an_error():
    x = 2 * draw((3,))[0]
    y = function(MISH)(x)
    x += 1
    with pytest.raises(RuntimeError, match="inplace"):
        y.sum().backward()


def test_an_output_can_be_changed_in_place():
    [x] = draw((3,))
    assert_close(grad(function("x * x")(x).mul_(3).sum(), x), (6 * x,))


def test_a_function_pickles_after_a_backward():
    f, [x] = function(MISH), draw((3,))
    expected = grad(f(x).sum(), x)
    stored = pickle.dumps(f)
    assert b"gradfuse._" not in stored
    assert_close(grad(pickle.loads(stored)(x).sum(), x), expected, rtol=0, atol=0)


@pytest.mark.parametrize(
    ("x", "error", "words"),
    [
        (torch.ones(2, device="meta"), ValueError, "CPU, but the input `x` is on meta"),
        (torch.ones(2).to_sparse(), TypeError, "`x` must be dense"),
        (torch.ones(2, dtype=torch.complex64), TypeError, "`x` must hold real numbers"),
        ([1.0], TypeError, "`x` is a list"),
    ],
)
def test_other_devices_and_types_are_refused_by_name(x, error, words):
    with pytest.raises(error, match=words):
        function(MISH)(x)


@pytest.mark.parametrize(
    ("by_position", "by_name"),
    [([1], {}), ([1, 2, 3], {}), ([1, 2], {"x": 1}), ([1], {"z": 1})],
)
def test_wrong_arguments_are_refused(by_position, by_name):
    with pytest.raises(TypeError, match=r"takes \(x, y\)"):
        function("x * y")(*by_position, **by_name)


@pytest.mark.parametrize("outer", [torch.abs, torch.sgn, lambda y: (y - 1).abs() * y])
def test_a_head_that_pytorch_leaves_without_data_counts_as_zero(outer):
    def second(f):
        [x] = draw((1000,))
        [slope] = grad(outer(f(x)).sum(), x, create_graph=True)
        # Freed memory of the head's size, for an uninitialised one to show.
        torch.full_like(x, torch.nan)
        return grad((slope * x).sum(), x)

    assert_close(second(function("sin(x) * x")), second(lambda x: torch.sin(x) * x))


def test_lazy_zeros_and_negations_are_read_as_their_values():
    f = function("x + 1")
    assert f(torch._efficientzerotensor(3)).tolist() == [1, 1, 1]
    assert f(torch._neg_view(torch.ones(3))).tolist() == [0, 0, 0]


def test_an_input_can_still_be_resized():
    x = torch.ones(4)
    function("2 * x")(x)
    assert x.resize_(1000).shape == (1000,)


@pytest.mark.parametrize("number", [np.float64(2), np.float32(2), np.int64(2)])
def test_a_numpy_scalar_is_a_number_that_does_not_decide_the_dtype(number):
    x = torch.ones(3)
    assert_close(function("a * x")(number, x), 2 * x)


@pytest.mark.parametrize("mode", ["real", "fake"])
def test_a_trace_records_the_call_and_its_backward(mode):
    def slope(x):
        return grad(function("a * sin(x)")(2, x).sum(), x)[0]

    x, other = draw((3,), (3,))
    assert_close(make_fx(slope, tracing_mode=mode)(x)(other.detach()), 2 * torch.cos(other))


@pytest.mark.parametrize("context", [torch.inference_mode, torch.enable_grad])
def test_a_call_works_inside_a_compiled_function(context):
    f, x = function("a * sin(x)"), torch.ones(4)
    with context():
        y = torch.compile(lambda x: f(2, x + 1) + 1, backend="aot_eager")(x)
    assert_close(y, 2 * torch.sin(x + 1) + 1)


def test_the_package_itself_does_not_import_pytorch():
    code = "import sys, gradfuse; sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("mode", ["real", "fake"])
def test_a_recorded_call_can_be_differentiated(mode):
    f = function("return a * x**3, sin(x)")
    [x] = draw((3,))
    record = make_fx(lambda x: sum(f(2, x)) + x, tracing_mode=mode)(x.detach())
    [slope] = grad(record(x).sum(), x, create_graph=True)
    assert_close(slope, 6 * x**2 + torch.cos(x) + 1)
    assert_close(grad(slope.sum(), x)[0], 12 * x - torch.sin(x))


def test_a_numpy_scalar_made_inside_a_compiled_function_is_a_plain_number():
    f, x = function("a * x"), torch.ones(3)
    y = torch.compile(lambda x: f(np.sqrt(4.0), x) + 1, backend="eager")(x)
    assert_close(y, 3 * x)


def test_outputs_keep_their_types_and_integers_pass_no_gradient():
    [x] = draw((2000,), dtype=torch.bfloat16)
    f = function("y = astype(x * x, bfloat16); at = argmax(x); return y, at")
    for y, at in f(x), make_fx(lambda x: f(x), tracing_mode="fake")(x.detach())(x):
        assert_close((y, at), (x * x, x.argmax()))
        assert not at.requires_grad
        assert_close(grad(y.sum(), x)[0], 2 * x)


def test_a_function_pickled_by_the_first_release_opens_whole():
    f = pickle.loads((Path(__file__).parent / "released" / "function.pickle").read_bytes())
    x = torch.tensor([1.0, 2.0], requires_grad=True)
    [slope] = grad(f(2.0, x)[0], x, create_graph=True)
    assert (slope.tolist(), grad(slope.sum(), x)[0].tolist()) == ([6.0, 24.0], [12.0, 24.0])


def test_jit_names_the_releases_that_it_needs():
    code = "import torch, gradfuse.torch; torch.__version__ = '3.1.0'; gradfuse.torch.jit(abs)"
    run = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "need PyTorch 2.13 to 2.16, but this is 3.1.0" in run.stderr
