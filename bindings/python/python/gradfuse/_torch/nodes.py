"""The call of a stage in autograd's graph.

It is one node, however many results it has. That hides the way from a result `z` to another, `h`,
that it is computed from. Such an `h` is a *mark*, and the caller gets both through *links*. That of
`z` sends dz/dh to the caller's `h`, and its negative to the node, so that totals stay right.
"""

import weakref
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from . import private
from .forecast import Forecast
from .stages import Positions, Stage

# For each mark, the tensor that the caller holds, and its twin whose gradient bypasses that.
Marked = dict[int, tuple[Tensor, Tensor]]


class Invocation:
    """One call of a stage. It keeps only the inputs, from which a backward pass starts."""

    __slots__ = ("_inputs", "_marked", "_versions", "forecast", "stage")

    def __init__(self, stage: Stage, inputs: Sequence[Tensor], forecast: Forecast | None) -> None:
        self.stage = stage
        self.forecast = forecast
        self._inputs: Sequence[Tensor] | None = inputs
        self._versions = private.versions(inputs)
        # Weak, since they lead to the node that holds this. Links keep them alive.
        self._marked: dict[int, tuple[Any, Any, Any]] = {}

    def inputs(self) -> Sequence[Tensor]:
        if self._inputs is None:
            raise RuntimeError(
                "Trying to backward through the graph a second time: pass `retain_graph=True` to"
                " the first backward pass through this compiled function"
            )
        versions = private.versions(self._inputs)
        for tensor, present, kept in zip(self._inputs, versions, self._versions, strict=True):
            if present != kept:
                raise RuntimeError(
                    f"a tensor of shape {list(tensor.shape)} has been modified by an inplace"
                    " operation, but the backward pass of a compiled function needs it as it was:"
                    " write `x = x + y` for `x += y`"
                )
        return self._inputs

    def release(self) -> None:
        """Of several results, each may still have a backward pass of its own."""
        if len(self.stage.differentiable) == 1 and not private.keeps_graph():
            self._inputs = None

    def remember(self, marked: Marked) -> None:
        for mark, (shown, twin) in marked.items():
            self._marked[mark] = weakref.ref(shown), weakref.ref(twin), private.versions([shown])

    def marked(self) -> Marked:
        """Those that the caller can still take a gradient to."""
        pairs = {mark: (shown(), twin(), it) for mark, (shown, twin, it) in self._marked.items()}
        return {
            mark: (shown, twin)
            for mark, (shown, twin, versions) in pairs.items()
            if shown is not None and twin is not None and private.versions([shown]) == versions
        }

    def results(self) -> tuple[Tensor, ...]:
        inputs: Any = self._inputs
        # Autograd would run the history and the hooks of any other input too. PyTorch's result
        # may also require a gradient only for a leaf that the function made itself.
        reached = [inputs[position] for position in self.stage.reached] or [_anchor()]
        results: tuple[Tensor, ...] = _apply_node(self, inputs, *reached)
        return results

    def link(self, position: int, result: Tensor, marked: Marked) -> Tensor:
        """The result as the caller gets it."""
        marks = self.stage.results[position].marks
        pairs = {mark: marked[mark] for mark in marks if mark in marked}
        ends = [tensor for pair in pairs.values() for tensor in pair]
        shown: Tensor = _apply_link(self, position, pairs, result, *ends)
        return shown

    def derive(self, stage: Stage, heads: Sequence[Tensor]) -> Sequence[Tensor]:
        """The results of a stage of the backward pass, with a history if that is being kept."""
        inputs = [*self.inputs(), *heads]
        if not (torch.is_grad_enabled() and any(it.requires_grad for it in inputs)):
            return stage.run(inputs)
        invocation = Invocation(stage, inputs, None)
        results = invocation.results()
        if not (stage.has_marks and (marked := self.marked())):
            return results
        invocation.remember(marked)
        return [invocation.link(*pair, marked) for pair in enumerate(results)]


def _anchor() -> Tensor:
    return torch.empty(0, device="cpu", requires_grad=True)


class _Node(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, invocation: Invocation, inputs: list[Tensor], *_: Tensor) -> Any:
        stage, forecast = invocation.stage, invocation.forecast
        ctx.invocation = invocation
        results, ctx.advance = forecast.run(inputs) if forecast else (stage.run(inputs), None)
        # An unused result must add nothing, where a head of zeros could add a NaN.
        ctx.set_materialize_grads(False)
        if len(stage.differentiable) < len(results):
            pairs = zip(results, stage.results, strict=True)
            ctx.mark_non_differentiable(*[tensor for tensor, it in pairs if it.sources is None])
        return tuple(results)

    @staticmethod
    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def backward(ctx: Any, *all_heads: Tensor | None) -> tuple[Tensor | None, ...]:
        invocation: Invocation = ctx.invocation
        stage, forecast = invocation.stage, invocation.forecast
        used = tuple([at for at, head in enumerate(all_heads) if head is not None])
        heads = [private.as_plain_head(head) for head in all_heads if head is not None]
        wanted = _wanted(ctx, stage, used)
        gradients = None
        if wanted and forecast and not torch.is_grad_enabled():
            gradients = forecast.redeem(ctx.advance, used, wanted, heads)
        if gradients is None:
            found = invocation.derive(stage.backward(used, wanted), heads) if wanted else ()
            gradients = dict(zip(wanted, found, strict=True))
        invocation.release()
        return None, None, *(map(gradients.get, stage.reached) if stage.reached else [None])


def _wanted(ctx: Any, stage: Stage, used: Positions) -> Positions:
    """The inputs that these results reach, as far as the running pass needs their gradients."""
    nodes = {at: node for at, (node, _) in zip(stage.reached, ctx.next_functions, strict=False)}
    wanted = [position for position in stage.sources(used) if nodes[position] is not None]
    if private.is_plain_backward():
        return tuple(wanted)
    return tuple(position for position in wanted if private.is_needed(nodes[position]))


class _Link(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, invocation: Invocation, position: int, pairs: Marked, result: Tensor, *_: Tensor
    ) -> Tensor:
        ctx.invocation, ctx.position, ctx.pairs = invocation, position, pairs
        ctx.set_materialize_grads(False)
        return result.detach()

    @staticmethod
    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def backward(ctx: Any, head: Tensor | None) -> tuple[Tensor | None, ...]:
        pairs: Marked = ctx.pairs
        ends: list[Tensor | None] = [None] * (2 * len(pairs))
        if head is not None and pairs and _may_be_seen(ctx.invocation):
            stage = ctx.invocation.stage
            found = ctx.invocation.derive(stage.shares(ctx.position), [private.as_plain_head(head)])
            shares = dict(zip(stage.results[ctx.position].marks, found, strict=True))
            ends = [it for mark in pairs for it in (shares[mark], -shares[mark])]
        return None, None, None, head, *ends


def _may_be_seen(invocation: Invocation) -> bool:
    """Whether anything could tell what gradient a mark has in the running backward pass."""
    if not private.is_plain_backward():
        return True
    return any(private.is_watched(shown) for shown, _ in invocation.marked().values())


_apply_node = private.plain_apply(_Node)
_apply_link = private.plain_apply(_Link)
