"""Which kernel torch chooses for attention."""

from collections.abc import Callable
from typing import Any

from torch.utils._python_dispatch import TorchDispatchMode

_KERNELS = {"cudnn": "cuDNN", "flash": "flash", "efficient": "memory-efficient", "math_for": "the vendor's own"}


class _Operators(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()
        self.names: list[str] = []

    def __torch_dispatch__(self, operator: Any, types: Any, arguments: Any = (), keywords: Any = None) -> Any:
        self.names.append(str(operator))
        return operator(*arguments, **keywords or {})


def attention_kernel(work: Callable[[], object]) -> str:
    """The one that runs in this eager work."""
    with _Operators() as operators:
        work()
    for name in (name for name in operators.names if "attention" in name):
        return next((kernel for word, kernel in _KERNELS.items() if word in name), "the vendor's own")
    return "math (not fused)" if any("softmax" in name for name in operators.names) else "none"
