"""Everything that a case's steps share: the device, the model, the timer and the line to the command."""

import torch

from backends import host
from backends.base import Backend
from insights.results.case import Ingredient
from insights.results.result import Arithmetic
from insights.runner import protocol
from insights.worker.channel import Channel
from insights.worker.jobs import vision
from insights.worker.model_cost import survey
from insights.worker.network import Batch
from insights.worker.ranks import Alone
from insights.worker.step import DTYPES, LOSS_SCALE, Step, can_fuse
from insights.worker.timing import Timer

HELPER_THREADS = 8  # beside an accelerator, the CPU only computes the reference


class Rig:
    def __init__(self, task: protocol.Task, backend: Backend, channel: Channel, group: Alone) -> None:
        self.task, self.case, self.info = task, task.case, task.device
        self.backend, self.channel, self.group = backend, channel, group
        self.warnings: list[str] = []
        # Threads that outnumber the cores spin against each other, and a second's work takes a minute.
        threads = host.threads(self.case.slots)
        torch.set_num_threads(threads if self.info.is_host else min(threads, HELPER_THREADS))
        self.network = vision.build(task)
        self.survey = survey(self.network, self.case)

        backend.devices()
        self.device = backend.activate(self.case.devices[group.place])
        self.free_at_start = backend.free_memory()
        self.arithmetic = self._set_arithmetic()
        self.set_autotune(self.case.autotune)
        group.join(backend, self.device)
        self.timer = Timer(backend.synchronize, group)

        self.training = self.case.mode == "train"
        self.pinned = self.case.pin_memory and backend.pins_memory
        self.layout = torch.contiguous_format
        self.weight_type = DTYPES[self.case.dtype] if self.case.dtype.endswith("PURE") else torch.float32
        wanted = self.case.scaler == "on" or (self.case.scaler == "auto" and self.case.dtype == "FP16")
        self.scaled = self.training and wanted and self.info.no_scaler is None
        may_fuse = self.training and self.case.tier != "classic"
        self.fused = may_fuse and can_fuse(backend, self.device, self.weight_type, self.scaled)
        if self.training and wanted and not self.scaled:
            self.warnings.append(f"Ran without loss scaling: {self.info.no_scaler}. Small gradients may round to 0.")

    def _set_arithmetic(self) -> Arithmetic:
        if self.case.tier == "classic" and self.case.dtype == "FP32":
            return "FP32" if self.info.default_fp32 == "FP32" else "TF32-CONV"
        self.backend.set_fp32(reduced=self.case.dtype == "TF32")
        return self.case.dtype

    def set_autotune(self, on: bool) -> None:
        if self.backend.autotunes:
            self.backend.set_autotune(on)

    @property
    def batch(self) -> int:
        """This rank's share."""
        assert self.case.batch
        return self.case.batch // self.group.size

    def stage(
        self,
        name: str,
        deadline: float = protocol.FIRST_STEP,
        seconds_left: float | None = None,
        ingredient: Ingredient | None = None,
    ) -> None:
        self.channel.send(protocol.Stage(name, deadline, seconds_left, ingredient))

    def is_out_of_memory(self, error: BaseException | None) -> bool:
        """Compilers and graph capture wrap the error that they met."""
        while error and not (isinstance(error, MemoryError) or self.backend.is_out_of_memory(error)):
            error = error.__cause__ or error.__context__
        return error is not None

    def place_model(self) -> None:
        module = self.network.module.to(self.device)
        if not self.training:
            self.network.calibrate(self.network.noise(16, self.device))
        module.to(self.weight_type).train(self.training)

    def prepare(self, tensor: torch.Tensor) -> torch.Tensor:
        """An input in the model's own type and layout."""
        if not tensor.is_floating_point():
            return tensor
        return tensor.to(self.weight_type, memory_format=self.layout if tensor.dim() == 4 else torch.preserve_format)

    def noise(self, images: int) -> Batch:
        return self.network.noise(images, self.device).map_inputs(self.prepare)

    def step(
        self,
        module: torch.nn.Module | None = None,
        *,
        training: bool | None = None,
        plain: bool = False,
        learning_rate: float | None = None,
    ) -> Step:
        """The case's step, on its model or on a wrapped or copied one."""
        module = self.network.module if module is None else module
        autocast = DTYPES[self.case.dtype] if self.case.dtype in ("FP16", "BF16") else None
        step = Step(self.network, module, self.device, autocast)
        if self.training if training is None else training:
            # A scale that never grows again settles for good, and counts the skipped steps by itself.
            scaler = self.backend.scaler(init_scale=LOSS_SCALE, growth_interval=2**30) if self.scaled else None
            rate = learning_rate or self.case.learning_rate
            step.learn(rate, self.case.momentum, fused=self.fused and not plain, scaler=scaler)
        return step
