"""What each of ATen's operators is made of, in traced NumPy."""

from . import activations, arithmetic, indexing, matrices, reductions
from .decomposed import decomposition
from .registry import RULES, Context

__all__ = [
    "RULES", "Context", "activations", "arithmetic", "decomposition", "indexing", "matrices",
    "reductions",
]  # fmt: skip
