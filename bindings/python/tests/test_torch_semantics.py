"""Compiled PyTorch code has eager's values, gradients, aliasing and effects."""

from pathlib import Path

import pytest
import torch
from eager import as_eager, by_dynamo, by_jit, gradients, leaf, slope
from torch import nn
from torch.autograd import forward_ad, grad
from torch.nn import functional as F

import gradfuse

pytestmark = pytest.mark.usefixtures("doubles")

CASES, WITHOUT_DYNAMO, LEFT = [], [], []


def case(*shapes, to=CASES):
    """Enters a function of leaves that have these shapes."""

    def enter(function):
        def make():
            return function, lambda: [leaf(*shape) for shape in shapes]

        to.append(pytest.param(make, id=function.__name__))
        return function

    return enter


def maker(make, to=CASES):
    to.append(pytest.param(make, id=make.__name__))


def network(*widths):
    first, hidden, last = widths
    return nn.Sequential(nn.Linear(first, hidden), nn.Tanh(), nn.Linear(hidden, last))


@maker
def laplacian_of_a_network():
    net = network(2, 5, 1)

    def loss(x):
        first = slope(net(x), x)
        return sum(slope(first[:, k], x)[:, k] for k in range(2)).square().mean()

    return loss, lambda: [leaf(7, 2)], list(net.parameters())


@maker
def descent_inside():
    start = [leaf(3, 2), leaf(2)]

    def loss(x):
        weights = start
        for _ in range(2):
            steps = grad((x @ weights[0] + weights[1]).sin().sum(), weights, create_graph=True)
            weights = [w - 0.1 * step for w, step in zip(weights, steps, strict=True)]
        return (x @ weights[0] * weights[1]).sum()

    return loss, lambda: [torch.randn(4, 3)], start


@maker
def forces_along_edges():
    def forces(at, pairs):
        lengths = (at[pairs[0]] - at[(pairs[1] + 1) % 5] + 0.1).norm(dim=-1)
        energies = torch.zeros(5).index_add(0, pairs[0], lengths.exp())
        return slope(energies**2, at)

    return forces, lambda: [leaf(5, 3), torch.randint(5, (2, 9))]


@maker
def norms_and_dropout():
    net = nn.Sequential(nn.Linear(3, 4), nn.BatchNorm1d(4), nn.Dropout(0.3), nn.GroupNorm(2, 4))
    return net, lambda: [torch.randn(6, 3)], [*net.parameters(), *net.buffers()]


@maker
def written_inputs():
    def function(x, state, h):
        y = (x + state).sin() + h
        state[1:].mul_(0.5).add_(x.detach()[1:])
        h.add_(x.cos())
        return y, state[0]

    return function, lambda: [leaf(4), torch.randn(4), leaf(4).sin()]


@maker
def strided_and_empty_inputs():
    def arguments():
        return [leaf(4, 6)[::2, 1:4].T, leaf(1).expand(2), leaf(0, 3), leaf()]

    return lambda a, b, c, d: (a * b * d + c.sum(), c * 2), arguments


@maker
def large_integers():
    def function(x, k):
        return k + 1, k // 3, x.argmax(), x > 0, x * (k % 5)

    return function, lambda: [leaf(2), torch.tensor([2**53 + 2, -7])]


@maker
def kinks():
    def function(x):
        bounded = (
            x.clamp(-1, 1),
            x.clamp(min=0),
            x.clamp(-x.abs(), x + 7),
            F.hardtanh(x),
            F.relu6(x),
        )
        ties = x.amax(), x.max(0).values, torch.fmax(x, -x), torch.maximum(x, -x)
        zeros = x.abs() ** 2, F.elu(x), F.selu(x), x[1:3].norm(), torch.atan2(x, x), x.sign()
        return *bounded, *ties, *zeros

    return function, lambda: [torch.tensor([-1.0, 0, 0, 1, 6, 6], requires_grad=True)]


@maker
def transforms_of_a_network():
    net = network(2, 4, 1)

    def function(x):
        return torch.func.vmap(torch.func.hessian(lambda row: net(row).sum()))(x)

    return function, lambda: [torch.randn(3, 2)], list(net.parameters())


@case([4])
def chained_results(x):
    a = x.sin()
    b = a * x
    return a, b, (a * b.cos()).sum(), slope(b, x) * a


@case([4, 2])
def results_that_are_views(x):
    column, h = x[:, 0], x.sin()
    row = h[1]
    return column, row, row[:1], h.T, (column.sum() * row).sin() + row[:1], x, h.detach()


