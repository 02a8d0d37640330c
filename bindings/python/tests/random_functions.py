"""Random NumPy functions, drawn line by line so that NumPy accepts each."""

import random
import string
import warnings

import numpy as np
import scipy.special

import gradfuse.numpy

DTYPES = [*["f8", "f4", "i8", "?"] * 3, "f2", "i4", "i2", "i1", "u1", "u2", "u4"]

# These give the very bits that NumPy does, so that later lines may use them.
EXACT = """
{a} + {b} | {a} - {b} | {a} * {b} | {a} / {b} | {a} // {b} | {a} % {b} | -{a} | +{a} | abs({a})
{a} < {b} | {a} >= {b} | {a} == {b} | {a} != {b} | {a} & {b} | {a} ^ {b} | ~{a} | {a} ** 2
np.add({a}, {b}) | np.multiply({a}, {b}, dtype={dtype}) | np.fmod({a}, {b}) | np.sqrt({a})
np.maximum({a}, {b}) | np.minimum({a}, {b}) | np.fmax({a}, {b}) | np.sign({a}) | np.square({a})
np.floor({a}) | np.ceil({a}) | np.trunc({a}) | np.rint({a}) | np.round({a}, {n}) | np.fabs({a})
np.isnan({a}) | np.isinf({a}) | np.isfinite({a}) | np.heaviside({a}, {b}) | np.nan_to_num({a})
np.logical_and({a}, {b}) | np.logical_or({a}, {b}) | np.logical_xor({a}, {b}) | np.logical_not({a})
np.where({a}, {b}, {c}) | np.clip({a}, {b}, {c}) | np.clip({a}, None, {b}) | {a}.clip(min={b})
np.select([{a} > 0, {a} < -1], [{b}, {c}], {n}) | np.isclose({a}, {b}) | np.subtract.outer({a}, {b})
np.clip(np.nan_to_num({a}), 0, 100).astype({dtype}) | {a}.astype("f4") | {a}.astype(float)
{a}.max({axes}, keepdims={truth}) | np.min({a}, axis={axes}) | np.ptp({a}, {axis})
np.argmax({a}, {axis}, keepdims={truth}) | {a}.argmin() | np.any({a}, {axes}) | {a}.all(axis={axes})
np.count_nonzero({a}, {axis}) | np.maximum.reduce({a}) | np.diff({a}, {n}, {axis})
np.diff({a}, axis={axis}, prepend={b}) | np.sort({a}, {axis}) | np.argsort({a}, {axis}, "stable")
np.searchsorted(np.sort({a}, None), {b}, side="right") | np.median({a}, {axis})
{a}[{key}] | {a}[{key}] | {a}[{key}] | {a}[{key}] | np.take({a}, {index}, axis={axis})
np.take({a}, {index}) | np.take_along_axis({a}, np.argsort({a}, -1, "stable"), -1)
{a}.T | {a}.mT | {a}.reshape(-1) | {a}.reshape({extent}, -1) | np.reshape({a}, (-1, 2), order="F")
{a}.ravel() | {a}.flatten() | {a}.copy() | np.swapaxes({a}, {axis}, 0) | np.moveaxis({a}, 0, {axis})
np.squeeze({a}) | np.expand_dims({a}, {axes}) | np.broadcast_to({a}, {shape}) | np.atleast_2d({a})
np.flip({a}, {axes}) | np.roll({a}, {n}, {axis}) | np.tile({a}, (2, {n})) | np.rot90({a}, {n})
np.repeat({a}, {n}, {axis}) | np.delete({a}, {n}, {axis}) | np.pad({a}, ({n}, 1), {mode})
np.pad({a}, 1, constant_values=({n}, 2)) | np.diag({a}, {n}) | np.diagonal({a}, {n}, -1, 0)
np.tril({a}, {n}) | np.triu({a}) | np.concatenate([{a}, {b}], {axis}) | np.stack([{a}, {b}], {axis})
np.hstack([{a}, {b}]) | np.vstack([{a}, {b}]) | np.column_stack([{a}, {b}]) | np.append({a}, {b})
np.array_split({a}, 2, {axis})[1] | np.split({a}, [1, {n}], {axis})[1] | np.meshgrid({a}, {b})[{n}]
np.zeros_like({a}) | np.ones_like({a}, {dtype}) | np.full_like({a}, {n}) | np.outer({a}, {b})
np.dstack([{a}, {b}]) | np.hsplit({a}, [1])[1] | np.median({a}, {axis}, keepdims=True)
np.kron({a}, {b}) | np.polyval({a}, {b})
"""

