"""Google's TPUs through torch-xla, which traces a step and compiles it whole. It also runs on a CPU."""

import importlib
import os
from typing import Any

import torch

from backends import host
from backends.base import Backend, Unavailable, import_plugin, refuse_fallback
from backends.device import Device

_READS = ("aten::_local_scalar_dense", "aten::nonzero")  # counted as run on the host, but they only read back
_NO_TPU = "This is no TPU: torch-xla ran on the CPU. On a TPU machine, set PJRT_DEVICE=TPU."


class Xla(Backend):
    torch_type = "xla"
    install = 'On a TPU machine, run pip install "torch_xla[tpu]" with the torch of the same version.'
    collectives = ""  # its ranks need its own launcher
    out_of_memory = ("resource_exhausted", "out of memory")
    channels_last = pins_memory = False  # the compiler chooses the layout
    traces = True

    def devices(self) -> list[Device]:
        self._xla = import_plugin("torch_xla")
        self._model = importlib.import_module("torch_xla.core.xla_model")
        self._metrics = importlib.import_module("torch_xla.debug.metrics")
        self._kind = importlib.import_module("torch_xla.runtime").device_type()
        if self._kind not in ("TPU", "CPU"):
            raise Unavailable(f"PJRT_DEVICE is {os.environ.get('PJRT_DEVICE')}. Set it to TPU.", suspicious=True)
        return [self._describe(index) for index in range(self._xla.device_count())]

    def _describe(self, index: int) -> Device:
        on_tpu, device = self._kind == "TPU", torch.device("xla", index)
        return Device(
            backend="xla",
            index=index,
            name=self._model.xla_device_kind(device) if on_tpu else f"XLA on {host.processor()} (no TPU)",
            vendor="Google" if on_tpu else "Other",
            memory_bytes=self._memory(device).get("bytes_limit", 0) if on_tpu else host.total_memory(),
            precisions=("FP32", "BF16", "BF16-PURE"),
            no_scaler="torch-xla has no GradScaler for this device",
            architecture=self._kind,
            stand_in=None if on_tpu else _NO_TPU,
            shares_host_memory=not on_tpu,
        )

    def _memory(self, device: torch.device) -> dict[str, Any]:
        try:
            return dict(self._model.get_memory_info(device))
        except RuntimeError:  # as on its CPU device
            return {}

    def libraries(self) -> dict[str, str]:
        return {"torch-xla": self._xla.__version__}

    def activate(self, index: int) -> torch.device:
        # By default a TPU multiplies FP32 matrices in BF16.
        importlib.import_module("torch_xla.backends").set_mat_mul_precision("highest")
        self._device: torch.device = self._xla.device(index)
        return self._device

    def set_fp32(self, *, reduced: bool) -> None:
        """It can be set only once, so it is always strict."""

    def launch(self) -> None:
        self._xla.sync()

    def compilations(self) -> int:
        return int(self._metrics.counter_value("UncachedCompile") or 0)

    def synchronize(self) -> None:
        self._xla.sync()
        for name in self._metrics.counter_names():
            if name.startswith("aten::") and name not in _READS:
                refuse_fallback(name)
        self._model.wait_device_ops()

    def free_memory(self) -> int | None:
        if self._kind != "TPU":
            return host.free_memory()
        memory = self._memory(self._device)
        return memory["bytes_limit"] - memory["bytes_used"] if memory else None

    def peak_memory(self) -> int | None:
        return self._memory(self._device).get("peak_bytes_used")

    def reset_peak_memory(self) -> None:
        """Its peak cannot be reset."""

    def release_memory(self) -> None:
        """It keeps no cache of freed tensors."""

    def has_fused(self, optimizer: str) -> bool:
        return False
