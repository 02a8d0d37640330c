"""NumPy, with the few functions that it cannot hand over to a traced array.

`import gradfuse.numpy as np` can stand for `import numpy as np`: every other name is NumPy's own.
Inside a trace, the arrays that these make can hold traced values, be written to and be indexed by
traced integers. Outside one, they are NumPy's arrays.

>>> import gradfuse, gradfuse.numpy as np
>>> gradfuse.jit(lambda a, b: np.array([a * b, 1.0]))(2.0, 3.0)
array([6., 1.])
"""

import functools
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _trace
from ._compiled import Function
from ._rules.linalg import solving
from ._tracer import RULES
from ._values import apply, as_array, converted

_P = ParamSpec("_P")
_R = TypeVar("_R")


def __getattr__(name: str) -> Any:
    if name.startswith("__") and name != "__version__":
        raise AttributeError(name)
    return getattr(np, name)


def _making(function: Callable[_P, _R]) -> Callable[_P, _R]:
    @functools.wraps(function, assigned=("__name__", "__qualname__", "__doc__"), updated=())
    def make(*args: _P.args, **kwargs: _P.kwargs) -> _R:
        result: _R = (RULES[function] if _trace.is_tracing() else function)(*args, **kwargs)
        return result

    return make


array: Callable[..., Any] = _making(np.array)
asarray: Callable[..., Any] = _making(np.asarray)
empty: Callable[..., Any] = _making(np.empty)
eye: Callable[..., Any] = _making(np.eye)
full: Callable[..., Any] = _making(np.full)
ones: Callable[..., Any] = _making(np.ones)
zeros: Callable[..., Any] = _making(np.zeros)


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
    return _of_floats("polygamma", int(n), x=x)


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
