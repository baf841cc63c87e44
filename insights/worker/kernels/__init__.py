"""Our own Triton kernels, a folder a model family."""
