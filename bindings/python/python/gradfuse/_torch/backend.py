"""`torch.compile(backend="gradfuse")`: a graph of Dynamo's, traced as it runs."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from torch import Tensor, fx

from . import floats, graphs, private
from .compiled import Compiled
from .objections import Objection, report
from .values import layouts
from .watcher import Watcher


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
    _skip_higher_order(nodes, fallback)
    fixed = floats.make_data(module)
    is_pure = not graphs.may_write_outside(nodes)
    compiled = Compiled(fallback, graphs.place(nodes), is_graph=True, is_pure=is_pure)
    positions = [at for at, example in enumerate(examples) if isinstance(example, Tensor)]
    # Dynamo guards a graph against any change of layout, unless it has made some size a symbol.
    is_static = len(positions) == len(examples) and not fixed and not graphs.has_symbols(nodes)

    def call(*args: Any) -> Any:
        known = {item: args[position].item() for item, position in fixed.items()}

        def traceable(watcher: Watcher) -> Any:
            with watcher.watching():
                return graphs.Runner(module, watcher).run(*args, initial_env=dict(known))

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


def _skip_higher_order(nodes: list[fx.Node], fallback: bool) -> None:
    """Leaves the whole frame, as Dynamo's copy of a custom function has a wrong second gradient."""
    for node in nodes:
        if isinstance(node.target, private.HigherOrderOperator):
            reason = f"Dynamo has made a `{node.target.__name__}` of it"
            report(Objection(reason, graphs.place([node])), fallback)
            raise private.SkipFrame(reason)