# Of these, only a result of integers or booleans is exact.
ROUNDED = """
np.exp({a}) | np.log({a}) | np.tanh({a}) | np.arctan2({a}, {b}) | np.hypot({a}, {b}) | np.cbrt({a})
np.logaddexp({a}, {b}) | np.log1p({a}) | np.arcsin({a}) | np.deg2rad({a}) | np.exp2({a})
{a} ** {b} | {a} ** 3 | np.float_power({a}, {b}) | special.erf({a}) | special.expit({a})
special.xlogy({a}, {b}) | special.entr({a}) | special.rel_entr({a}, {b}) | special.ndtr({a})
np.sum({a}, {axes}, keepdims={truth}) | {a}.sum(axis={axes}, dtype="f8") | {a}.prod({axes})
np.sum({a}, where={b} > 0) | {a}.mean({axes}) | np.var({a}, axis={axes}, ddof=1) | {a}.std({axis})
np.nansum({a}, {axis}) | np.nanmean({a}, {axis}) | np.average({a}, {axis}, {b}) | np.add.reduce({a})
np.cumsum({a}, {axis}) | {a}.cumprod({axis}) | np.add.accumulate({a}) | np.trace({a}, {n})
np.logaddexp.reduce({a}, {axis}) | np.linalg.norm({a}, axis={axis}, keepdims={truth})
{a} @ {b} | np.dot({a}, {b}) | np.inner({a}, {b}) | np.vdot({a}, {b}) | np.tensordot({a}, {b}, {n})
np.einsum("...i,...i->...", {a}, {b}) | np.einsum("ij,kj", {a}, {b}) | np.cross({a}, {b})
np.trapezoid({a}, axis={axis}) | np.gradient({a}, 0.5, axis={axis}) | np.linspace({a}, 2, 3)
np.mean({a}, {axis}, where={b} > 0) | np.cov({a}, rowvar={truth}) | np.vander({a}, 3)
np.convolve({a}, {b}, "same") | np.interp({a}, [-2, 0, 1], {b}) | np.linalg.matrix_power({a}, 3)
"""

WRITES = """
{a}[{key}] = {b} | {a}[{key}] += {b} | {a} += {b} | {a} *= {b} | {a}[{b} > 0] = {n}
np.add.at({a}, {index}, {n}) | np.negative({b}, out={a}, where={c} > 0) | {a}[{n}][...] = {b}
np.fill_diagonal({a}, {n}) | np.clip({b}, 0, 1, out={a}) | np.subtract.at({a}, {index}, 1)
"""

SUBSCRIPTS = "0 -1 : : 1: :-1 ::-2 2:0:-1 None ... k [0,-1] c0>0"


def _forms(text):
    return [form for line in text.strip().splitlines() for form in line.split(" | ")]


def _read_only(argument):
    if isinstance(argument, np.ndarray):
        argument = argument.copy("K")
        argument.flags.writeable = False
    return argument


