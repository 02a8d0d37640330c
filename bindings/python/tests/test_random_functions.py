"""A random NumPy function gives what NumPy does, or one of a few known errors."""

import re

import numpy as np
import pytest
from random_functions import Case

import gradfuse

# The documented refusals, and corners where NumPy accepts an axis that an array does not have.
REFUSALS = re.compile(
    "bits of integers|a power of integers|uint64|cannot be added to an array of bool"
    "|may share its memory|writes to an argument|a lone `True`|does not fit|no axes is a scalar"
    "|as a NumPy array|into a NumPy array"
    r"|out of range for shape \[\]|out of bounds for uint"
)


def assert_as_numpy(got, want, source):
    got, want = np.asarray(got), np.asarray(want)
    if want.dtype.kind != "f":
        np.testing.assert_array_equal(got, want, source, strict=True)
        return
    # A sum may cancel, so the bound follows its largest element.
    largest = float(np.abs(want[np.isfinite(want)]).max(initial=1))
    bound = 64 * float(np.finfo(want.dtype).eps) * largest
    np.testing.assert_allclose(got, want, 0, bound, err_msg=source, strict=True)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("writes", [False, True])
def test_random_functions_give_what_numpy_does(writes):
    cases = [Case(seed, writes=writes) for seed in range(800)]
    refused = 0
    for case in cases:
        try:
            results = gradfuse.jit(case.function)(*case.arguments.values())
        except (gradfuse.Error, OverflowError) as error:
            assert REFUSALS.search(str(error)), f"{case.source}\n{error}"
            refused += 1
            continue
        for got, want in zip(results, case.expected(), strict=True):
            assert_as_numpy(got, want, case.source)
    assert refused < len(cases) / 3
