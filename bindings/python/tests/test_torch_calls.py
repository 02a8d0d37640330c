"""How compiled PyTorch code behaves over many calls: training, changing sizes, threads, errors."""

import copy
import gc
import logging
import re
import sys
import weakref
from pathlib import Path

import numpy as np
import pytest
import torch
from eager import by_dynamo, by_jit, leaf, slope
from torch import nn
from torch.testing import assert_close

import gradfuse
from gradfuse._torch import compiled, hollow, stages, threads, watcher

ROOT = Path(__file__).parents[3]
both = pytest.mark.parametrize("compiler", [by_dynamo, by_jit])


@pytest.fixture
def runs(monkeypatch):
    """The inputs of each program that is run."""
    seen, run = [], stages.Stage.run
    monkeypatch.setattr(stages.Stage, "run", lambda self, xs: seen.append(xs) or run(self, xs))
    return seen


@pytest.fixture
def traces(monkeypatch):
    seen, trace = [], compiled.trace
    monkeypatch.setattr(compiled, "trace", lambda *args: seen.append(None) or trace(*args))
    return seen


def penalty(x):
    return slope(x.sin() * x, x).square().sum()


@both
def test_a_training_step_is_one_program_on_the_caller_s_tensors(compiler, runs):
    loss, x = compiler(penalty), leaf(5)
    for head in 1, -3, 0.5:
        [wanted] = torch.autograd.grad(head * penalty(x), x)
        x.grad = None
        (head * loss(x)).backward()
        assert_close(x.grad, wanted)
    assert [inputs[0].data_ptr() for inputs in runs] == [x.data_ptr()] * 3


@both
def test_steady_weights_on_several_losses_are_foreseen(compiler, runs):
    def losses(x):
        return penalty(x), x.cos().mean(0)

    def gradient(function, weight):
        first, second = function(x)
        return torch.autograd.grad(first + weight * second.sum(), x)

    fused, x = compiler(losses), leaf(5, 2)
    counts = []
    for weight in 2, 2, 2, 3, 3, 3:
        runs.clear()
        assert_close(gradient(fused, weight), gradient(losses, weight))
        counts.append(len(runs))
    assert counts == [2, 2, 1, 2, 2, 1]


def test_gradients_that_go_unused_are_no_longer_computed(runs):
    loss, x = by_jit(penalty), leaf(5)
    for _ in range(3):
        loss(x)
    assert [len(inputs) for inputs in runs] == [2, 1, 1]


@both
def test_a_graph_is_kept_or_freed_as_in_eager(compiler):
    x = leaf(5)
    loss = compiler(penalty)(x)
    loss.backward(retain_graph=True)
    loss.backward()
    assert_close(x.grad, 2 * torch.autograd.grad(penalty(x), x)[0])
    with pytest.raises(RuntimeError, match="a second time"):
        loss.backward()


@both
def test_an_input_that_has_changed_since_is_an_error(compiler):
    x, data = leaf(5), torch.ones(5)
    y = compiler(lambda x, data: (x * data).sin())(x, data)
    data += 1
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        y.sum().backward()


@both
def test_hooks_on_results_see_what_later_results_pass_back(compiler):
    def function(x):
        a = x.sin()
        b = a * x
        return a, b, (a * b.exp()).sum()

    def watch(function):
        x, seen = torch.linspace(-1, 1, 5, requires_grad=True), []
        a, b, loss = function(x)
        a.register_hook(lambda head: seen.append(head) or 2 * head)
        b.retain_grad()
        loss.backward()
        return seen, b.grad, x.grad

    assert_close(watch(compiler(function)), watch(function))


def test_a_whole_step_with_its_optimiser_trains():
    def stepper(net):
        optimiser = torch.optim.Adam(net.parameters(), lr=0.1)

        def step(x):
            optimiser.zero_grad()
            loss = slope(net(x).tanh(), x).square().mean()
            loss.backward()
            optimiser.step()
            return loss.detach()

        return step

    net, x = nn.Linear(2, 1), leaf(9, 2)
    eager, fused = stepper(copy.deepcopy(net)), by_dynamo(stepper(net))
    assert_close([fused(x) for _ in range(4)], [eager(x) for _ in range(4)])


def test_a_float_that_changes_needs_no_new_trace(traces):
    def function(x, scale):
        return penalty((1 - scale) * x) * scale

    fused, x = by_dynamo(function), leaf(5)
    for scale in np.linspace(0.1, 0.9, 8).tolist():
        assert_close(fused(x, scale), function(x, scale))
    assert len(traces) == 2


def test_a_float_that_is_a_setting_is_never_stale():
    def function(x, bound):
        return x.clamp(max=bound) * bound

    fused, x = by_dynamo(function), leaf(9)
    for bound in 0.1, 0.2, 0.3, 0.2:
        assert_close(fused(x, bound), function(x, bound))


@both
def test_sizes_that_never_return_are_not_compiled_but_one_that_stays_is(compiler, traces):
    loss = compiler(penalty, fallback=True)
    for size in range(2, 60):
        x = leaf(size)
        assert_close(loss(x), penalty(x))
    count = len(traces)
    assert count <= 5
    x = leaf(100)
    assert any(loss(x) is None or len(traces) > count for _ in range(1_000_000))


