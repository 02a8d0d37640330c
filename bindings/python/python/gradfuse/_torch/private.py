"""Every name of PyTorch's that the backend needs and that PyTorch does not promise to keep."""

import contextlib
import functools
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
import torch._dynamo
from torch import Tensor
from torch._decomp import decomposition_table
from torch.autograd.graph import Node
from torch.utils import _python_dispatch, _pytree

_C: Any = torch._C

DispatchMode: Any = _python_dispatch.TorchDispatchMode
HigherOrderOperator = torch._ops.HigherOrderOperator
SkipFrame = torch._dynamo.exc.SkipFrame
# The function that Dynamo calls for `x.data`.
get_data = _C._autograd._get_data_attr
pad_packed_sequence = torch._pad_packed_sequence
flatten = _pytree.tree_flatten

is_plain_backward: Callable[[], bool] = torch.autograd._is_checkpoint_valid
keeps_graph: Callable[[], bool] = _C._autograd._get_current_graph_task_keep_graph
is_transformed: Callable[[Tensor], bool] = _C._functorch.is_functorch_wrapped_tensor
dispatch_modes: Callable[[], int] = _C._len_torch_dispatch_stack
dispatch_mode = _python_dispatch._get_current_dispatch_mode
without_function_modes = _C.DisableTorchFunction


def trace_gradients_in(backend: Any) -> None:
    """Has Dynamo put `autograd.grad` into its graphs, from now on and whenever it is chosen."""

    def switch_on() -> None:
        torch._dynamo.config.trace_autograd_ops = True

    switch_on()
    backend._dynamo_backend_init = switch_on
    _break_at_backward()


def _break_at_backward() -> None:
    """That setting traces `backward()` too, but as nothing at all after a graph break."""
    variable: Any = torch._dynamo.variables.TensorVariable
    call_method = variable.call_method

    @functools.wraps(call_method)
    def call_but_not_backward(self: Any, tx: Any, name: str, *args: Any, **kwargs: Any) -> Any:
        if name != "backward":
            return call_method(self, tx, name, *args, **kwargs)
        with torch._dynamo.config.patch(trace_autograd_ops=False):
            return call_method(self, tx, name, *args, **kwargs)

    variable.call_method = call_but_not_backward


@contextlib.contextmanager
def unwatched() -> Iterator[None]:
    with _python_dispatch._disable_current_modes(), without_function_modes():
        yield


def is_transforming() -> bool:
    """Whether this is inside a transform of `torch.func`, or forward-mode autograd."""
    return _C._are_functorch_transforms_active() or torch.autograd.forward_ad._current_level >= 0


def plain_apply(function: type[torch.autograd.Function]) -> Callable[..., Any]:
    """`function.apply` without its checks for `torch.func`, which take longer than a small call."""
    apply: Callable[..., Any] = vars(_C._FunctionBase)["apply"].__get__(None, function)
    return apply


def schema(operator: Any) -> Any:
    return operator._schema


def decomposition(operator: Any) -> Callable[..., Any] | None:
    return decomposition_table.get(operator)


def composition(operator: Any) -> Callable[..., Any] | None:
    """The kernel by which eager PyTorch writes it in other operators, if that is all it has."""
    name, key = operator.name(), _C.DispatchKey.CompositeImplicitAutograd
    has_kernel = functools.partial(_C._dispatch_has_kernel_for_dispatch_key, name)
    if _C._dispatch_has_kernel(name) and has_kernel(key) and not has_kernel(_C.DispatchKey.CPU):
        return functools.partial(operator._op_dk, key)
    return None


def view_base(tensor: Tensor) -> Tensor:
    return tensor if tensor._base is None else tensor._base


def versions(tensors: Sequence[Tensor]) -> list[int]:
    try:
        return [tensor._version for tensor in tensors]
    except RuntimeError:
        return [0 if tensor.is_inference() else tensor._version for tensor in tensors]


def with_data(tensor: Tensor) -> Tensor:
    """A lazy zero or negation as a plain tensor."""
    return tensor.clone() if tensor._is_zerotensor() else tensor.resolve_neg()


def as_plain_head(head: Tensor) -> Tensor:
    if not _C._has_storage(head) or type(head) not in (Tensor, torch.nn.Parameter):
        raise RuntimeError(
            "the backward pass of a compiled function takes only plain dense gradients:"
            " move `is_grads_batched`, `vectorize` or `vmap` into the function"
        )
    return with_data(head)


def is_borrowed(tensor: Tensor) -> bool:
    """Whether its memory belongs to something else, such as a NumPy array."""
    return not (tensor._is_zerotensor() or tensor.untyped_storage().resizable())


def python_holders(tensors: list[Any]) -> dict[int, int]:
    """By the `id` of each, how many references Python has to it apart from this list."""
    # A new one shows how many the counting takes. PyTorch holds one more while it uses a tensor.
    tensors.append(torch.empty(0, device="cpu"))
    counts = [(id(x), sys.getrefcount(x) - (x._use_count() > 1)) for x in tensors]
    _, unheld = counts.pop()
    return {identity: count - unheld for identity, count in counts}


def is_watched(tensor: Tensor) -> bool:
    """Whether a hook or `retain_grad` would see its gradient."""
    return bool(tensor._backward_hooks) or tensor.retains_grad


def age(node: Node) -> int:
    """Later nodes have larger numbers, but for those of leaves."""
    return -1 if hasattr(node, "variable") else int(node._sequence_nr())


def is_custom(node: Node) -> bool:
    is_python = isinstance(node, torch.autograd.function.BackwardCFunction)
    return is_python or (type(node).__name__ == "CppFunction" and "CppNode" in node.name())


def reuses_result(node: Node) -> bool:
    """Whether its derivative is written in terms of its result, as that of `exp` is."""
    return hasattr(type(node), "_saved_result")


def metadata(node: Any) -> dict[str, Any]:
    notes: dict[str, Any] = node.metadata
    return notes


def is_needed(node: Node) -> bool:
    """Whether the running backward pass has a use for the gradient that goes to this node."""
    try:
        return bool(_C._will_engine_execute_node(node))
    except RuntimeError:
        # It refuses to answer for a leaf that `autograd.grad` was asked for.
        return True


@contextlib.contextmanager
def with_autograd() -> Iterator[None]:
    """Autograd is off inside a dispatch mode, and under `inference_mode`."""
    with torch.inference_mode(False), torch.enable_grad():
        yield
