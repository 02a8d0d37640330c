"""Finds the OpenMP that PyTorch's own operations run on.

Its workers spin for a while after each of those, and would take the cores from any other threads.
"""

import ctypes
import functools
from pathlib import Path

import torch


@functools.cache
def parallel_function() -> int | None:
    """The address of its `GOMP_parallel`, if it has one."""
    if not torch.backends.openmp.is_available():  # type: ignore[no-untyped-call]
        return None
    # A name is also looked up in the libraries that this one was linked with.
    for library in Path(torch.__file__).parent.glob("lib/libtorch_cpu.*"):
        function = getattr(ctypes.CDLL(str(library)), "GOMP_parallel", None)
        return function and ctypes.cast(function, ctypes.c_void_p).value
    return None
