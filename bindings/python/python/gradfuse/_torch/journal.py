"""Takes back what a traced run did to tensors from outside, and to random generators."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor
from torch.utils.weak import WeakIdKeyDictionary


class Journal:
    def __init__(self) -> None:
        self._own: Any = WeakIdKeyDictionary()
        self._copies: list[tuple[Any, Any]] = []
        self._states = {torch.default_generator: torch.get_rng_state()}

    def note_made(self, tensors: Iterable[Tensor]) -> None:
        """These have memory that nothing from before the run shares."""
        for tensor in tensors:
            if tensor.layout == torch.strided:
                self._own[tensor.untyped_storage()] = True

    def has_made(self, tensor: Tensor) -> bool:
        return bool(self._own.get(tensor.untyped_storage()))

    def before_write(self, tensor: Tensor) -> None:
        if (
            tensor.layout == torch.strided
            and (storage := tensor.untyped_storage()) not in self._own
        ):
            self._own[storage] = False
            self._copies.append((storage, storage.clone()))  # type: ignore[no-untyped-call]

    def before_draw(self, generator: torch.Generator) -> None:
        self._states.setdefault(generator, generator.get_state())

    def undo(self) -> None:
        for storage, copy in self._copies:
            if storage.nbytes() == copy.nbytes():
                storage.copy_(copy)
        for generator, state in self._states.items():
            generator.set_state(state)
        self._copies.clear()
