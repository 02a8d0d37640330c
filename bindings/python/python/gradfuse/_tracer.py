"""The array that a function is given while it is traced. `_rules` has what its operations do."""

import math
import operator
from collections.abc import Callable, Iterator
from typing import Any, NoReturn

import numpy as np

from ._cells import Cell
from ._errors import refusal
from ._native import Value

Rule = Callable[..., Any]

# For each of NumPy's functions, and for a few of the `operator` module that stand for protocols.
RULES: dict[Any, Rule] = {}


def _binary(ufunc: np.ufunc, python: Rule) -> tuple[Rule, Rule, Rule]:
    """The methods for `x + y`, `y + x` and `x += y`."""

    def forward(self: "Tracer", other: Any) -> Any:
        return RULES[operator.call](ufunc, python, self, other)

    def reflected(self: "Tracer", other: Any) -> Any:
        return RULES[operator.call](ufunc, python, other, self)

    def in_place(self: "Tracer", other: Any) -> Any:
        # With no axes it stands for a NumPy scalar, which cannot change.
        return ufunc(self, other, out=self) if self.ndim else forward(self, other)

    return forward, reflected, in_place


def _unary(ufunc: np.ufunc, python: Rule) -> Rule:
    return lambda self: RULES[operator.call](ufunc, python, self)


def _method(function: Rule) -> Rule:
    return lambda self, *args, **kwargs: function(self, *args, **kwargs)


def _gathered(extents: tuple[Any, ...]) -> Any:
    """`x.reshape(2, 3)` is `x.reshape((2, 3))`."""
    return extents[0] if len(extents) == 1 else extents


class Tracer:
    """An array whose shape and dtype are known, but not its numbers."""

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
        return self.cell.last_known.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.cell.last_known.dtype

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def at(self) -> "Parts":
        """`x.at[i].set(v)` and `x.at[i].add(v)` give a changed copy."""
        return Parts(self)

    T = property(np.transpose)
    mT = property(lambda self: np.swapaxes(self, -2, -1))
    real = property(np.real)
    imag = property(np.imag)

    def __repr__(self) -> str:
        return f"<traced {self.dtype}{list(self.shape)}>"

    def __len__(self) -> int:
        if not self.ndim:
            raise TypeError("a traced value with no axes has no `len`, and cannot be iterated over")
        return self.shape[0]

    def __iter__(self) -> Iterator[Any]:
        return (self[position] for position in range(len(self)))

    def __getitem__(self, key: Any) -> Any:
        return RULES[operator.getitem](self, key)

    def __setitem__(self, key: Any, values: Any) -> None:
        RULES[operator.setitem](self, key, values)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **kwargs: Any) -> Any:
        return RULES[np.ufunc](ufunc, method, *args, **kwargs)

    def __array_function__(self, function: Rule, _: Any, args: Any, kwargs: Any) -> Any:
        if function not in RULES:
            raise unknown(f"{function.__module__}.{function.__name__}")
        return RULES[function](*args, **kwargs)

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
    conj = conjugate = _method(np.real)

    def __deepcopy__(self, _: Any) -> Any:
        return np.copy(self)

    def astype(self, dtype: Any, copy: bool = True) -> Any:
        return self if dtype == self.dtype and not copy else RULES[np.array](self, dtype)

    def clip(self, min: Any = None, max: Any = None) -> Any:
        return np.clip(self, min, max)

    def fill(self, value: Any) -> None:
        self[...] = value

    def flatten(self, order: Any = "C") -> Any:
        return np.copy(np.ravel(self, order))

    def reshape(self, *shape: Any, order: Any = "C") -> Any:
        return np.reshape(self, _gathered(shape), order=order)

    def sort(self, axis: int = -1, kind: Any = None) -> None:
        self[...] = np.sort(self, axis, kind)

    def transpose(self, *axes: Any) -> Any:
        return np.transpose(self, _gathered(axes) if axes else None)

    def __bool__(self) -> NoReturn:
        self._refuse(
            "this needs the truth of a traced value, as `if`, `while`, `and` and `max` do",
            "write `np.where(condition, a, b)`, `&` or `np.maximum`; "
            "if the value is a setting, name its argument in `static_argnums` of `jit`",
        )

    def __index__(self) -> NoReturn:
        self._refuse(
            "this needs a traced value as a Python int, as a shape, a slice or `range` does",
            "name its argument in `static_argnums` of `jit`; "
            "for a slice that moves, write `x[start + np.arange(length)]`",
        )

    def __float__(self) -> NoReturn:
        self._refuse(
            "this needs a traced value as a Python number",
            "write `np.exp` for `math.exp`, and `.astype(int)` for `int`; "
            "to fill an array, start from `np.zeros_like(x)` or `gradfuse.numpy.zeros(shape)`",
        )

    __int__ = __complex__ = item = tolist = __float__

    def __round__(self, digits: int | None = None) -> Any:
        return np.round(self).astype(int) if digits is None else np.round(self, digits)

    def __format__(self, specification: str) -> str:
        return repr(self)

    def __array__(self, dtype: Any = None, copy: Any = None) -> NoReturn:
        self._refuse(
            "this needs a traced value as a NumPy array",
            "`gradfuse.numpy` has `array`, `asarray`, `zeros`, `logsumexp` and others that take "
            "traced values; to index a NumPy array by one, write `gradfuse.numpy.asarray(a)[i]`",
        )

    def _refuse(self, message: str, advice: str) -> NoReturn:
        # That it has outlived its trace would be the better message.
        self.cell.read()
        raise refusal(message, advice)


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


def unknown(name: str) -> Exception:
    return refusal(
        f"`{name}` cannot be traced",
        "write it with the functions that docs/python.md lists, or call it before the function",
    )
