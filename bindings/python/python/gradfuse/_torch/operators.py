"""What the schema of an ATen operator says about a call of it."""

import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from . import private

Args = tuple[Any, ...]
Kwargs = dict[str, Any]

# These read only the shape, the dtype and the strides of their first operand.
_BY_EXAMPLE = {
    *[f"{name}_like" for name in ("empty", "zeros", "ones", "full", "rand", "randn", "randint")],
    *[f"new_{name}" for name in ("empty", "empty_strided", "zeros", "ones", "full")],
    "_new_zeros_with_same_feature_meta",
    "_has_same_storage_numel",
    "is_same_size",
}


@dataclass(frozen=True)
class Operator:
    overload: Any
    # Without the underscore of one that works in place.
    name: str
    is_in_place: bool
    is_view: bool
    is_random: bool
    is_by_example: bool
    # Autograd takes such an operator apart, but is off in a decomposition or in inference.
    composition: Callable[..., Any] | None
    # The position and the name of each argument that it writes to.
    written: tuple[tuple[int, str], ...]

    def written_tensors(self, args: Args, kwargs: Kwargs) -> list[Tensor]:
        given = [args[at] if at < len(args) else kwargs.get(name) for at, name in self.written]
        return list(tensors_in(given))

    def run(self, args: Args, kwargs: Kwargs) -> Any:
        """Below a dispatch mode, a kernel that calls others would read a lazy zero's null data."""
        if not (self.is_view or self.written):
            args = map_tensors(private.with_data, args)
        return self.overload(*args, **kwargs)

    def out_of_place(self) -> Any:
        """The overload that takes the same arguments and gives a new tensor, if there is one."""
        if not self.is_in_place:
            return None if self.written else self.overload
        packet = getattr(torch.ops.aten, self.name, None)
        overloads = [getattr(packet, name) for name in packet.overloads()] if packet else []
        return next((it for it in overloads if _types(it) == _types(self.overload)), None)


def _types(overload: Any) -> list[str]:
    return [str(argument.type) for argument in private.schema(overload).arguments]


@functools.cache
def operator(overload: Any) -> Operator:
    schema = private.schema(overload)
    name = schema.name.removeprefix("aten::")
    arguments = list(enumerate(schema.arguments))
    written = [(at, it.name) for at, it in arguments if it.alias_info and it.alias_info.is_write]
    is_in_place = name.endswith("_") and [at for at, _ in written] == [0]
    if name == "native_batch_norm":
        # Its schema does not say so.
        written = [(3, "running_mean"), (4, "running_var")]
    is_shared = any(it.alias_info and not it.alias_info.is_write for it in schema.returns)
    return Operator(
        overload,
        name.removesuffix("_") if is_in_place else name,
        is_in_place,
        is_view=is_shared or torch.Tag.inplace_view in overload.tags or "unsafe_split" in name,
        is_random=torch.Tag.nondeterministic_seeded in overload.tags,
        is_by_example=name in _BY_EXAMPLE or overload is torch.ops.aten.bernoulli.p,
        composition=private.composition(overload),
        written=tuple(written),
    )


def tensors_in(x: Any) -> Iterator[Tensor]:
    if isinstance(x, Tensor):
        yield x
    elif isinstance(x, list | tuple):
        for item in x:
            yield from tensors_in(item)


def map_tensors(function: Callable[[Tensor], Any], x: Any) -> Any:
    if isinstance(x, list | tuple):
        return [map_tensors(function, item) for item in x]
    if isinstance(x, dict):
        return {key: map_tensors(function, item) for key, item in x.items()}
    return function(x) if isinstance(x, Tensor) else x
