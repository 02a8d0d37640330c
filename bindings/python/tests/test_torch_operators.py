"""Each operation that compiles, against eager PyTorch on its own samples and at kinks."""

import pytest
import torch
import torch._inductor.inductor_prims
from eager import assert_same, by_jit, observed
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils._pytree import tree_leaves, tree_map_only

import gradfuse
from gradfuse._torch import rules

pytestmark = [pytest.mark.usefixtures("doubles"), pytest.mark.filterwarnings("ignore")]

KINKS = [0, 0, 1, -1, 0.5, -0.5, 2, 3, -3, 6]
# Parts of names. These have no fixed values, or too few digits in eager or in their dtype.
NEVER = [
    "empty",
    "polygamma",
    "float",
    "half",
    "linear_cross",
    "jiterator",
    "sparse",
    "fft",
    "stft",
]
# With such numbers, these have ties in no fixed order, or leave their domains.
NOT_AT_KINKS = ["sort", "quantile", "pow", "xlog", "i0e"]


def sampled(operation, is_at_kinks):
    """A function and its arguments, for each of a few small samples."""
    torch.manual_seed(0)
    options = {"requires_grad": operation.supports_autograd, "set_seed": False}
    samples = list(operation.sample_inputs("cpu", torch.float64, **options))
    for sample in samples[:: len(samples) // 3 + 1]:
        call = (sample.input, *sample.args), sample.kwargs
        tensors = [x for x in tree_leaves(call) if isinstance(x, torch.Tensor)]
        if is_at_kinks:
            tensors = [at_kinks(x) if x.is_floating_point() else x for x in tensors]
        if sum(x.numel() for x in tensors) <= 2000:
            yield with_tensors(operation, call), tensors


def at_kinks(x):
    return torch.tensor(KINKS)[torch.randint(len(KINKS), x.shape)].requires_grad_(x.requires_grad)


def with_tensors(operation, call):
    def function(*tensors):
        remaining = iter(tensors)
        args, kwargs = tree_map_only(torch.Tensor, lambda _: next(remaining), call)
        results = tree_leaves(operation.op(*args, **kwargs))
        return [y.clone() for y in results if isinstance(y, torch.Tensor)]

    return function


def copies(tensors):
    return [x.detach().clone().requires_grad_(x.requires_grad) for x in tensors]


def is_compiled_as_eager(function, tensors):
    try:
        wanted = observed(function, copies(tensors))
    except (RuntimeError, ValueError, IndexError):
        return False
    try:
        found = observed(by_jit(function), copies(tensors))
    except gradfuse.Error:
        return False
    # The 0-norm has a history, but passes back None.
    pairs = zip(found["first"], wanted["first"], strict=True)
    found["first"] = [None if b is None and a is not None and not a.any() else a for a, b in pairs]
    assert_same(found, wanted, tolerance=1e-7)
    return True


@pytest.mark.parametrize("is_at_kinks", [False, True])
def test_operations_are_eager_s(is_at_kinks):
    left_out = NEVER + NOT_AT_KINKS * is_at_kinks
    compiled, wrong = set(), {}
    for operation in op_db:
        name = operation.full_name
        if torch.float64 not in operation.supported_dtypes("cpu") or any(
            it in name for it in left_out
        ):
            continue
        try:
            if any([is_compiled_as_eager(*it) for it in sampled(operation, is_at_kinks)]):
                compiled.add(name)
        except AssertionError as error:
            wrong[name] = str(error)
    assert wrong == {}
    assert len(compiled) > 380


def test_each_rule_names_an_operator():
    def exists(name):
        space, _, name = name.rpartition("::")
        return hasattr(getattr(torch.ops, space or "aten"), name)

    assert [name for name in [*rules.RULES, *rules.decomposed.TRUSTED] if not exists(name)] == []
