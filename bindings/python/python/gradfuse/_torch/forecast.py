"""Computes gradients along with the results, where the next backward pass can be foreseen.

A backward program computes the forward pass again. A training step would thus run that twice.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from .stages import Positions, Stage

# Heads of more elements are taken to depend on the data.
_LARGEST_HEAD = 64


@dataclass
class Request:
    """What a backward pass asks for."""

    used: Positions
    wanted: Positions
    heads: Sequence[Tensor]

    def __post_init__(self) -> None:
        self.numbers: list[Any] = [head.tolist() for head in self.heads]

    def is_like(self, other: "Request | None") -> bool:
        return other is not None and (self.used, self.numbers) == (other.used, other.numbers)


class Forecast:
    def __init__(self, stage: Stage) -> None:
        self._stage = stage
        self._last: Request | None = None
        self.expected: Request | None = None
        used = stage.differentiable
        if self._is_scalable(used) and (wanted := stage.sources(used)):
            result = stage.results[used[0]]
            one = torch.ones(result.value.shape, dtype=result.dtype, device="cpu")
            self.expected = Request(used, wanted, [one])

    def _is_scalable(self, used: Positions) -> bool:
        """Whether the gradients for one head give those for any other. Halves would underflow."""
        stage = self._stage
        is_number = len(used) == 1 and set(stage.results[used[0]].value.shape) <= {1}
        dtypes = [stage.results[used[0]].dtype] if is_number else []
        dtypes += [stage.ports[position].dtype for position in stage.sources(used)]
        return is_number and all(dtype.itemsize >= 4 for dtype in dtypes)

    def run(self, inputs: Sequence[Tensor]) -> tuple[list[Tensor], "Advance | None"]:
        expected, stage = self.expected, self._stage
        if expected is None:
            return stage.run(inputs), None
        outputs = stage.joint(expected.used, expected.wanted).run([*inputs, *expected.heads])
        count = len(stage.results)
        return outputs[:count], Advance(self, expected, outputs[count:])

    def redeem(
        self, advance: "Advance | None", used: Positions, wanted: Positions, heads: list[Tensor]
    ) -> dict[int, Tensor] | None:
        """The gradients by position, if they were foreseen. It learns from the request."""
        if any(head.numel() > _LARGEST_HEAD for head in heads):
            return None
        request = Request(used, wanted, heads)
        foreseen = advance.request if advance and advance.gradients else None
        if advance and foreseen and request.is_like(foreseen) and wanted == foreseen.wanted:
            return advance.take()
        return self._adapt(advance if foreseen else None, request)

    def _adapt(self, advance: "Advance | None", request: Request) -> dict[int, Tensor] | None:
        is_scalable = self._is_scalable(request.used) and _is_ordinary(request.heads[0])
        request.heads = [head.detach().clone() for head in request.heads]
        if is_scalable or request.is_like(self._last):
            self.expected = request
        self._last = request
        if not (advance and is_scalable and advance.covers(request)):
            return None
        factor = request.heads[0].item() / advance.request.heads[0].item()
        return {at: it.mul_(factor) for at, it in advance.take().items() if at in request.wanted}


def _is_ordinary(head: Tensor) -> bool:
    """Whether gradients can be scaled to it and from it without leaving the range of floats."""
    return 1e-6 <= abs(head.item()) <= 1e6


class Advance:
    """Gradients that wait for their backward pass. If none comes, the forecast was wrong."""

    def __init__(self, forecast: Forecast, request: Request, gradients: list[Tensor]) -> None:
        self._forecast = forecast
        self.request = request
        self.gradients = gradients

    def covers(self, request: Request) -> bool:
        own = self.request
        is_within = set(request.wanted) <= set(own.wanted)
        return request.used == own.used and is_within and _is_ordinary(own.heads[0])

    def take(self) -> dict[int, Tensor]:
        """Autograd copies a gradient that anything else still holds."""
        gradients, self.gradients = self.gradients, []
        return dict(zip(self.request.wanted, gradients, strict=True))

    def __del__(self) -> None:
        if self.gradients and self._forecast.expected is self.request:
            self._forecast.expected = None
