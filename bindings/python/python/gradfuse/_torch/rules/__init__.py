"""What each of ATen's operators is made of, in traced NumPy."""

from . import activations, arithmetic, bounds, indexing, matrices, reductions
from .decomposed import decomposition
from .registry import RULES, Context

__all__ = [
    "RULES", "Context", "activations", "arithmetic", "bounds", "decomposition", "indexing",
    "matrices", "reductions",
]  # fmt: skip
