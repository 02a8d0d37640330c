"""`jit`, and the compiled function that it and every transform give."""

import functools
import inspect
import operator
import random
import types
import warnings
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Generic, Literal, ParamSpec, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from . import _pickling, _trace, _trees
from ._errors import THREAD
from ._native import Benchmark, Builder, Check, Dispatcher, Entry, Program, ProgramWarning
from ._recording import Args, Call, Kwargs, Recording, main_dtype, parameter_names, record
from ._rules.dispatch import by_numpy
from ._values import as_array, converted, is_float, plain

P = ParamSpec("P")
R = TypeVar("R")

# The traces that one function keeps. Dropping one at random suits a cycle that is too long.
_MOST_ENTRIES = 256


class Function(Dispatcher, Generic[P, R]):
    """A function that is traced and compiled at its first call with each set of shapes and dtypes.

    `jit`, `grad` and the other transforms make one; the constructor is private.
    Called inside another, it is part of that.
    """

    _thread = THREAD

    def __init__(
        self,
        body: Callable[P, R],
        static: frozenset[int | str] = frozenset(),
        dtype: DTypeLike | None = None,
        threads: int | None = None,
    ) -> None:
        self._body: Callable[..., Any] = body
        self._static = static
        self._dtype = dtype
        self._threads = threads
        self._entries: dict[object, Entry] = {}
        # A transform, and the arguments from which it makes this again.
        self._recipe: tuple[Callable[..., Any], Args] | None = None

    if TYPE_CHECKING:

        def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R: ...

    def dump(
        self,
        stage: Literal["graph", "grad", "ir", "clif", "asm"],
        format: Literal["text", "dot"] = "text",
        /,
        *args: Any,
        **kwargs: Any,
    ) -> str:
        """A stage of the call with these arguments, with the Python line of each operation."""
        if not isinstance(format, str):
            raise TypeError('`dump` takes a format before the arguments: `dump(stage, "text", x)`')
        program, inputs = self._program(args, kwargs)
        return program.dump(stage, format, **inputs)

    def bench(self, /, *args: Any, **kwargs: Any) -> Benchmark:
        """Times the call with these arguments fused and unfused, for about half a second each."""
        program, inputs = self._program(args, kwargs)
        return program.bench(**inputs)

    def check(self, /, *args: Any, **kwargs: Any) -> Check:
        """Compares the kernels with an interpreter, and each derivative with finite differences."""
        program, inputs = self._program(args, kwargs)
        return program.check(**inputs)

    def explain_nan(self, /, *args: Any, **kwargs: Any) -> str | None:
        """Says on which line each result's first NaN or infinity begins. None if all are finite."""
        program, inputs = self._program(args, kwargs)
        return program.explain_nan(**inputs)

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __repr__(self) -> str:
        if self._recipe is None:
            return f"<compiled {self._body!r}>"
        transform, (function, *_) = self._recipe
        inner = repr(function) if isinstance(function, Function) else _name(function)
        return f"{transform.__name__}({inner})"

    def __reduce__(self) -> tuple[Callable[..., Any], Args]:
        transform, (function, *settings) = self._recipe or (jit, (self._body,))
        public = _pickling.Named(f"gradfuse:{transform.__name__}")
        return operator.call, (public, _pickling.findable(function), *settings)

    @functools.cached_property
    def _definition(self) -> Callable[..., Any]:
        """The innermost plain function, under a name by which `pickle` can find it."""
        original = inspect.unwrap(self, stop=lambda it: not isinstance(it, Function))
        return _pickling.renamed(original, f"{original.__qualname__}._definition")

    def _inline(self, args: Args, kwargs: Kwargs | None) -> Any:
        """The call inside a trace."""
        call = Call.of(self, args, kwargs or {}, self._static)
        if any(type(leaf) is np.ndarray for leaf in call.leaves().values()):
            call = call.mapped(_as_argument)
        if self._dtype is None:
            return self._body(*call.args, **call.kwargs)
        with _trace.current().floats_fixed(self._dtype):
            call = call.mapped(self._in_dtype)
            return _trees.map_named(self._in_dtype, self._body(*call.args, **call.kwargs), "")

    def _in_dtype(self, _: str, leaf: Any) -> Any:
        return converted(leaf, np.dtype(self._dtype)) if is_float(as_array(leaf).dtype) else leaf

    def _record(self, args: Args, kwargs: Kwargs) -> tuple[Recording, Kwargs]:
        """A new trace, and the inputs of its program."""
        call = Call.of(self, args, kwargs, self._static)
        leaves = call.leaves()
        dtype = main_dtype(leaves.values()) if self._dtype is None else self._dtype
        recording = record(self._body, call, dtype, self._dtype, self._threads)
        inputs = {name: it if type(it) is float else plain(it) for name, it in leaves.items()}
        return recording, inputs | recording.data

    def _program(self, args: Args, kwargs: Kwargs) -> tuple[Program, Kwargs]:
        recording, inputs = self._record(args, kwargs)
        return recording.program, inputs

    def _add(self, key: object, args: Args, kwargs: Kwargs | None) -> Entry:
        recording, inputs = self._record(args, kwargs or {})
        for text, file, line in recording.program._warnings(**inputs):
            warnings.warn_explicit(text, ProgramWarning, file, line)
        if len(self._entries) >= _MOST_ENTRIES:
            self._entries.pop(random.Random().choice(list(self._entries)), None)
        data = tuple(recording.data.values())
        entry = Entry(recording.program, data, recording.result, recording.dtypes)
        self._entries[key] = entry
        return entry


