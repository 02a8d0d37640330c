"""Draw the inputs of a workload, as its table in workloads.toml describes them."""

import itertools
from typing import Any

import numpy as np

Arrays = dict[str, np.ndarray]


def draw(spec: dict[str, Any], size: int, dtype: str) -> Arrays:
    rng = np.random.default_rng(0)
    arrays: Arrays = {
        key: rng.uniform(low, high, [size if d == "n" else d for d in shape])
        for key, (shape, low, high) in spec["inputs"].items()
    }
    arrays |= {key: np.floor(arrays[key]) for key in spec.get("whole", ())}
    arrays |= {key: arrays[key].astype(np.int32) for key in spec.get("indices", ())}
    if "crystal" in spec:
        arrays |= crystal(rng, size, **spec["crystal"])
    return {key: a.astype(dtype) if a.dtype.kind == "f" else a for key, a in arrays.items()}


def crystal(
    rng: np.random.Generator, atoms: int, spacing: float, jitter: float, cutoff: float
) -> Arrays:
    """Atoms numbered cell by cell, so that neighbours lie near in memory, as after a cell sort."""
    side = next(side for side in itertools.count(1) if side**3 >= atoms)
    sites = np.indices((side,) * 3).reshape(3, -1).T[:atoms]
    reach = range(-int(cutoff / spacing), int(cutoff / spacing) + 1)
    steps = np.array([step for step in itertools.product(reach, repeat=3) if step > (0, 0, 0)])
    others = sites[:, None] + steps[spacing * np.linalg.norm(steps, axis=1) <= cutoff]
    numbers = others @ [side * side, side, 1]
    inside = ((others >= 0) & (others < side)).all(axis=2) & (numbers < atoms)
    return {
        "position": spacing * sites + rng.uniform(-jitter, jitter, sites.shape),
        "first": np.nonzero(inside)[0].astype(np.int32),
        "second": numbers[inside].astype(np.int32),
    }
