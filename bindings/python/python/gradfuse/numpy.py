"""NumPy, for the calls that it cannot hand over to a traced array.

`import gradfuse.numpy as np` can stand for `import numpy as np`. Outside a trace it acts as NumPy.
Inside one, its functions also take lists of traced values. The arrays that they make can be
indexed by traced integers, and are computed by NumPy until a traced value is written to them.

>>> import gradfuse, gradfuse.numpy as np
>>> gradfuse.jit(lambda a, b: np.array([a * b, 1.0]))(2.0, 3.0)
array([6., 1.])
"""

import functools
import inspect
import operator
import sys
import types
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ._compiled import Function
from ._pickling import Named
from ._rules.dispatch import by_numpy, call_numpy
from ._rules.linalg import solving
from ._trace import is_tracing
from ._tracer import holds_unknown
from ._values import apply, as_array, converted

_OWN = ["log_softmax", "logsumexp", "polygamma", "softmax", "solve_triangular"]
__all__ = [name for name in np.__all__ if not name.startswith("_")] + _OWN

# The first argument of any other function is one array.
_TAKE_SEVERAL = {
    np.block, np.column_stack, np.concatenate, np.dstack, np.hstack, np.linalg.multi_dot, np.select,
    np.stack, np.vstack,
}  # fmt: skip


class _Ufunc:
    """A ufunc whose calls, and those of its methods, take lists of traced values."""

    def __init__(self, original: Any, name: str) -> None:
        self._original = original
        self._name = name
        self.__doc__ = original.__doc__

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if not holds_unknown([*args, *kwargs.values()]):
            return by_numpy(self._original, *args, **kwargs)
        return self._original(*[as_array(it) if holds_unknown(it) else it for it in args], **kwargs)

    def __getattr__(self, name: str) -> Any:
        found = getattr(self._original, name)
        is_method = name in ("reduce", "accumulate", "outer")
        return _Ufunc(found, f"{self._name}.{name}") if is_method else found

    def __reduce__(self) -> tuple[Any, ...]:
        return Named(f"{__name__}:{self._name}").__reduce__()


def _taking_lists(original: Any, module: str) -> Any:
    @functools.wraps(original, updated=())
    def function(*args: Any, **kwargs: Any) -> Any:
        if not is_tracing():
            return original(*args, **kwargs)
        if args and holds_unknown(args[0]) and original not in _TAKE_SEVERAL:
            args = (as_array(args[0]), *args[1:])
        return call_numpy(original, *args, **kwargs)

    function.__module__ = module
    return function


def _look_up(source: types.ModuleType) -> Callable[[str], Any]:
    """The `__getattr__` of the module that stands for one of NumPy's."""

    @functools.cache
    def find(name: str) -> Any:
        if name.startswith("__") and name not in ("__all__", "__version__"):
            raise AttributeError(name)
        original = getattr(source, name)
        if not inspect.isroutine(original):
            return _Ufunc(original, name) if isinstance(original, np.ufunc) else original
        function = _taking_lists(original, f"gradfuse.{source.__name__}")
        # `pickle` finds it by this name.
        function.__qualname__ = name
        return function

    return find


def _submodule(source: types.ModuleType) -> types.ModuleType:
    module = types.ModuleType(f"gradfuse.{source.__name__}", source.__doc__)
    vars(module)["__getattr__"] = _look_up(source)
    sys.modules[module.__name__] = module
    return module


__getattr__ = _look_up(np)
linalg = _submodule(np.linalg)
random = _submodule(np.random)


def __dir__() -> list[str]:
    return __all__


def _of_floats(name: str, *before: Any, x: ArrayLike, **parameters: Any) -> NDArray[Any]:
    def compute(x: Any) -> Any:
        dtype = np.result_type(as_array(x).dtype, 1.0)
        return apply(name, *before, converted(x, dtype), dtype=dtype, **parameters)

    result: NDArray[Any] = Function(compute)(x)
    return result


def logsumexp(
    a: ArrayLike, axis: int | tuple[int, ...] | None = None, *, keepdims: bool = False
) -> NDArray[Any]:
    """`log(sum(exp(a)))` without overflow, as in `scipy.special`."""
    return _of_floats("logsumexp", x=a, axis=axis, keepdims=keepdims)


def log_softmax(x: ArrayLike, axis: int | None = None) -> NDArray[Any]:
    """`x - logsumexp(x)` along an axis, or over all, as in `scipy.special`."""
    return _along("log_softmax", as_array(x), axis)


def softmax(x: ArrayLike, axis: int | None = None) -> NDArray[Any]:
    """`exp(x)` scaled to a sum of 1 along an axis, or over all, as in `scipy.special`."""
    return _along("softmax", as_array(x), axis)


def _along(name: str, x: NDArray[Any], axis: int | None) -> NDArray[Any]:
    if axis is None:
        return _of_floats(name, x=x.ravel()).reshape(x.shape)
    return _of_floats(name, x=x, axis=axis)


def polygamma(n: int, x: ArrayLike) -> NDArray[Any]:
    """The derivative of order `n` of the digamma function, as in `scipy.special`."""
    return _of_floats("polygamma", operator.index(n), x=x)


def solve_triangular(
    a: ArrayLike,
    b: ArrayLike,
    trans: int | str = 0,
    lower: bool = False,
    unit_diagonal: bool = False,
) -> NDArray[Any]:
    """The `x` of `a @ x = b` for a triangular `a`, as in `scipy.linalg`."""
    settings = {"trans": trans, "lower": lower, "unit_diagonal": unit_diagonal}
    solve = Function(lambda a, b: solving("solve_triangular", a, b, **settings))
    result: NDArray[Any] = solve(as_array(a), as_array(b))
    return result
