"""The contract of a backend. The defaults suit any device whose `torch.<type>` module mirrors `torch.cuda`."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar, TypeVar

import torch

from backends.device import Device

T = TypeVar("T")


class Unavailable(Exception):
    """Why a backend has no device here. It is `suspicious` when there are signs that it should have one."""

    def __init__(self, reason: str, *, suspicious: bool = False) -> None:
        super().__init__(reason)
        self.suspicious = suspicious


def torch_at_least(major: int, minor: int) -> bool:
    return tuple(int(part) for part in torch.__version__.split(".")[:2]) >= (major, minor)


def precisions(*, tf32: bool, fp16: bool, bf16: bool) -> tuple[str, ...]:
    have = {"FP32": True, "TF32": tf32, "FP16": fp16, "BF16": bf16, "FP16-PURE": fp16, "BF16-PURE": bf16}
    return tuple(name for name, present in have.items() if present)


class Backend(ABC):
    """A worker has one, activates one device, and measures one case. It never prints."""

    torch_type: ClassVar[str]  # as in torch.device() and torch.autocast()
    install: ClassVar[str]  # how to get a torch that has it
    collectives: ClassVar[str] = "gloo"
    out_of_memory: ClassVar[tuple[str, ...]] = ("out of memory",)  # in lower case

    # What its faster recipes may use.
    autotunes: ClassVar[bool] = False
    channels_last: ClassVar[bool] = True
    graphs: bool = False  # it has `capture`. Known once `devices` was called
    pins_memory: ClassVar[bool] = True
    traces: ClassVar[bool] = False  # it compiles whatever it is given, anew for each shape, and takes no torch.compile

    @property
    def api(self) -> Any:
        return getattr(torch, self.torch_type)

    @abstractmethod
    def devices(self) -> list[Device]:
        """At least one, or raise Unavailable. Called before anything else; it imports the vendor's plug-in."""

    @abstractmethod
    def set_fp32(self, *, reduced: bool) -> None:
        """Make FP32 strict, or the vendor's reduced kind, in convolutions and matrix products alike."""

    def libraries(self) -> dict[str, str]:
        """The versions of the vendor's libraries."""
        return {}

    def activate(self, index: int) -> torch.device:
        """Make a device the current one."""
        self.api.set_device(index)
        return torch.device(self.torch_type, index)

    def launch(self) -> None:  # noqa: B027
        """A step is complete. A device that `traces` starts on it now."""

    def compilations(self) -> int:
        """How many programs a device that `traces` has compiled."""
        return 0

    def synchronize(self) -> None:
        """Return once the device has finished everything that it was given."""
        self.api.synchronize()

    def free_memory(self) -> int | None:
        return int(self.api.mem_get_info()[0])

    def peak_memory(self) -> int | None:
        return int(self.api.max_memory_allocated())

    def reset_peak_memory(self) -> None:
        self.api.reset_peak_memory_stats()

    def release_memory(self) -> None:
        self.api.empty_cache()

    def is_out_of_memory(self, error: BaseException) -> bool:
        return isinstance(error, RuntimeError) and any(words in str(error).lower() for words in self.out_of_memory)

    def scaler(self, **options: Any) -> torch.amp.GradScaler:
        """Only for a device whose `no_scaler` is None."""
        return torch.amp.GradScaler(self.torch_type, **options)

    def set_autotune(self, on: bool) -> None:
        """Only where `autotunes`."""
        torch.backends.cudnn.benchmark = on

    def has_fused(self, optimizer: str) -> bool:
        """Whether torch's fused sgd or adamw is worth a trial here. One that runs on the host would pass that trial."""
        return True

    def capture(self, work: Callable[[], T]) -> tuple[Callable[[], None], T]:
        """Only where `graphs`: a function that replays `work`, and the tensors that each replay fills anew."""
        raise NotImplementedError
