"""Runs pbe3.gf, whose path is the argument, with nothing but the wheel and NumPy installed."""

import sys
from pathlib import Path

import numpy as np
from numpy.testing import assert_allclose

import gradfuse

assert Path(gradfuse.__file__).is_relative_to(sys.prefix)
pbe = gradfuse.compile(Path(sys.argv[1]).read_text())
rho, sigma, step = np.linspace(0.5, 5, 1000), np.linspace(10, 0.1, 1000), 1e-5
at, above, below = (pbe(rho=rho + shift, sigma=sigma) for shift in (0, step, -step))
for value, derivative in [("e", "r"), ("r", "rr"), ("rr", "rrr"), ("s", "rsg"), ("ss", "rss")]:
    difference = (above[value] - below[value]) / (2 * step)
    scale = np.abs(difference).max()
    assert_allclose(at[derivative], difference, rtol=0, atol=1e-7 * scale, equal_nan=False)
print("pbe3 runs from the wheel:", ", ".join(at))
assert gradfuse.grad(lambda x: np.sin(x) * x, order=2)(0.0) == 2
assert gradfuse.compile("astype(x, bfloat16)")(x=1.5)["out"].view("u2") == 0x3FC0