def _as_argument(_: str, leaf: Any) -> Any:
    """A NumPy array that takes traced indices, as it would if the call stood alone."""
    return by_numpy(np.asarray, leaf) if type(leaf) is np.ndarray else leaf


def _name(function: Any) -> str:
    return getattr(function, "__name__", None) or repr(function)


def transformed(
    body: Callable[..., Any], transform: Callable[..., Any], function: Any, *settings: Any
) -> Function[..., Any]:
    """What `transform(function, *settings)` gives, with the options of any `jit` inside it."""
    if not callable(function):
        kind = type(function).__name__
        raise TypeError(f"`{transform.__name__}` takes a function, not a {kind}")
    result: Function[..., Any] = Function(body)
    if isinstance(function, Function):
        result = Function(body, function._static, function._dtype, function._threads)
    functools.update_wrapper(result, function, updated=())
    result._recipe = transform, (function, *settings)
    return result


def jit(
    f: Callable[P, R],
    static_argnums: int | str | Sequence[int | str] = (),
    dtype: DTypeLike | None = None,
    threads: int | None = None,
) -> Function[P, R]:
    """Compiles a function that is written with NumPy.

    It is traced once for each set of shapes and dtypes. Arguments and results are arrays, numbers,
    and tuples, lists and dicts of them. What `f` closes over is read when it is traced.

    The arguments that `static_argnums` gives by position or name reach `f` as they are, as do
    booleans, strings and None. So they may decide shapes and branches, and each new value of one
    is a new trace.

    `dtype`, float32 or float64, replaces that of every float.
    `threads` is the most that one call uses.

    >>> jit(lambda x, n: np.sum(x**n), static_argnums=1)(np.array([1.0, 2.0]), 3)
    np.float64(9.0)
    """
    if dtype is not None:
        Builder(dtype)  # It refuses any other than the two.
    result: Function[Any, Any] = transformed(f, jit, f, static_argnums, dtype, threads)
    result._static |= _static(f, static_argnums)
    result._dtype = result._dtype if dtype is None else dtype
    result._threads = result._threads if threads is None else threads
    return result


def _static(function: Callable[..., Any], given: Any) -> frozenset[int | str]:
    """The position and the name of each static argument, since a call may give it in either way."""
    given = [given] if isinstance(given, int | str) else list(given)
    positions = [operator.index(it) for it in given if not isinstance(it, str)]
    if any(position < 0 for position in positions):
        raise ValueError(f"`static_argnums` counts from 0, but has {min(positions)}")
    static = set(given)
    for position, name in enumerate(parameter_names(function)):
        if position in given or name in given:
            static |= {position, name}
    return frozenset(static)
