"""The array that a function is given while it is traced. `_rules` has what its operations do."""

import functools
import math
import operator
from collections.abc import Callable, Iterator
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from ._cells import Cell
from ._errors import error, refusal
from ._native import Value

Rule = Callable[..., Any]

# The ways into `_rules`, which enters them, since it is written in terms of this class.
PROTOCOLS: dict[Literal["function", "ufunc", "operator", "getitem"], Rule] = {}


def holds_unknown(x: Any) -> bool:
    """Whether it is a traced array whose numbers NumPy does not have, or a list with one."""
    if isinstance(x, Tracer):
        return x.cell.known is None
    return isinstance(x, list | tuple) and any(map(holds_unknown, x))


def _binary(ufunc: np.ufunc, python: Rule) -> tuple[Rule, Rule, Rule]:
    """The methods for `x + y`, `y + x` and `x += y`."""

    def forward(self: "Tracer", other: Any) -> Any:
        return PROTOCOLS["operator"](ufunc, python, self, other)

    def reflected(self: "Tracer", other: Any) -> Any:
        return PROTOCOLS["operator"](ufunc, python, other, self)

    def in_place(self: "Tracer", other: Any) -> Any:
        # A NumPy scalar cannot change.
        is_scalar = not self.ndim and not self.cell.memory.has_numpy_origin
        return forward(self, other) if is_scalar else ufunc(self, other, out=self)

    return forward, reflected, in_place


def _unary(ufunc: np.ufunc, python: Rule) -> Rule:
    return lambda self: PROTOCOLS["operator"](ufunc, python, self)


def _method(function: Rule) -> Rule:
    """The method of an array that has this function's name. Where all is known, NumPy's own."""
    own = getattr(np.ndarray, function.__name__)

    def method(*args: Any, **kwargs: Any) -> Any:
        if holds_unknown([*args, *kwargs.values()]):
            return function(*args, **kwargs)
        return PROTOCOLS["function"](own, *args, **kwargs)

    return method


def _gathered(extents: tuple[Any, ...]) -> Any:
    """`x.reshape(2, 3)` is `x.reshape((2, 3))`."""
    return extents[0] if len(extents) == 1 else extents