@both
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_halves(compiler, dtype):
    def function(x, w):
        return (x @ w).tanh() * 3

    x, w = (leaf(*shape).detach().to(dtype).requires_grad_() for shape in [(6, 4), (4, 2)])
    y = compiler(function)(x, w)
    assert_close(y, function(x, w))
    exact = torch.autograd.grad(function(x.double(), w.double()).sum(), [x, w])
    assert_close(torch.autograd.grad(y.sum(), [x, w]), exact, atol=0.1, rtol=0.05)


@both
def test_autocast_is_part_of_the_call(compiler):
    net, x = nn.Linear(4, 3), torch.randn(5, 4)
    fused = compiler(net)
    for is_enabled in True, False, True:
        with torch.autocast("cpu", enabled=is_enabled):
            assert_close(fused(x), net(x), atol=0.02, rtol=0.02)


def test_the_threads_are_pytorch_s(monkeypatch):
    asked, launcher = [], stages.Launcher
    monkeypatch.setattr(stages, "Launcher", lambda *args: asked.append(args[3:]) or launcher(*args))
    loss, x, before = by_jit(penalty), leaf(200_000), torch.get_num_threads()
    try:
        results = [torch.set_num_threads(count) or loss(x) for count in (1, 3)]
    finally:
        torch.set_num_threads(before)
    assert results[0] == results[1]
    assert asked == [(count, threads.parallel_function()) for count in (1, 3)]
    has_gnu_interface = torch.backends.openmp.is_available() and sys.platform != "win32"
    assert threads.parallel_function() or not has_gnu_interface


def test_a_trace_frees_its_intermediates_as_it_goes():
    alive = []

    def chain(x):
        steps = []
        for _ in range(20):
            x = x.sin()
            steps.append(weakref.ref(x))
        alive.append(sum(step() is not None for step in steps))
        return x

    by_jit(chain)(torch.ones(3))
    assert alive == [1]


@pytest.mark.parametrize("ending", ["plain", "singular", "unknown", "write"])
def test_large_gradients_are_traced_without_their_numbers(ending, monkeypatch):
    def function(x, total):
        gradient = slope(slope((x * torch.rand(1)).sin(), x), x)
        if ending == "write":
            total += gradient.detach().sum()
        if ending == "singular":
            return torch.linalg.inv(gradient[:2].diag())
        return gradient.topk(2).values if ending == "unknown" else gradient

    def call(function):
        torch.manual_seed(0)
        total = torch.zeros(())
        return function(torch.ones(100_000, requires_grad=True), total), total, torch.rand(1)

    made, zeros = [], hollow._zeros
    monkeypatch.setattr(watcher, "_MOST_REAL_BYTES", 0)
    monkeypatch.setattr(hollow, "_zeros", lambda *layout: made.append(layout) or zeros(*layout))
    assert_close(call(by_dynamo(function, fallback=True)), call(function))
    assert bool(made) == (ending != "write")


@both
def test_a_call_leaves_no_cycle_behind(compiler):
    def function(x):
        h = x.sin()
        return h, h * x

    fused = compiler(function)
    fused(leaf(3))
    gc.disable()
    try:
        x = leaf(3)
        kept = weakref.ref(x)
        slope(fused(x)[1], x)
        del x
        assert kept() is None
    finally:
        gc.enable()


