"""`gradfuse.torch.jit`: a Python function, traced as it runs."""

import functools
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .. import _trees
from .._errors import Place, user_line
from .compiled import Compiled
from .entries import layouts
from .watcher import Watcher, is_watching


def jitted(function: Callable[..., Any], fallback: bool) -> Callable[..., Any]:
    if not callable(function):
        raise TypeError(f"`jit` takes a function, not a {type(function).__name__}")
    compiled = Compiled(fallback, _place(function))

    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def call(*args: Any, **kwargs: Any) -> Any:
        if is_watching():
            return function(*args, **kwargs)
        # A tensor that is given twice is one variable.
        tensors: dict[int, tuple[int, Tensor]] = {}
        key = _key((args, kwargs), tensors)
        distinct = [tensor for _, tensor in tensors.values()]

        def traceable(stand_ins: Sequence[Tensor], _: Watcher) -> Any:
            def replaced(leaf: Any) -> Any:
                return stand_ins[tensors[id(leaf)][0]] if isinstance(leaf, Tensor) else leaf

            new_args, new_kwargs = _trees.map_leaves(replaced, (args, kwargs))
            return function(*new_args, **new_kwargs)

        eager = functools.partial(function, *args, **kwargs)
        return compiled((key, layouts(distinct)), distinct, traceable, eager)

    return functools.update_wrapper(call, function, updated=())


def _place(function: Callable[..., Any]) -> Place:
    code = getattr(function, "__code__", None)
    return (code.co_filename, code.co_firstlineno) if code else user_line()


def _key(node: Any, tensors: dict[int, tuple[int, Tensor]]) -> Hashable:
    """All of an argument but its tensors, which it numbers."""
    if isinstance(node, Tensor):
        return tensors.setdefault(id(node), (len(tensors), node))[0]
    if type(node) is dict:
        return dict, *[(name, _key(item, tensors)) for name, item in node.items()]
    if type(node) in (tuple, list) or (isinstance(node, tuple) and hasattr(node, "_fields")):
        return type(node), *[_key(item, tensors) for item in node]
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
