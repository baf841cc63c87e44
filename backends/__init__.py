"""The device layer: one small contract (`base.Backend`) and one file a vendor. This module imports no torch."""

import importlib
import sys
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from backends.base import Backend

# In the order in which they are tried. Each is a module of this package with a class of its name, as `Cuda`.
REGISTRY = {
    "cuda": "NVIDIA",
    "rocm": "AMD",
    "mps": "Apple",
    "xpu": "Intel",
    "npu": "Huawei",
    "musa": "Moore Threads",
    "xla": "Google",
    "cpu": "any CPU",
}
HOST = "cpu"
HUAWEI = "npu"  # it has a flag of its own

# What must hold before torch is imported. None removes a variable.
ENVIRONMENT = {
    "TORCH_DEVICE_BACKEND_AUTOLOAD": "0",  # else one broken plug-in makes `import torch` itself fail
    # These would change what a precision means.
    "NVIDIA_TF32_OVERRIDE": None,
    "TORCH_ALLOW_TF32_CUBLAS_OVERRIDE": None,
    "CUBLAS_EMULATE_SINGLE_PRECISION": None,
    "MIOPEN_TF32_OVERRIDE": None,
    "ONEDNN_DEFAULT_FPMATH_MODE": None,  # Arm servers are often tuned with it
    "DNNL_DEFAULT_FPMATH_MODE": None,  # its older name
    "XLA_USE_BF16": None,
    "XLA_DOWNCAST_BF16": None,
    "INF_NAN_MODE_ENABLE": None,  # it would make an Ascend 910B hide overflows
    # These decide whether a missing operator runs on the CPU.
    "PYTORCH_ENABLE_MPS_FALLBACK": None,
    "PYTORCH_ENABLE_XPU_FALLBACK": None,
    "PYTORCH_XPU_FALLBACK_OP": None,
    "TORCH_NPU_FALLBACK_CPU_DISABLE": "1",
    # These would autotune a run that says it did not.
    "MIOPEN_FIND_ENFORCE": None,
    "PYTORCH_TUNABLEOP_ENABLED": None,
    "TASK_QUEUE_ENABLE": None,  # at 2, Ascend refuses to capture a graph
    "PYTORCH_MIOPEN_SUGGEST_NHWC": "1",  # else ROCm converts channels_last tensors back
    # Likewise in BatchNorm, whose kernels often fail to compile on Windows.
    "PYTORCH_MIOPEN_SUGGEST_NHWC_BATCHNORM": None if sys.platform == "win32" else "1",
}


def load(name: str) -> "Backend":
    """Imports torch."""
    return getattr(importlib.import_module(f"{__name__}.{name}"), name.capitalize())()
