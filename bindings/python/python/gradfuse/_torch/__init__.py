"""Runs PyTorch code as programs. docs/architecture.md, "Tracing PyTorch", has the map."""

import torch

# It rests on names that PyTorch may change at any release, so it runs only on tested ones.
_OLDEST, _NEWEST = (2, 13), (2, 16)

if not _OLDEST <= tuple(map(int, torch.__version__.split(".")[:2])) <= _NEWEST:
    raise ImportError(
        "the gradfuse backend and `gradfuse.torch.jit` need PyTorch {}.{} to {}.{}, ".format(
            *_OLDEST, *_NEWEST
        )
        + f"but this is {torch.__version__}"
    )
