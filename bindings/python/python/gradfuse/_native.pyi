from collections.abc import Callable, Sequence
from typing import Any, Literal, Self, final

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

__all__ = [
    "Benchmark",
    "Builder",
    "Check",
    "Dispatcher",
    "Entry",
    "Error",
    "Launcher",
    "Program",
    "ProgramWarning",
    "Value",
    "clear_caches",
]

def clear_caches() -> None: ...

class Error(Exception):
    kind: Literal[
        "program", "shape", "argument", "index", "limit", "memory", "unsupported", "internal"
    ]
    place: str | None
    line: int | None

class ProgramWarning(UserWarning): ...

@final
class Program:
    def __new__(
        cls, text: str, dtype: DTypeLike | None = None, threads: int | None = None
    ) -> Self: ...
    @property
    def text(self) -> str: ...
    @property
    def inputs(self) -> tuple[str, ...]: ...
    @property
    def outputs(self) -> tuple[str, ...]: ...
    def __call__(self, /, **inputs: ArrayLike) -> dict[str, NDArray[Any]]: ...
    def bench(self, /, **inputs: ArrayLike) -> Benchmark: ...
    def check(self, /, **inputs: ArrayLike) -> Check: ...
    def explain_nan(self, /, **inputs: ArrayLike) -> str | None: ...
    def _warnings(self, /, **inputs: ArrayLike) -> list[tuple[str, str, int]]: ...
    def _describe(self, /, **inputs: ArrayLike) -> list[tuple[str, list[int]]]: ...
    def _vjp(self, outputs: list[str], inputs: list[str]) -> Program: ...
    def dump(
        self,
        stage: Literal["graph", "grad", "ir", "clif", "asm"],
        format: Literal["text", "dot"] = "text",
        /,
        **inputs: ArrayLike,
    ) -> str: ...

@final
class Benchmark:
    @property
    def fused_seconds(self) -> float: ...
    @property
    def unfused_seconds(self) -> float | None: ...

@final
class Check:
    @property
    def passed(self) -> bool: ...
    def __bool__(self) -> bool: ...

@final
class Value:
    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def dtype(self) -> np.dtype[Any]: ...

@final
class Builder:
    def __new__(cls, dtype: DTypeLike) -> Self: ...
    def locate(self, file: str, line: int) -> None: ...
    def fix_floats(self, dtype: DTypeLike | None) -> None: ...
    def input(self, name: str, dtype: DTypeLike, shape: Sequence[int]) -> Value: ...
    def constant(self, numbers: list[float], dtype: DTypeLike, shape: Sequence[int]) -> Value: ...
    def convert(self, value: Value, dtype: DTypeLike) -> Value: ...
    def variable(self, value: Value, name: str) -> Value: ...
    def call(
        self, name: str, args: list[Any], kwargs: dict[str, Any], dtype: DTypeLike | None
    ) -> Value: ...
    def gradients(
        self, pairs: list[tuple[Value, Value]], variables: list[Value]
    ) -> list[Value]: ...
    def vmap(
        self, arrays: list[Value], function: Callable[[list[Value]], list[Value]]
    ) -> list[Value]: ...
    def scan(
        self,
        carries: list[Value],
        arrays: list[Value],
        step: Callable[[list[Value], list[Value]], tuple[list[Value], list[Value]]],
    ) -> tuple[list[Value], list[Value]]: ...
    def custom(
        self, arguments: list[Value], value: Value, partials: Callable[[Value], list[Value]]
    ) -> Value: ...
    def inline(
        self, program: Program, inputs: list[Value], dtypes: Sequence[DTypeLike]
    ) -> list[Value]: ...
    def program(
        self, inputs: list[str], outputs: list[tuple[str, Value]], threads: int | None
    ) -> Program: ...

class Dispatcher:
    def __new__(cls, *_args: Any, **_kwargs: Any) -> Self: ...
    def __call__(self, /, *args: Any, **kwargs: Any) -> Any: ...

@final
class Entry:
    def __new__(
        cls,
        program: Program,
        data: tuple[NDArray[Any], ...],
        result: Any,
        dtypes: list[np.dtype[Any]],
    ) -> Self: ...

@final
class Launcher:
    def __new__(
        cls,
        program: Program,
        inputs: list[Value],
        outputs: list[Value],
        threads: int,
        parallel: int | None,
    ) -> Self: ...
    def run(self, inputs: Sequence[Any], outputs: Sequence[Any]) -> None: ...
    def dump(self, inputs: Sequence[Any]) -> str: ...
