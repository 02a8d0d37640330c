"""What goes into a call and what comes out."""

import gc
import tracemalloc

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gradfuse

GRID = np.random.default_rng(0).uniform(0.5, 2, (300, 200))
double = gradfuse.compile("2 * x")


def misaligned(array):
    room = np.zeros(array.nbytes + 1, np.uint8)[1:].view(array.dtype).reshape(array.shape)
    room[...] = array
    return room


def packed_field(array):
    records = np.zeros(array.shape, [("tag", "u1"), ("value", array.dtype)])
    records["value"] = array
    return records["value"]


VIEWS = {
    "contiguous": GRID,
    "transposed": GRID.T,
    "stepped": GRID[::2, 1::2],
    "reversed": GRID[::-1, ::-1],
    "broadcast": np.broadcast_to(GRID[0], (300, 200)),
    "windows": np.lib.stride_tricks.sliding_window_view(GRID[0], 100),
    "real part": (GRID + 1j).real,
}
OTHERS = {
    "misaligned": misaligned(GRID),
    "packed field": packed_field(GRID),
    "swapped bytes": GRID.astype(GRID.dtype.newbyteorder()),
    "long double": GRID.astype(np.longdouble),
    "subclass": GRID.view(np.recarray),
    "buffer": memoryview(GRID),
    "nested lists": GRID[:2, :3].tolist(),
    "empty": GRID[:0],
    "empty packed field": packed_field(GRID[:0]),
    "rank 0": np.array(1.5),
    "rank 32": GRID[0].reshape((1,) * 31 + (-1,)),
    "number": 1.5,
    "whole number": 3,
    "huge whole number": 10**30,
}


@pytest.mark.parametrize("name", VIEWS | OTHERS)
def test_any_layout_gives_the_values_of_numpy(name):
    x = (VIEWS | OTHERS)[name]
    outputs = gradfuse.compile("y = log(x); dy = grad(y, x); return y, dy")(x=x)
    plain = np.array(x, dtype=np.float64)
    assert list(outputs) == ["y", "dy"]
    assert_allclose(outputs["y"], np.log(plain), rtol=1e-14, strict=True)
    assert_allclose(outputs["dy"], 1 / plain, rtol=1e-14, strict=True)


@pytest.mark.parametrize("name", VIEWS)
def test_numpy_allocates_nothing_for_a_view_or_an_output(name):
    double(x=VIEWS[name])
    tracemalloc.start()
    double(x=VIEWS[name])
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < VIEWS[name].nbytes / 10


def test_an_input_too_large_to_copy_is_read_in_place():
    x = np.broadcast_to(np.arange(4.0), (2**50, 4))
    assert_array_equal(gradfuse.compile("x[-1]")(x=x)["out"], [0, 1, 2, 3])


@pytest.mark.parametrize("code", ["?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", ">i4", "f2"])
def test_every_real_dtype_is_read(code):
    x = np.array([0, 1, -1, -100]).astype(code)
    assert_array_equal(double(x=x)["out"], 2 * x.astype(np.float64))


@pytest.mark.parametrize(
    ("x", "y", "dtype"),
    [
        (np.ones(2, "f4"), 0.5, "f4"),
        (np.ones(2, "f4"), 2, "f4"),
        (np.ones(2, "f4"), True, "f4"),
        (np.ones(2, "f4"), 2**70, "f4"),
        (np.ones(2, "f4"), np.ones(2, "i8"), "f4"),
        (np.ones(2, ">f4"), np.float32(2), "f4"),
        (np.ones(2, "f2"), 0.5, "f4"),
        (np.ones(2, "f4"), np.float64(2), "f8"),
        (np.ones(2, "f4"), [0.5, 2.0], "f8"),
        (np.ones(2, "i4"), 0.5, "f8"),
    ],
)
def test_only_float_arrays_decide_the_dtype(x, y, dtype):
    out = gradfuse.compile("x * y")(x=x, y=y)["out"]
    assert_array_equal(out, (x * np.asarray(y, "f8")).astype(dtype), strict=True)


def test_the_dtype_can_be_set():
    out = gradfuse.compile("2 * x", dtype=np.float32)(x=GRID)["out"]
    assert_array_equal(out, 2 * GRID.astype("f4"), strict=True)


def test_integers_index():
    take = gradfuse.compile("take(x, index)")
    assert_array_equal(take(x=[1.0, 2.0, 3.0], index=[2, -3])["out"], [3, 1])
    assert take(x=[1.0, 2.0, 3.0], index=1)["out"] == 2


@pytest.mark.parametrize(
    "x", [1j, GRID + 0j, "1.5", None, np.datetime64("2020"), np.ma.masked_less(GRID, 1)]
)
def test_what_is_not_plain_real_numbers_is_refused_by_name(x):
    with pytest.raises(TypeError, match="`x`"):
        double(x=x)


def test_a_ragged_list_is_refused_by_name():
    with pytest.raises(ValueError, match="`x`"):
        double(x=[[1], [2, 3]])


def test_outputs_are_writable_and_outlive_the_program_and_each_other():
    outputs = gradfuse.compile("a = x; b = x; return a, b")(x=GRID)
    outputs["a"][...] = 0
    part = outputs["b"][5:]
    del outputs
    gc.collect()
    later = [double(x=GRID) for _ in range(4)]
    assert_array_equal(part, GRID[5:])
    assert not any(np.shares_memory(part, other) for other in [GRID, *(o["out"] for o in later)])


def test_a_dropped_output_is_reused_without_page_faults():
    resource = pytest.importorskip("resource")
    x = np.ones(6_000_000)  # The system allocator would unmap a block of this size.

    def faults():
        return resource.getrusage(resource.RUSAGE_SELF).ru_minflt

    for _ in range(3):
        double(x=x)
    before = faults()
    for _ in range(20):
        double(x=x)
    assert faults() - before < 20 * x.nbytes / 2**21 / 2


@pytest.mark.parametrize(
    "dtype", [bool, np.uint8, np.int32, np.int64, np.float16, ml_dtypes.bfloat16, np.float32]
)
def test_each_type_goes_in_and_comes_out(dtype):
    x = (50 * GRID).astype(dtype).T
    out = gradfuse.compile(f"astype(x * 2, {np.dtype(dtype).name})")(x=x)["out"]
    assert out.dtype == dtype
    assert_array_equal(out, (x.astype(np.float32) * 2).astype(dtype))


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_half_precision_is_not_copied(dtype):
    x = GRID.astype(dtype)
    total = gradfuse.compile("sum(x)")
    tracemalloc.start()
    out = total(x=x)["out"]
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < x.nbytes / 4
    assert out.dtype == np.float32
    assert_allclose(out, x.astype(np.float64).sum(), rtol=1e-6)
