"""The score workload's training step on our own Triton kernels. docs/kernels.md explains them."""

import torch
from torch import nn


def fuse(model: nn.Module, dtype: torch.dtype) -> nn.Module:
    """A module that trains `model`'s own parameters and buffers, computing in `dtype` (float32 means TF32).

    Raises ImportError without a recent Triton and ValueError for a model that does not fit.
    Its first call compiles.
    """
    import triton  # here, so that the package imports without it

    if not hasattr(triton, "knobs"):
        raise ImportError(f"they need Triton 3.4, and this is {triton.__version__}. Install torch 2.8 or later")
    from .module import FusedResNet

    return FusedResNet(model, dtype)
