from typing import Any, Literal, Self, final

from numpy.typing import ArrayLike, DTypeLike, NDArray

__all__ = ["Error", "Program", "ProgramWarning", "clear_caches"]

def clear_caches() -> None: ...

class Error(Exception):
    kind: Literal[
        "program", "shape", "argument", "index", "limit", "memory", "unsupported", "internal"
    ]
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
    def _describe(self, /, **inputs: ArrayLike) -> list[tuple[str, list[int]]]: ...
    def _vjp(self, outputs: list[str], inputs: list[str]) -> Program: ...
    @staticmethod
    def _load(saved: bytes, threads: int | None) -> Program: ...
    def dump(
        self,
        stage: Literal["graph", "grad", "ir", "clif", "asm"],
        format: Literal["text", "dot"] = "text",
        /,
        **inputs: ArrayLike,
    ) -> str: ...
