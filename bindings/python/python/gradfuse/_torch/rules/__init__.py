"""What each of ATen's operators is made of, in traced NumPy."""

from . import activations as activations
from . import arithmetic as arithmetic
from . import bounds as bounds
from . import indexing as indexing
from . import matrices as matrices
from . import normalising as normalising
from . import reductions as reductions
from .decomposed import decomposition as decomposition
from .registry import RULES as RULES
from .registry import Context as Context