@both
@pytest.mark.parametrize(
    ("function", "good", "bad", "message"),
    [
        (lambda k: torch.ones(3).index_select(0, k), [1, 2], [1, -1], "out of range"),
        (lambda k: torch.arange(3.0)[k], [1, -1], [1, 3], "out of bounds"),
        (lambda k: 7 // k, [1, 2], [1, 0], "ZeroDivision"),
        (lambda x: torch.linalg.inv(x.diag()), [1.0, 2.0], [1.0, 0.0], "singular"),
        (lambda x: torch.linalg.cholesky(x.diag()), [1.0, 2.0], [1.0, -1.0], "positive-definite"),
    ],
)
def test_bad_data_in_a_later_call_gets_pytorch_s_error(compiler, function, good, bad, message):
    fused = compiler(function, fallback=True)
    assert_close(fused(torch.tensor(good)), function(torch.tensor(good)))
    with pytest.raises((RuntimeError, IndexError), match=message):
        fused(torch.tensor(bad))


def test_jit_checks_a_condition_in_each_call():
    fused = by_jit(lambda x: x * 2 if x.sum() > 0 else x * 3, fallback=True)
    assert [fused(torch.tensor(x)).item() for x in (1.0, -1.0, 2.0)] == [2, -3, 4]


@pytest.mark.parametrize("part", [lambda x, k: x.tensor_split(k)[0], lambda x, k: x[: int(k)]])
def test_jit_checks_an_integer_that_python_has_read(part):
    fused = by_jit(lambda x, k: part(x, k).sum(), fallback=True)
    assert [fused(torch.ones(5), torch.tensor([k])).item() for k in (1, 2, 3, 1)] == [1, 2, 3, 1]


def test_jit_tells_an_argument_from_the_same_tensor_closed_over():
    origin = torch.ones(2)
    fused = by_jit(lambda x: x - origin)
    assert fused(origin).tolist() == [0, 0]
    origin += 1
    assert fused(torch.zeros(2)).tolist() == [-2, -2]


def test_jit_traces_again_for_other_arrays_and_frozen_parameters(traces):
    w = nn.Parameter(torch.ones(2, dtype=torch.float64))
    fused = by_jit(lambda points, options: {"y": w * torch.as_tensor(points) * options["by"]})
    for first, is_frozen in (1.0, False), (2.0, False), (2.0, True), (2.0, False), (2.0, True):
        w.requires_grad_(not is_frozen)
        y = fused(np.array([first, 0]), {"by": 3})["y"]
        assert (y.tolist(), y.requires_grad) == ([3 * first, 0], not is_frozen)
    assert len(traces) == 3


def test_jit_makes_the_caller_s_tensor_a_leaf():
    fused = by_jit(lambda x: slope(x.requires_grad_() ** 3, x).sum())
    for _ in range(2):
        x = torch.tensor([1.0, 2.0])
        fused(x).backward()
        assert x.grad.tolist() == [6, 12]


KEPT = []


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (lambda x: x * x.sum().item(), "reads a float"),
        (lambda x: torch.tensor([x[0], x[1]]), "reads a float"),
        (lambda x: x[x > 0], "would depend on its values"),
        (lambda x: KEPT.append(x * 2), "keeps a tensor"),
        (lambda x: KEPT.append(x), "keeps a tensor"),
        (lambda x: slice(x), "returns a `slice`"),
        (lambda x: (x * 2).sum().backward(), "calls `backward`"),
        (lambda x: torch.manual_seed(5) and x * torch.rand(2), "seeds"),
        (lambda x: x * torch.rand(2, generator=torch.Generator()), "generator"),
        (lambda x: torch.from_numpy(np.ones(2)).add_(x.detach()), "NumPy array"),
        (lambda x: x.to(torch.complex64), "complex64"),
    ],
)
def test_jit_names_the_reason_and_the_line(function, reason):
    with pytest.raises(gradfuse.Error, match=f"{reason}.*\n --> .*test_torch_calls") as caught:
        by_jit(function)(leaf(2))
    assert caught.value.kind == "unsupported"


def test_an_effect_is_not_doubled_by_a_trace_that_fails():
    count, x = torch.zeros(()), leaf(2)
    by_jit(lambda x: (x * count.add_(1)).sum().backward(), fallback=True)(x)
    assert (count.item(), x.grad.tolist()) == (1, [1, 1])


def test_python_state_changes_once_in_a_call_that_is_left_to_pytorch():
    state = {"count": torch.zeros(())}

    def count(x, seen):
        state["count"] = state["count"] + x
        return state["count"]

    def double(x, seen):
        seen[0] = seen[0] * 2

    one, seen = torch.ones(()), [torch.ones(())]
    for function in by_jit(count, fallback=True), by_jit(double, fallback=True):
        for _ in range(3):
            function(one, seen)
    assert (state["count"].item(), seen[0].item()) == (3, 8)


@both
def test_autograd_leaves_alone_an_input_that_no_gradient_reaches(compiler):
    x, w = leaf(3), leaf(3)
    fake = x.sin()
    fake.register_hook(lambda head: head * 2)
    compiler(lambda fake, w: (fake.detach() * w).sum())(fake, w).backward()
    fake.sum().backward()
    assert_close(x.grad, 2 * x.cos())


@both
def test_a_batch_norm_may_be_called_again_before_the_backward_pass(compiler):
    def step(first, second):
        return torch.autograd.grad((first(x).sin() - second(x * 2).cos()).sum(), x)

    norm, x = nn.BatchNorm1d(2), leaf(5, 2)
    fused = compiler(norm)
    for first in fused, fused, norm:
        assert_close(step(first, fused), step(norm, norm))


def test_jit_gives_pytorch_s_named_results_back():
    assert by_jit(lambda x: x.max(0))(torch.tensor([1.0, 3.0])).indices == 1


def test_bad_options_and_arguments_are_named():
    with pytest.raises(Exception, match=r'only option .* "fallback", not \[.fast.\]'):
        torch.compile(lambda x: x + 1, backend="gradfuse", options={"fast": True})(leaf(1))
    with pytest.raises(TypeError, match="not a set"):
        by_jit(lambda x: x)({1})


def test_the_steps_can_be_logged(caplog):
    with caplog.at_level(logging.DEBUG, "gradfuse.torch"):
        by_jit(lambda x: x.erf())(torch.ones(3))
    assert "= erf input0" in caplog.text


@pytest.mark.parametrize("page", ["README.md", "docs/pytorch.md"])
def test_the_manual_s_code_runs(page):
    blocks = re.findall("```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
    assert blocks
    exec("\n".join(blocks), {})
