"""`gradfuse.torch.jit`: a Python function, traced as it runs."""

import functools
import gc
import numbers
from collections import Counter
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .._errors import Place, user_line
from . import private
from .compiled import Compiled
from .objections import Unsupported
from .recording import Recording
from .values import layouts
from .watcher import Watcher, is_watching

# Any other object might hold a tensor, or be changed by the caller.
_RESULTS = Tensor | numbers.Number | str | torch.dtype | None


def jitted(function: Callable[..., Any], fallback: bool) -> Callable[..., Any]:
    if not callable(function):
        raise TypeError(f"`jit` takes a function, not a {type(function).__name__}")
    place = _place(function)
    compiled = Compiled(fallback, place, is_graph=False, is_pure=False)

    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def call(*args: Any, **kwargs: Any) -> Any:
        eager = functools.partial(function, *args, **kwargs)
        if is_watching():
            return eager()
        key, tensors = _read((args, kwargs))
        traceable = functools.partial(_watched_call, eager, (args, kwargs), place)
        return compiled((key, layouts(tensors)), tensors, traceable, eager)

    return functools.update_wrapper(call, function, updated=())


def _place(function: Callable[..., Any]) -> Place:
    code = getattr(function, "__code__", None)
    return (code.co_filename, code.co_firstlineno) if code else user_line()


def _read(arguments: Any) -> tuple[Hashable, list[Tensor]]:
    """All of the arguments but their tensors, and each of those once."""
    numbered: dict[int, tuple[int, Tensor]] = {}
    return _key(arguments, numbered), [tensor for _, tensor in numbered.values()]


def _key(node: Any, numbered: dict[int, tuple[int, Tensor]]) -> Hashable:
    if isinstance(node, Tensor):
        return numbered.setdefault(id(node), (len(numbered), node))[0]
    if isinstance(node, dict):
        return type(node), *[(name, _key(item, numbered)) for name, item in node.items()]
    if isinstance(node, tuple | list | frozenset):
        return type(node), *[_key(item, numbered) for item in node]
    if isinstance(node, np.ndarray):
        return node.dtype, node.shape, node.tobytes()
    if isinstance(node, float):
        # The two zeros are equal, and NaN is not even equal to itself.
        return type(node), node.hex()
    if not isinstance(node, Hashable):
        raise TypeError(
            "an argument of a compiled function must be a tensor, a NumPy array, something"
            f" hashable, or a tuple, list or dict of those, not a {type(node).__name__}"
        )
    return type(node), node


def _watched_call(call: Callable[[], Any], arguments: Any, place: Place, watcher: Watcher) -> Any:
    """Also looks for what the call does to Python's objects, which a program could not repeat."""
    identity = _identity(arguments)
    holders = private.python_holders(watcher.recording.changing_tensors())
    with watcher.watching():
        leaves, structure = private.flatten(call())
    if watcher.objection:
        return structure.unflatten(leaves)
    watcher.place = place
    with watcher.attempt():
        if _identity(arguments) != identity:
            raise Unsupported("the function changes a list, dict or array that it is given")
        if others := {type(leaf).__name__ for leaf in leaves if not isinstance(leaf, _RESULTS)}:
            raise Unsupported(f"the function returns a `{min(others)}`")
        expected = Counter(map(id, leaves)) + Counter(holders)
        _check_none_kept(watcher.recording, expected)
    return structure.unflatten(leaves)


def _identity(arguments: Any) -> Any:
    key, tensors = _read(arguments)
    return key, list(map(id, tensors))


def _check_none_kept(recording: Recording, expected: Counter[int]) -> None:
    """`expected` counts the references that Python should have to each tensor, by its `id`."""

    def is_any_kept() -> bool:
        holders = private.python_holders(recording.changing_tensors())
        return any(count > expected[identity] for identity, count in holders.items())

    # It may only be garbage that holds one. A full collection takes long, so it comes last.
    for generation in range(3):
        if not is_any_kept():
            return
        gc.collect(generation)
    if is_any_kept():
        raise Unsupported("the function keeps a tensor outside its result")
