"""Programs: their names, dumps, errors, warnings and pickles."""

import copy
import pickle
import warnings

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import gradfuse


def test_a_program_lists_its_inputs_and_outputs():
    text = "y = b * a; z = y + 1; return z, y"
    program = gradfuse.compile(text)
    assert (program.text, program.inputs, program.outputs) == (text, ("b", "a"), ("z", "y"))
    assert repr(program) == "<gradfuse.Program (b, a) -> (z, y)>"


@pytest.mark.parametrize("name", ["self", "inputs", "stage", "format", "dtype", "lambda", "θ"])
def test_an_input_may_have_any_name(name):
    program = gradfuse.compile(f"{name} + 1")
    assert program(**{name: 2})["out"] == 3
    assert name in program.dump("graph", **{name: 2})


def test_a_program_needs_no_inputs():
    assert gradfuse.compile("2 * pi")()["out"] == 2 * np.pi


@pytest.mark.parametrize("stage", ["graph", "grad", "ir", "clif", "asm"])
def test_every_stage_is_dumped_without_inputs(stage):
    assert "mul" in gradfuse.compile("grad(x * x * y, x)").dump(stage).replace("*", "mul")


def test_a_dump_follows_its_inputs_and_format():
    program = gradfuse.compile("grad(sin(x), x)")
    assert "f32" in program.dump("ir", x=np.empty(7, "f4"))
    assert "digraph" in program.dump("grad", "dot")
    with pytest.raises(gradfuse.Error, match="llvm"):
        program.dump("llvm")


def test_an_error_carries_the_whole_diagnostic_through_a_pickle():
    with pytest.raises(gradfuse.Error) as caught:
        gradfuse.compile("a = x\ny = sigmod(a)")
    error = pickle.loads(pickle.dumps(caught.value))
    assert (type(error), error.kind, error.line) == (gradfuse.Error, "program", 2)
    for part in [":2:5", "y = sigmod(a)", "^^^^^^", "did you mean `sigmoid`?"]:
        assert part in str(error)


@pytest.mark.parametrize(
    ("inputs", "kind", "words"),
    [
        ({"x": [1.0], "i": [0]}, "argument", "`y` is missing"),
        ({"x": [1.0], "i": [0], "y": 1, "z": 1}, "argument", "no input `z`"),
        ({"x": [1.0], "i": [0, 0], "y": [1, 2, 3]}, "shape", "3"),
        ({"x": [1.0], "i": [7], "y": 1}, "index", "7"),
        ({"x": [1.0], "i": [0], "y": np.ones((1,) * 33)}, "limit", "rank"),
        ({"x": [1.0], "i": [0], "y": np.broadcast_to(1.0, 2**55)}, "memory", "allocate"),
    ],
)
def test_a_bad_call_names_its_cause(inputs, kind, words):
    with pytest.raises(gradfuse.Error, match=words) as caught:
        gradfuse.compile("take(x, i) + y")(**inputs)
    assert caught.value.kind == kind


def test_bad_options_are_refused():
    with pytest.raises(ValueError, match="int32"):
        gradfuse.compile("x", dtype="int32")
    for threads in [0, -1]:
        with pytest.raises(gradfuse.Error, match="at least one thread"):
            gradfuse.compile("x", threads=threads)


def test_a_warning_comes_once_for_each_shape_and_points_to_the_caller():
    program = gradfuse.compile("y = sum(x)**3\ngrad(y, x, order=2)")
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for length in [3, 3, 4, 3, 4]:
            program(x=np.ones(length))
    assert [(w.category, w.filename) for w in caught] == [(gradfuse.ProgramWarning, __file__)] * 2
    assert "grad(y, x, order=2)" in str(caught[0].message)


def test_a_warning_that_is_made_an_error_stops_every_call():
    program = gradfuse.compile("grad(sum(x)**3, x, order=2)")
    for _ in range(2):
        with warnings.catch_warnings(action="error"), pytest.raises(gradfuse.ProgramWarning):
            program(x=np.ones(3))


@pytest.mark.parametrize("protocol", range(pickle.HIGHEST_PROTOCOL + 1))
def test_a_pickle_keeps_the_text_and_the_options(protocol):
    program = gradfuse.compile("grad(x**3, x)", dtype="float32", threads=1)
    for twin in [pickle.loads(pickle.dumps(program, protocol)), copy.deepcopy(program)]:
        assert twin.__reduce__()[1] == (program.text, "f4", 1)
        assert_array_equal(twin(x=[1.0, 2.0])["out"], np.array([3, 12], "f4"), strict=True)