class Tracer:
    """An array in a trace. Its shape and dtype are known, but as a rule not its numbers."""

    __slots__ = ("cell", "is_number")
    __array_priority__ = 1000

    def __init__(self, cell: Cell, is_number: bool = False) -> None:
        self.cell = cell
        # Whether it stands for a Python number, which takes the dtype of an array that it meets.
        self.is_number = is_number

    @property
    def value(self) -> Value:
        return self.cell.read()

    @property
    def shape(self) -> tuple[int, ...]:
        return self.cell.content.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.cell.content.dtype

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize

    @property
    def at(self) -> "Parts":
        """`x.at[i].set(v)` and `x.at[i].add(v)` give a changed copy."""
        return Parts(self)

    T = property(lambda self: np.transpose(self))
    mT = property(lambda self: np.swapaxes(self, -2, -1))
    real = property(lambda self: np.real(self))
    imag = property(lambda self: np.imag(self))

    def __repr__(self) -> str:
        known = self.cell.known
        return f"<traced {self.dtype}{list(self.shape)}>" if known is None else repr(known)

    def __len__(self) -> int:
        if not self.ndim:
            raise TypeError("a traced value with no axes has no `len`, and cannot be iterated over")
        return self.shape[0]

    def __iter__(self) -> Iterator[Any]:
        return (self[position] for position in range(len(self)))

    def __getitem__(self, key: Any) -> Any:
        return PROTOCOLS["getitem"](self, key)

    def __setitem__(self, key: Any, values: Any) -> None:
        PROTOCOLS["function"](operator.setitem, self, key, values)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **kwargs: Any) -> Any:
        return PROTOCOLS["ufunc"](ufunc, method, *args, **kwargs)

    def __array_function__(self, function: Rule, _: Any, args: Any, kwargs: Any) -> Any:
        return PROTOCOLS["function"](function, *args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name == "cell" or self.cell.known is None:
            raise AttributeError(f"a traced array has no `{name}`")
        found = getattr(self.cell.known, name)
        if not callable(found):
            return found
        return functools.partial(PROTOCOLS["function"], getattr(np.ndarray, name), self)

    __add__, __radd__, __iadd__ = _binary(np.add, operator.add)
    __sub__, __rsub__, __isub__ = _binary(np.subtract, operator.sub)
    __mul__, __rmul__, __imul__ = _binary(np.multiply, operator.mul)
    __truediv__, __rtruediv__, __itruediv__ = _binary(np.divide, operator.truediv)
    __floordiv__, __rfloordiv__, __ifloordiv__ = _binary(np.floor_divide, operator.floordiv)
    __mod__, __rmod__, __imod__ = _binary(np.remainder, operator.mod)
    __pow__, __rpow__, __ipow__ = _binary(np.power, operator.pow)
    __matmul__, __rmatmul__, __imatmul__ = _binary(np.matmul, operator.matmul)
    __and__, __rand__, __iand__ = _binary(np.bitwise_and, operator.and_)
    __or__, __ror__, __ior__ = _binary(np.bitwise_or, operator.or_)
    __xor__, __rxor__, __ixor__ = _binary(np.bitwise_xor, operator.xor)
    __lshift__, __rlshift__, __ilshift__ = _binary(np.left_shift, operator.lshift)
    __rshift__, __rrshift__, __irshift__ = _binary(np.right_shift, operator.rshift)
    __lt__, __gt__, _ = _binary(np.less, operator.lt)
    __le__, __ge__, _ = _binary(np.less_equal, operator.le)
    __eq__ = _binary(np.equal, operator.eq)[0]
    __ne__ = _binary(np.not_equal, operator.ne)[0]
    __neg__ = _unary(np.negative, operator.neg)
    __pos__ = _unary(np.positive, operator.pos)
    __abs__ = _unary(np.absolute, operator.abs)
    __invert__ = _unary(np.invert, operator.invert)

    def __divmod__(self, other: Any) -> Any:
        return self // other, self % other

    def __rdivmod__(self, other: Any) -> Any:
        return other // self, other % self

    all, any = _method(np.all), _method(np.any)
    argmax, argmin, argsort = _method(np.argmax), _method(np.argmin), _method(np.argsort)
    max, min, mean = _method(np.max), _method(np.min), _method(np.mean)
    sum, prod, std, var = _method(np.sum), _method(np.prod), _method(np.std), _method(np.var)
    cumsum, cumprod = _method(np.cumsum), _method(np.cumprod)
    diagonal, trace, dot = _method(np.diagonal), _method(np.trace), _method(np.dot)
    ravel, squeeze, swapaxes = _method(np.ravel), _method(np.squeeze), _method(np.swapaxes)
    repeat, take, round = _method(np.repeat), _method(np.take), _method(np.round)
    searchsorted, nonzero = _method(np.searchsorted), _method(np.nonzero)
    copy = __copy__ = _method(np.copy)
    conj = conjugate = _method(np.conjugate)

    def __deepcopy__(self, _: Any) -> Any:
        return np.copy(self)

    @_method
    def astype(self, dtype: Any, copy: bool = True) -> Any:
        if dtype == self.dtype and not copy:
            return self
        return PROTOCOLS["function"](np.array, self, dtype)

    @_method
    def clip(self, min: Any = None, max: Any = None, out: Any = None) -> Any:
        return np.clip(self, min, max, out=out)

    @_method
    def fill(self, value: Any) -> None:
        self[...] = value

    @_method
    def flatten(self, order: Any = "C") -> Any:
        return np.copy(np.ravel(self, order))

    @_method
    def reshape(self, *shape: Any, order: Any = "C") -> Any:
        return np.reshape(self, _gathered(shape), order=order)

    @_method
    def sort(self, axis: int = -1, kind: Any = None) -> None:
        self[...] = np.sort(self, axis, kind)

    @_method
    def transpose(self, *axes: Any) -> Any:
        return np.transpose(self, _gathered(axes) if axes else None)

    def __bool__(self) -> bool:
        return bool(self._numbers(_AS_TRUTH))

    def __index__(self) -> int:
        # NumPy asks this of any index, and then goes on to try it as an array.
        return operator.index(self._numbers(_AS_INT, error))

    def __float__(self) -> float:
        return float(self._numbers(_AS_NUMBER))

    def __int__(self) -> int:
        return int(self._numbers(_AS_NUMBER))

    def item(self, *position: Any) -> Any:
        return self._numbers(_AS_NUMBER).item(*position)

    def tolist(self) -> Any:
        return self._numbers(_AS_NUMBER).tolist()

    def __array__(self, dtype: Any = None, copy: Any = None) -> NDArray[Any]:
        is_count = self.is_number and self.dtype.kind == "i"
        array = np.asarray(self._numbers(_AS_INT if is_count else _AS_ARRAY), dtype)
        return array.copy() if copy else array

    def __round__(self, digits: int | None = None) -> Any:
        if self.cell.known is not None:
            return round(self.item(), digits)
        if digits is None:
            return Tracer(self.round().astype(np.int64).cell, is_number=True)
        return Tracer(self.round(digits).cell, self.is_number)

    def __format__(self, specification: str) -> str:
        return repr(self) if self.cell.known is None else format(self.cell.known, specification)

    def __contains__(self, number: Any) -> bool:
        return bool((self == number).any())

    def _numbers(self, need: tuple[str, str], fail: Rule = refusal) -> NDArray[Any]:
        """Its numbers, or else an error that says what needed them, and what to write."""
        if self.cell.known is not None:
            return self.cell.known
        # That it has outlived its trace would be the better message.
        self.cell.read()
        raise fail(*need)


_AS_TRUTH = (
    "this needs the truth of a traced value, as `if`, `while`, `and` and `max` do",
    "write `np.where(condition, a, b)`, `&` or `np.maximum`; "
    "if the value is a setting, name its argument in `static_argnums` of `jit`",
)
_AS_INT = (
    "this needs a traced value as a Python int, as a shape, a slice or `range` does",
    "name its argument in `static_argnums` of `jit`; for a slice that moves, write "
    "`x[start + np.arange(length)]`; to index a NumPy array, `gradfuse.numpy.asarray(a)[i]`",
)
_AS_NUMBER = (
    "this needs a traced value as a Python number",
    "write `np.exp` for `math.exp`, and `.astype(int)` for `int`; "
    "to fill an array, make it with `gradfuse.numpy`, as in `gradfuse.numpy.zeros(shape)`",
)
_AS_ARRAY = (
    "this needs a traced value as a NumPy array",
    "with `import gradfuse.numpy as np`, functions take lists of traced values, and "
    "`np.asarray(a)[i]` a traced index; write `a @ x` for `a.dot(x)`, `np.concatenate` for "
    "`np.r_`, and a formula with `scipy.special` for `scipy.stats`",
)


class Parts:
    def __init__(self, array: Tracer) -> None:
        self._array = array

    def __getitem__(self, key: Any) -> "Part":
        return Part(self._array, key)


class Part:
    def __init__(self, array: Tracer, key: Any) -> None:
        self._array = array
        self._key = key

    def set(self, values: Any) -> Any:
        """A copy of the array with these values in this part."""
        changed = self._array.copy()
        changed[self._key] = values
        return changed

    def add(self, values: Any) -> Any:
        """A copy of the array with these values added to this part, as often as it is named."""
        changed = self._array.copy()
        np.add.at(changed, self._key, values)
        return changed