@case([4])
def equal_values_are_different_variables(x):
    a, b, c, d = x.sin(), x.sin(), x.clone(), x.view_as(x)
    y = a * b**2 * c**3 * d**4
    return slope(y, a) + slope(y, c) + slope(y, d)


@case([4])
def stopped_gradients(x):
    with torch.no_grad():
        scale = x.exp()
    [fixed] = grad((x**3).sum(), x)
    return slope(x * x.detach() * x.data.cos() * scale * x, x) * fixed


@case([4], [4], [4])
def unused_inputs(x, bias, other):
    return grad((x.sin() + bias).sum(), [x, other], create_graph=True, allow_unused=True)


@case([3, 3])
def writes_through_views(x):
    h = x.sin() * 2
    row, diagonal = h[0], h.diagonal()
    h[:, 1] *= 3
    h.T[1, :2] = x[2, 1:] ** 2
    diagonal.add_(x[0])
    return slope(h.relu_() * row, x), diagonal


@case([6])
def writes_that_autograd_does_not_see(x):
    h = x + 1
    part = h[2:]
    with torch.no_grad():
        h.clamp_(0.5, 1.5)
    h.detach()[0] = 3
    return h * h, part * part


@case([4])
def a_constant_that_is_filled(x):
    table = torch.empty(3, 4)
    first = table[0]
    table[0], table[1:] = x, torch.arange(4)
    table[table > 1] = 0
    return table * first


@case([4])
def repeated_indices(x):
    h = x * 2
    h[torch.tensor([1, 1, 3])] = x[:3].sin()
    return h


@case([4])
def random_numbers(x):
    noise = torch.randn_like(x) + torch.rand(4) + torch.empty(4).exponential_()
    return slope(F.dropout(x * noise, 0.3).sin(), x)[torch.randperm(4)]


@case([4])
def narrowing_casts(x):
    return (x.detach().float().double() - x) * 1e8, x.detach().half(), x.detach().bfloat16()


@case([3, 3], [3])
def gaussian_likelihood(a, y):
    normal = torch.distributions.MultivariateNormal(y.sin(), a @ a.T + torch.eye(3))
    return normal.log_prob(y)


@case([4])
def a_result_that_a_derivative_reuses(x):
    u = x.tanh()
    return u, slope(u * u, x)


@case([4], [4])
def gradients_that_are_one_tensor(x, t):
    by_x, by_t = grad((x + t).sin().sum(), [x, t], create_graph=True)
    return slope(by_x * by_x, by_t), grad(x + 1, x, t)[0] * 2, slope(x.view(2, 2) * 1, x)


@maker
def inputs_that_are_written_and_returned():
    def function(w, h, buffer):
        with torch.no_grad():
            w.clamp_(max=0.5)
            h.mul_(0.5)
        y = w * h
        buffer.copy_(y * 3)
        return w, h[1:], y, buffer, buffer.square().sum()

    return function, lambda: [leaf(3), leaf(3) * 1, torch.zeros(3)]


@maker
def normalised_weights():
    net = nn.utils.parametrizations.spectral_norm(nn.Linear(3, 4))
    return net, lambda: [leaf(5, 3)], [*net.parameters(), *net.buffers()]


@case([4])
def a_gradient_that_is_computed_from_another(x):
    h = x.sin()
    return grad((h**3).sum(), [h, x], create_graph=True)


@case([2, 2])
def a_view_of_a_view_after_a_write(x):
    outer = (x * 2).T
    inner = outer[0]
    outer.mul_(3)
    return outer, inner


@maker
def a_tensor_that_is_only_passed_on():
    w = leaf(2)
    return lambda x: (x * 2, w), lambda: [leaf(2)], [w]


@case([4, 3])
def classes(x):
    hot = F.one_hot(x.argmax(1), 3) + F.one_hot((x[:, 0] > 0).long(), 3)
    return hot * x, torch.distributions.Normal(x, x.exp()).log_prob(x * x)


@maker
def a_leaf_beside_a_computed_input():
    def function(x, code):
        return slope(x.requires_grad_() ** 3 * code, x)

    return function, lambda: [torch.randn(3), leaf(3).sin()]


@case([3], to=WITHOUT_DYNAMO)
def batched_heads_of_a_gradient(x):
    function = torch.autograd.functional.hessian
    return function(lambda v: v.exp().prod(), x, create_graph=True, vectorize=True)


@case([4], to=WITHOUT_DYNAMO)
def a_leaf_made_inside(x):
    z = (x * 2).detach().requires_grad_()
    return slope((z * x).sin(), z), slope(z**3, z)