class Case:
    """`function(*arguments)` returns the value of each of its `lines`."""

    def __init__(self, seed, length=8, writes=False):
        self.random = random.Random(seed)
        self.numbers = np.random.default_rng(seed)
        self.extents = [self.random.choice([1, 2, 3, 3, 4, 5, 17]) for _ in range(3)]
        self.arguments = {f"x{i}": self.array() for i in range(4)}
        self.arguments["number"] = self.random.choice([2, -3, 0.1, -1.5, True])
        self.arguments["k"] = self.numbers.integers(-1, 1, self.random.choice([None, (2,), (2, 1)]))
        # Half the functions start from an array whose numbers the trace knows.
        module, start = self.random.choice([(np, "x1.copy()"), (gradfuse.numpy, "np.array(c0)")])
        self.closed = {"c0": self.array(), "np": module, "special": scipy.special}
        self.lines = ["y0 = x0.copy()", f"y1 = {start}"]
        self.results = ["y0", "y1"]
        self.operands = [*self.arguments, *self.results]
        while len(self.lines) < length:
            self.try_line(writes and self.random.random() < 0.5)

    @property
    def source(self):
        lines = [*self.lines, f"return {', '.join(self.results)}"]
        return f"def function({', '.join(self.arguments)}):\n    " + "\n    ".join(lines)

    @property
    def function(self):
        names = dict(self.closed)
        exec(self.source, names)
        return names["function"]

    def expected(self):
        """It raises for a cast that has no defined result."""
        with warnings.catch_warnings(action="ignore"):
            warnings.filterwarnings("error", "invalid value encountered in cast")
            return self.function(*map(_read_only, self.arguments.values()))

    def array(self):
        choice = self.random.choice
        rank = choice([0, 1, 1, 2, 2, 2, 3])
        shape = [choice([extent] * 6 + [1]) for extent in self.extents[3 - rank :]]
        dtype = np.dtype(choice(DTYPES))
        if dtype.kind == "f":
            values = self.numbers.normal(0, 2, shape).round(choice([0, 1, 9]))
            odd = choice([0.0, np.inf, -np.inf, np.nan])
            values = np.where(self.numbers.random(shape) < choice([0, 0, 0.2]), odd, values)
        else:
            largest = 1 if dtype.kind == "b" else choice([3, 100, 2**40])
            values = self.numbers.integers(-largest, largest + 1, shape)
        array = np.array(values, dtype=values.dtype).astype(dtype)
        if not rank:
            array = array[()]
        elif choice([True, False, False]):
            array = np.asfortranarray(array)
        return array

    def try_line(self, is_write):
        is_exact = self.random.random() < 0.65
        form = self.random.choice(_forms(WRITES if is_write else EXACT if is_exact else ROUNDED))
        fields = {name for _, name, _, _ in string.Formatter().parse(form) if name}
        text = form.format(**{name: self.field(name) for name in sorted(fields)})
        name = f"v{len(self.lines)}"
        before = self.lines, self.results
        self.lines = [*self.lines, text if is_write else f"{name} = {text}"]
        self.results = self.results if is_write else [*self.results, name]
        try:
            value = np.asarray(self.expected()[-1])
        except Exception:
            value = None
        if value is None or value.dtype.kind not in "fiub" or value.size > 5000:
            self.lines, self.results = before
        elif not is_write and (is_exact or value.dtype.kind != "f"):
            self.operands += [name] * 2

    def field(self, name):
        choice = self.random.choice
        if name == "a":
            return choice(self.operands)
        if name in "bc":
            return choice([*self.operands, "c0", choice(["2", "-1", "0", "0.1", "True"])])
        if name == "key":
            return ", ".join(self.field("item") for _ in range(choice([1, 1, 2, 2, 3])))
        return choice(
            {
                "axis": [None, 0, 1, -1, -1, -2],
                "axes": [None, 0, -1, (0, -1), (-2,), ()],
                "truth": [True, False],
                "n": [-1, 0, 1, 2],
                "dtype": [repr(dtype) for dtype in DTYPES],
                "extent": self.extents,
                "shape": [tuple(self.extents), tuple(self.extents[1:])],
                "mode": ['"constant"', '"edge"', '"wrap"', '"reflect"'],
                "index": ["k", "[0, 0, -1]", "1"],
                "item": SUBSCRIPTS.split(),
            }[name]
        )
