"""What NumPy's functions do with traced arrays. Importing this enters the rules.

A rule is a function of program text, or a composition in plain NumPy. NumPy itself is asked for
each dtype, and the builder for each shape.
"""

from . import arranging, indexing, joining, linalg, making, numerics, reductions, ufuncs

__all__ = [
    "arranging", "indexing", "joining", "linalg", "making", "numerics", "reductions", "ufuncs",
]  # fmt: skip
