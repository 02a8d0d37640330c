"""What users stored with a release. The files in `released/` are never edited."""

import pickle
from pathlib import Path

import numpy as np
from numpy.testing import assert_allclose

RELEASED = Path(__file__).parent / "released"


def test_a_program_pickled_by_the_first_release_opens_whole():
    program = pickle.loads((RELEASED / "program.pickle").read_bytes())
    x = np.array([-1.0, 0.25, 2.0])

    results = program(a=3.0, x=x)

    assert list(results) == ["y", "dy"]
    assert results["y"].dtype == np.float32
    assert_allclose(results["y"], 3 * np.tanh(x), rtol=1e-6)
    assert_allclose(results["dy"], -6 * np.tanh(x) / np.cosh(x) ** 2, rtol=1e-6)
    assert program.__reduce__()[1] == (program.text, "f4", 1)