@case([3], to=WITHOUT_DYNAMO)
def batched_heads(x):
    function = torch.autograd.functional.jacobian
    return function(lambda v: v.exp() * v.sum(), x, create_graph=True, vectorize=True)


@case([3], to=WITHOUT_DYNAMO)
def forward_mode(x):
    with forward_ad.dual_level():
        return forward_ad.unpack_dual(forward_ad.make_dual(x, x.cos()).tanh()).tangent


@pytest.mark.parametrize("compiler", [by_dynamo, by_jit])
@pytest.mark.parametrize("make", CASES)
def test_it_is_compiled_and_does_as_eager(make, compiler):
    as_eager(make, compiler)


@pytest.mark.parametrize("make", WITHOUT_DYNAMO)
def test_jit_compiles_what_dynamo_would_break_at(make):
    as_eager(make, by_jit)


def test_gradients_cross_a_graph_break():
    def function(points):
        x = points[:, :1]
        h = x.sin()
        y = h * h * x
        torch._dynamo.graph_break()
        return slope(y + h, h) + slope(slope(y, x), x) + slope(slope(y, x), h)

    as_eager(lambda: (function, lambda: [leaf(4, 2)]), by_dynamo)


class HalfSlope(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x.round()

    @staticmethod
    def backward(ctx, head):
        return 0.5 * head


@case([4], to=LEFT)
def custom_function(x):
    return HalfSlope.apply(3 * x) * x


@case([4], to=LEFT)
def hook_inside(x):
    h = x.sin()
    h.register_hook(lambda head: 2 * head)
    return h * x


@case([1, 1, 5], to=LEFT)
def unknown_operator_after_a_draw(x):
    return F.conv1d(x * torch.rand(5), x[..., :2])


@case([4])
def target_that_a_derivative_reuses(x):
    h = x.exp()
    return slope(slope(h * h, x), h)


@case([4], to=LEFT)
def write_to_a_saved_result(x):
    h = x.tanh()
    h.data.mul_(2)
    return h


@case([2, 2], to=LEFT)
def transposed_under_a_view(x):
    h = x.sin()
    row = h[0]
    h.t_()
    return slope(row * row, h)


@case([2, 2], to=LEFT)
def write_to_an_expanded_gradient(x):
    gradient = slope(x.sum(0).sin(), x)
    gradient[0] = 1
    return gradient


def hook_on_a_target():
    w = leaf(4)
    w.register_hook(lambda head: 2 * head)
    return lambda x: slope((w * x).sin(), w), lambda: [leaf(4)], [w]


def dependent_inputs():
    calls = iter([False, True, False, True])

    def arguments():
        a = leaf(4)
        return [a, a.sin() if next(calls) else leaf(4)]

    return lambda a, b: slope(a * b, a), arguments


def overlapping_inputs():
    def arguments():
        whole = torch.randn(5)
        return [whole[1:], whole[:-1]]

    return lambda a, b: a.add_(1) * b, arguments


def written_view():
    def function(h):
        with torch.no_grad():
            h.mul_(0.5)
        return h * 3

    return function, lambda: [leaf(4).sin()[1:]]


for make in hook_on_a_target, dependent_inputs, overlapping_inputs, written_view:
    maker(make, LEFT)


@pytest.mark.parametrize("compiler", [by_dynamo, by_jit])
@pytest.mark.parametrize("make", LEFT)
def test_what_is_left_to_pytorch_is_right_and_logged_or_refused(make, compiler, caplog):
    as_eager(make, compiler, fallback=True)
    assert f"gradfuse leaves {Path(__file__).parent}" in caplog.text
    with pytest.raises((gradfuse.Error, RuntimeError), match="gradfuse cannot run this"):
        as_eager(make, compiler)


@pytest.mark.parametrize(
    ("function", "formula"),
    [
        (
            lambda v: F.layer_norm(v, [3]),
            lambda v: (v - v.mean()) / (v.var(correction=0) + 1e-5) ** 0.5,
        ),
        (
            lambda v: torch._weight_norm(v, v[:, :1].exp(), 0),
            lambda v: v * v[:, :1].exp() / v.norm(),
        ),
        (lambda v: v.logcumsumexp(1), lambda v: v.exp().cumsum(1).log()),
    ],
)
def test_higher_derivatives_that_eager_gets_wrong_are_the_formula_s(function, formula):
    def third(function, x):
        return gradients(gradients(gradients([function(x)], [x]), [x]), [x])

    x = leaf(1, 3)
    torch.testing.assert_close(third(by_jit(function), x), third(formula, x))
