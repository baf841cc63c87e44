"""Moore Threads, through the torch-musa plug-in."""

from typing import Any, cast

import torch

from backends.base import Backend, Unavailable, forbid_plugin_fallback, import_plugin, precisions, versions
from backends.device import Device

_SWITCHES: Any = torch.backends  # with the modules that the plug-in adds


class Musa(Backend):
    torch_type = "musa"
    install = "Install the MUSA SDK, then the torch, torchvision and torch_musa of one MooreThreads/torch_musa release."
    collectives = "mccl"
    graph_class = "MUSAGraph"

    def devices(self) -> list[Device]:
        self._plugin = import_plugin("torch_musa")
        if not self.api.is_available():
            raise Unavailable(
                "torch-musa finds no device: check mthreads-gmi and MUSA_VISIBLE_DEVICES.", suspicious=True
            )
        self.graphs = hasattr(self.api, self.graph_class)
        return [_describe(i, self.api.get_device_properties(i)) for i in range(self.api.device_count())]

    def libraries(self) -> dict[str, str]:
        return versions(torch_musa=lambda: self._plugin.__version__, mudnn=lambda: _SWITCHES.mudnn.version())

    def activate(self, index: int) -> torch.device:
        forbid_plugin_fallback()
        return super().activate(index)

    def set_fp32(self, *, reduced: bool) -> None:
        _SWITCHES.mudnn.allow_tf32 = reduced
        if matmul := getattr(getattr(_SWITCHES, "musa", None), "matmul", None):  # only later releases have it
            matmul.allow_tf32 = reduced

    def scaler(self, **options: Any) -> torch.amp.GradScaler:
        return cast(torch.amp.GradScaler, self.api.amp.GradScaler(**options))


def _describe(index: int, properties: Any) -> Device:
    capability = 10 * properties.major + properties.minor
    recent = capability >= 22  # the S4000 and later
    return Device(
        backend="musa",
        index=index,
        name=properties.name,
        vendor="Moore Threads",
        memory_bytes=properties.total_memory,
        precisions=precisions(tf32=recent, fp16=True, bf16=recent),
        default_fp32="TF32-CONV" if recent else "FP32",
        architecture=f"mp_{capability}",
        fp8="float8_e4m3fn" if capability >= 31 else None,
    )
