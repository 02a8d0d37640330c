"""`released/functions.pickle` has each transform of `cubes`. It names this module."""

import pickle
from pathlib import Path

import numpy as np
from numpy.testing import assert_array_equal

import gradfuse


@gradfuse.jit
def cubes(x):
    return np.sum(x**3)


def test_stored_transforms_open_with_their_settings():
    stored = pickle.loads((Path(__file__).parent / "released/functions.pickle").read_bytes())
    x = np.array([1.0, 2.0])

    results = {name: function(x) for name, function in stored.items()}

    assert results["jit in float32"] == 9
    assert results["jit in float32"].dtype == np.float32
    assert results["value_and_grad"][0] == 9
    for slope in results["grad"], results["jacobian"], results["value_and_grad"][1]:
        assert_array_equal(slope, [3, 12])
    assert_array_equal(results["hessian"], [[6, 0], [0, 12]])
    assert results["laplacian"] == 18
    assert_array_equal(results["vmap of order 2"], [6, 12])
