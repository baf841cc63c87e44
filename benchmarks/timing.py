"""The seconds that one call takes on the GPU."""

import time
from collections.abc import Callable

import torch


def seconds(run: Callable[[], object], repeats: int) -> float:
    for _ in range(5):
        run()
    torch.cuda.synchronize()
    start = time.perf_counter()
    for _ in range(repeats):
        run()
    torch.cuda.synchronize()
    return (time.perf_counter() - start) / repeats
