"""`torch.compile(backend="gradfuse")`: a graph of Dynamo's, traced as it runs."""

import functools
import re
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, fx

from .._errors import Place
from . import numbers, private
from .compiled import Compiled, report
from .values import layouts
from .watcher import Objection, Watcher

_FRAME = re.compile(r'File "(.*)", line (\d+)')
# Through these, a write passes the version counter by.
_UNCOUNTED = re.compile("batch_norm|instance_norm|get_data_attr")
_UNKNOWN: Place = "<a compiled graph>", 1
_TORCH = torch.__path__[0]


def backend(
    module: fx.GraphModule,
    examples: Sequence[Any],
    *,
    options: dict[str, Any] | None = None,
    **others: Any,
) -> Callable[..., Any]:
    """`others` are settings for PyTorch's own compiler, such as `mode`."""
    fallback = _allows_fallback(options or {})
    nodes = list(module.graph.nodes)
    for node in nodes:
        if isinstance(node.target, private.HigherOrderOperator):
            # Dynamo's copy of a custom function has a wrong second gradient.
            reason = f"Dynamo has made a `{node.target.__name__}` of it"
            report(Objection(reason, _place(node) or _UNKNOWN), fallback)
            raise private.SkipFrame(reason)
    fixed = numbers.make_data(module)
    places = (_place(node) for node in nodes if node.op != "placeholder")
    place = next(filter(None, places), _UNKNOWN)
    compiled = Compiled(fallback, place, is_graph=True, is_pure=not _may_write_outside(nodes))
    positions = [at for at, example in enumerate(examples) if isinstance(example, Tensor)]
    # Dynamo guards a graph against any change of layout, unless it has made some size a symbol.
    is_static = len(positions) == len(examples) and not fixed and not _has_symbols(nodes)

    def call(*args: Any) -> Any:
        known = {item: args[position].item() for item, position in fixed.items()}

        def traceable(watcher: Watcher) -> Any:
            with watcher.watching():
                return _Runner(module, watcher).run(*args, initial_env=dict(known))

        eager = functools.partial(module.forward, *args)
        if is_static:
            return compiled(None, args, traceable, eager)
        tensors = [args[position] for position in positions]
        sizes = [it for it in args if not isinstance(it, Tensor)]
        key = layouts(tensors), *sizes, *map(float.hex, known.values())
        return compiled(key, tensors, traceable, eager)

    return call


private.trace_gradients_in(backend)


def _allows_fallback(options: dict[str, Any]) -> bool:
    if unknown := options.keys() - {"fallback"}:
        raise ValueError(
            f'the only option of the gradfuse backend is "fallback", not {sorted(unknown)}'
        )
    if not isinstance(fallback := options.get("fallback", True), bool):
        raise TypeError(f'the option "fallback" must be True or False, not {fallback!r}')
    return fallback


def _may_write_outside(nodes: list[fx.Node]) -> bool:
    """Dynamo has run the graph on fakes, whose counters show most writes."""
    fakes = [fake for fake in _fakes(nodes) if isinstance(fake, Tensor)]
    is_uncounted = (it.op == "get_attr" or _UNCOUNTED.search(str(it.target)) for it in nodes)
    return any(private.versions(fakes)) or any(is_uncounted)


def _fakes(nodes: list[fx.Node]) -> list[Any]:
    return [node.meta.get("example_value") for node in nodes if node.op == "placeholder"]


def _has_symbols(nodes: list[fx.Node]) -> bool:
    return not all(
        isinstance(it, Tensor) and all(type(n) is int for n in (*it.shape, *it.stride()))
        for it in _fakes(nodes)
    )


def _place(node: fx.Node) -> Place | None:
    """The innermost line outside PyTorch that the node comes from."""
    frames = _FRAME.findall(node.stack_trace or "")
    own = [(file, int(line)) for file, line in frames if not file.startswith(_TORCH)]
    return own[-1] if own else None


class _Runner(fx.Interpreter):
    def __init__(self, module: fx.GraphModule, watcher: Watcher) -> None:
        super().__init__(module)
        self.extra_traceback = False
        self._watcher = watcher

    def run_node(self, n: fx.Node) -> Any:
        self._watcher.place = _place(n) or self._watcher.place
        return super().run_node(n)

    def call_function(self, target: Any, args: Any, kwargs: Any) -> Any:
        # No mode sees this one.
        is_hidden = target is private.get_data
        return (
            self._watcher.on_function(target, args, kwargs)
            if is_hidden
            else target(*args, **kwargs)
        )
