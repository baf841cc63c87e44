"""The device layer: one small contract (`base.Backend`) and one file a vendor. This module imports no torch."""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from backends.base import Backend

# In the order in which they are tried. Each is a module of this package with a `BACKEND` class.
REGISTRY = {
    "cuda": "NVIDIA",
    "rocm": "AMD",
    "mps": "Apple",
    "xpu": "Intel",
    "npu": "Huawei",
    "xla": "Google",
    "cpu": "any CPU",
}
HOST = "cpu"
HUAWEI = "npu"  # it has a flag of its own

# What must hold before torch is imported. None removes a variable.
ENVIRONMENT = {
    "TORCH_DEVICE_BACKEND_AUTOLOAD": "0",  # else one broken plug-in makes `import torch` itself fail
    "TORCH_ALLOW_TF32_CUBLAS_OVERRIDE": None,  # it would change what FP32 means
    "MIOPEN_TF32_OVERRIDE": None,  # likewise on ROCm
    "ONEDNN_DEFAULT_FPMATH_MODE": None,  # likewise on a CPU, where Arm servers are often tuned with it
    "DNNL_DEFAULT_FPMATH_MODE": None,  # its older name
    "INF_NAN_MODE_ENABLE": None,  # it would make an Ascend 910B hide overflows
    "PYTORCH_ENABLE_MPS_FALLBACK": None,  # it would run missing operators on the CPU, silently
    "PYTORCH_MIOPEN_SUGGEST_NHWC": "1",  # else ROCm converts channels_last tensors back
}


def load(name: str) -> "Backend":
    """Imports torch."""
    backend: Backend = importlib.import_module(f"{__name__}.{name}").BACKEND()
    return backend
