"""Intel: torch's own XPU support, with Intel Extension for PyTorch (IPEX) where a matching one is installed."""

import importlib
import re
from importlib import metadata
from typing import Any

import torch

from backends.base import Backend, Unavailable, precisions, torch_at_least
from backends.device import Device

IPEX = "intel_extension_for_pytorch"
# torch's BF16 flag is false on every GPU when Intel's offline compiler is missing, so known cards go by name.
BF16_CARDS = re.compile(r"\bArc\b.* [AB]\d{2,3}M?\b|\bGPU Max\b")


class Xpu(Backend):
    torch_type = "xpu"
    install = (
        "Install Intel's GPU driver, then the XPU build of torch and torchvision from pytorch.org/get-started. "
        "IPEX is optional."
    )
    collectives = "xccl"
    out_of_memory = ("out of memory", "ur_result_error_out_of_", "allocate more than 4gb")

    _ipex: str | None = None

    def devices(self) -> list[Device]:
        self._ipex = _load_ipex()
        if not torch.xpu.is_available():
            if getattr(torch.version, "xpu", None):
                raise Unavailable("No Intel GPU was found: check its driver, and ZE_AFFINITY_MASK.", suspicious=True)
            raise Unavailable(f"torch {torch.__version__} is built without XPU.")
        return [_describe(i, torch.xpu.get_device_properties(i)) for i in range(torch.xpu.device_count())]

    def libraries(self) -> dict[str, str]:
        versions = {
            "sycl": getattr(torch.version, "xpu", None),
            "level-zero": torch.xpu.get_device_properties(0).driver_version,
            "ipex": self._ipex,
        }
        return {name: str(version) for name, version in versions.items() if version}

    def set_fp32(self, *, reduced: bool) -> None:
        if torch_at_least(2, 7):  # before that, FP32 is always strict
            torch.backends.mkldnn.allow_tf32 = reduced  # type: ignore[assignment]

    def free_memory(self) -> int:
        # The driver's own figure is missing on integrated GPUs, and ignores our allocations on some others.
        ours = int(torch.xpu.get_device_properties().total_memory - torch.xpu.memory_reserved())
        try:
            return min(ours, int(torch.xpu.mem_get_info()[0]))
        except (RuntimeError, AttributeError):
            return ours


def _load_ipex() -> str | None:
    """Its version, or why it was left out. Importing it beside another torch would end the process."""
    try:
        version = metadata.version(IPEX)
    except metadata.PackageNotFoundError:
        return None
    if version.split(".")[:2] != torch.__version__.split(".")[:2]:
        return f"{version} (not used: it is for another torch)"
    if "xpu" not in version:
        return f"{version} (not used: a CPU-only build)"
    try:
        importlib.import_module(IPEX)
    except (Exception, SystemExit) as error:
        return f"{version} (not used: importing it raised {type(error).__name__})"
    return version


def _describe(index: int, properties: Any) -> Device:
    tf32 = torch_at_least(2, 7) and getattr(properties, "has_subgroup_matrix_multiply_accumulate_tensor_float32", False)
    bf16 = getattr(properties, "has_bfloat16_conversions", False) or bool(BF16_CARDS.search(properties.name))
    return Device(
        backend="xpu",
        index=index,
        name=properties.name,
        vendor="Intel",
        memory_bytes=properties.total_memory,
        precisions=precisions(tf32=tf32, fp16=properties.has_fp16, bf16=bf16),
        no_scaler=None if properties.has_fp64 else "GradScaler computes in FP64, which this GPU lacks",
        shares_host_memory=getattr(properties, "is_integrated_gpu", False),
        uuid=str(properties.uuid) if hasattr(properties, "uuid") else None,
    )


BACKEND = Xpu
