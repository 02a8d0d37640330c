"""What a graph of Dynamo's shows before it runs, and how it is run under a watcher."""

import os
import re
from typing import Any

import torch
from torch import Tensor, fx

from .._errors import Place
from . import private
from .watcher import Watcher

_FRAME = re.compile(r'File "(.*)", line (\d+)')
# Through these, a write passes the version counter by.
_UNCOUNTED = re.compile("batch_norm|instance_norm|get_data_attr")
_UNKNOWN: Place = "<a compiled graph>", 1
_TORCH = os.path.join(torch.__path__[0], "")


def may_write_outside(nodes: list[fx.Node]) -> bool:
    """Dynamo has run the graph on fakes, whose counters show most writes."""
    fakes = [fake for fake in _fakes(nodes) if isinstance(fake, Tensor)]
    is_uncounted = (it.op == "get_attr" or _UNCOUNTED.search(str(it.target)) for it in nodes)
    return any(private.versions(fakes)) or any(is_uncounted)


def _fakes(nodes: list[fx.Node]) -> list[Any]:
    return [node.meta.get("example_value") for node in nodes if node.op == "placeholder"]


def has_symbols(nodes: list[fx.Node]) -> bool:
    return not all(
        isinstance(it, Tensor) and all(type(n) is int for n in (*it.shape, *it.stride()))
        for it in _fakes(nodes)
    )


def place(nodes: list[fx.Node]) -> Place:
    """The first line that any of these operations comes from."""
    return next(filter(None, (_place(it) for it in nodes if it.op != "placeholder")), _UNKNOWN)


def _place(node: fx.Node) -> Place | None:
    """The innermost line outside PyTorch that the node comes from."""
    frames = _FRAME.findall(node.stack_trace or "")
    own = [(file, int(line)) for file, line in frames if not file.startswith(_TORCH)]
    return own[-1] if own else None


class Runner(fx.Interpreter):
    def __init__(self, module: fx.GraphModule, watcher: Watcher) -> None:
        super().__init__(module)
        self.extra_traceback = False
        self._watcher = watcher

    def run_node(self, n: fx.Node) -> Any:
        self._watcher.place = _place(n) or self._watcher.place
        return super().run_node(n)

    def call_function(self, target: Any, args: Any, kwargs: Any) -> Any:
        # No mode sees this one.
        if target is private.get_data:
            return self._watcher.on_function(target, args, kwargs)
        return target(*args, **kwargs)
