"""The transforms that differentiate. Each stays one node of the graph, and so picks its mode."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from . import _trace, _trees
from ._compiled import Function, transformed
from ._errors import refusal
from ._recording import Call, record
from ._tracer import Tracer
from ._values import apply, as_array, converted, is_float, is_number, plain, traced, value_of
from ._variables import Argnums, Evaluation, evaluate, joined, split

T = TypeVar("T")
AnyFunction = Callable[..., Any]


def grad(
    f: AnyFunction, argnums: Argnums = 0, has_aux: bool = False, order: int = 1
) -> Function[..., Any]:
    """The gradient of a function that returns one number.

    It is taken to the argument at `argnums` and has its structure, or is a tuple if `argnums` is.
    With `has_aux`, `f` returns a pair, and the result is the gradient and the second of the pair.
    `order` is for a function of one number, and costs about its square.

    >>> grad(lambda x: x**4, order=3)(2.0)
    np.float64(48.0)
    """

    def gradient(*args: Any, **kwargs: Any) -> Any:
        evaluation = evaluate(f, args, kwargs, argnums, has_aux)
        return _with_aux(_gradient(evaluation, order), evaluation, has_aux)

    return transformed(gradient, grad, f, argnums, has_aux, order)


def value_and_grad(
    f: AnyFunction, argnums: Argnums = 0, has_aux: bool = False, order: int = 1
) -> Function[..., Any]:
    """As `grad`, but gives a pair: what `f` returns, and the gradient.

    >>> value_and_grad(lambda x: np.sum(x**2))(np.array([1.0, 2.0]))
    (np.float64(5.0), array([2., 4.]))
    """

    def both(*args: Any, **kwargs: Any) -> Any:
        evaluation = evaluate(f, args, kwargs, argnums, has_aux)
        return _with_aux(evaluation.result, evaluation, has_aux), _gradient(evaluation, order)

    return transformed(both, value_and_grad, f, argnums, has_aux, order)


def _with_aux(result: Any, evaluation: Evaluation, has_aux: bool) -> Any:
    return (result, evaluation.aux) if has_aux else result


def _gradient(evaluation: Evaluation, order: int) -> Any:
    y, variables = evaluation.result, evaluation.variables
    if not isinstance(y, Tracer) or y.ndim:
        found = f"has the shape {y.shape}" if isinstance(y, Tracer) else f"is a {type(y).__name__}"
        raise refusal(
            f"`grad` needs a function that returns one number, but its result {found}",
            "use `jacobian`, `vmap(grad(f))` for each element, or `has_aux=True` for extra results",
        )
    if not is_float(y.dtype):
        raise refusal(f"`grad` needs a function that returns a float, but its result is {y.dtype}")
    if order != 1 and [x.shape for x in variables] != [()]:
        raise refusal(
            f"`order={order}` is for a function of one number",
            "use `hessian` or `laplacian`, or `vmap(grad(f, order=n))` for each element",
        )
    gradients = [apply("grad", y, x, order=order, dtype=x.dtype) for x in variables]
    return _trees.filled(evaluation.point, gradients)


def jvp(
    f: AnyFunction, primals: Sequence[Any], tangents: Sequence[Any], has_aux: bool = False
) -> tuple[Any, ...]:
    """`f(*primals)`, and its derivative as they move along `tangents`. Any aux comes last.

    Outside `jit`, each call traces `f` anew.

    >>> jvp(lambda x, y: x * y, (2.0, 3.0), (1.0, 0.0))
    (np.float64(6.0), np.float64(3.0))
    """
    if not (isinstance(primals, tuple | list) and isinstance(tangents, tuple | list)):
        raise refusal("the primals and the tangents of `jvp` are tuples, such as `(x,)`")

    def forward(primals: Sequence[Any], tangents: Sequence[Any]) -> tuple[Any, ...]:
        directions = _shaped_like(primals, tangents, "the primals and the tangents")
        at = evaluate(f, tuple(primals), {}, range(len(primals)), has_aux, as_one=True)
        [x] = at.variables
        direction = converted(joined(directions), x.dtype)
        slopes = _trees.map_leaves(
            lambda y: apply("jvp", y, x, direction, dtype=_float_dtype(y, x)), at.result
        )
        return (at.result, slopes, at.aux) if has_aux else (at.result, slopes)

    return Function(forward)(primals, tangents)


def _float_dtype(y: Tracer, x: Tracer) -> np.dtype[Any]:
    """That of a derivative which has the shape of `y`."""
    return y.dtype if is_float(y.dtype) else x.dtype


def _shaped_like(model: Any, tree: Any, what: str) -> list[Any]:
    """The leaves of `tree`, which must have the structure and the shapes of `model`."""
    arrays = list(map(as_array, _trees.leaves_like(model, tree, what)))
    for like, array in zip(map(as_array, _trees.leaves(model)), arrays, strict=True):
        if like.shape != array.shape:
            raise refusal(
                f"{what} must have the same shapes, but have {like.shape} and {array.shape}"
            )
    return arrays


def vjp(f: AnyFunction, *primals: Any, has_aux: bool = False) -> tuple[Any, ...]:
    """`f(*primals)`, and a function from heads like it to a tuple of gradients. Any aux is last.

    Outside `jit`, each call traces `f` anew, and the function computes `f` again as it was then.

    >>> y, back = vjp(lambda x, y: x * y, 2.0, 3.0)
    >>> back(10.0)
    (np.float64(30.0), np.float64(20.0))
    """
    if not _trace.is_tracing():
        return _vjp_outside(f, primals, has_aux)
    at = evaluate(f, primals, {}, range(len(primals)), has_aux)
    # They are read now, since the caller may write to the result.
    outputs = [y.value for y in _trees.leaves(at.result)]

    def pullback(heads: Any) -> Any:
        given = _shaped_like(at.result, heads, "the result and its heads")
        pairs = [
            (y, value_of(converted(head, y.dtype)))
            for y, head in zip(outputs, given, strict=True)
            if is_float(y.dtype)
        ]
        gradients = _trace.current().builder().gradients(pairs, [x.value for x in at.variables])
        return _trees.filled(at.point, map(traced, gradients))

    return (at.result, pullback, at.aux) if has_aux else (at.result, pullback)


def _vjp_outside(f: AnyFunction, primals: tuple[Any, ...], has_aux: bool) -> tuple[Any, ...]:
    """`f` and its arguments are kept as they are now, whatever changes before the heads come."""
    kept = _trees.map_leaves(lambda it: it if is_number(it) else plain(it).copy(), primals)
    # Recorded for float32, each float64 has its cast, and so is right inside any other trace.
    recording = record(f, Call.of(f, kept, {}), np.float32)
    returned = Function(recording.replay)(*kept)
    back = Function(lambda kept, heads: vjp(recording.replay, *kept, has_aux=has_aux)[1](heads))
    pullback = functools.partial(back, kept)
    return (returned[0], pullback, returned[1]) if has_aux else (returned, pullback)


def jacobian(f: AnyFunction, argnums: Argnums = 0, has_aux: bool = False) -> Function[..., Any]:
    """Every partial of `f`, in the shape of its result followed by that of the argument.

    With containers, each leaf of the result becomes a container like the argument.

    >>> jacobian(lambda x: x * np.sum(x))(np.array([1.0, 2.0]))
    array([[4., 1.],
           [2., 5.]])
    """
    return _operator(jacobian, 1, f, argnums, has_aux)


def hessian(f: AnyFunction, argnums: Argnums = 0, has_aux: bool = False) -> Function[..., Any]:
    """The `jacobian` of the Jacobian.

    >>> hessian(lambda x: x[0] * x[1] ** 2)(np.array([1.0, 2.0]))
    array([[0., 4.],
           [4., 2.]])
    """
    return _operator(hessian, 2, f, argnums, has_aux)


def laplacian(f: AnyFunction, argnums: Argnums = 0, has_aux: bool = False) -> Function[..., Any]:
    """The sum of the second partials along each element of the argument, in the result's shape.

    The Hessian is never formed.

    >>> laplacian(lambda x: np.sum(x**3))(np.array([1.0, 2.0]))
    np.float64(18.0)
    """
    return _operator(laplacian, 0, f, argnums, has_aux)


def _operator(
    transform: AnyFunction, copies: int, f: AnyFunction, argnums: Argnums, has_aux: bool
) -> Function[..., Any]:
    """A derivative whose result has so many `copies` of the axes of the argument."""

    def operate(*args: Any, **kwargs: Any) -> Any:
        at = evaluate(f, args, kwargs, argnums, has_aux, as_one=True)
        [x] = at.variables

        def derivative(y: Tracer) -> Any:
            dtype = np.result_type(_float_dtype(y, x), x.dtype)
            return _blocks(apply(transform.__name__, y, x, dtype=dtype), at.point, y.ndim, copies)

        return _with_aux(_trees.map_leaves(derivative, at.result), at, has_aux)

    return transformed(operate, transform, f, argnums, has_aux)


def _blocks(array: Any, point: Any, axis: int, copies: int) -> Any:
    """Splits each copy of the joined axes, from `axis` on, into a container like `point`."""
    if not copies:
        return array
    leaves = _trees.leaves(point)
    parts = zip(split(array, leaves, axis), leaves, strict=True)
    blocks = [_blocks(part, point, axis + np.ndim(leaf), copies - 1) for part, leaf in parts]
    return _trees.filled(point, blocks)


def stop_gradient(x: T) -> T:
    """The same numbers, which every derivative treats as constant.

    >>> grad(lambda x: x * stop_gradient(x))(3.0)
    np.float64(3.0)
    """

    def stopped(leaf: Any) -> Any:
        if not isinstance(leaf, Tracer):
            return leaf
        return traced(apply("stop_gradient", leaf).value, leaf.is_number)

    result: T = _trees.map_leaves(stopped, x)
    return result
