"""The contract of a device's sensors."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Reading:
    """One look at a device. Whatever could not be read is None."""

    temperature_c: float | None = None
    power_w: float | None = None
    energy_j: float | None = None  # the device's own counter: only differences mean anything
    clock_mhz: float | None = None
    max_clock_mhz: float | None = None
    memory_clock_mhz: float | None = None
    utilization_percent: float | None = None
    throttle: tuple[str, ...] | None = None  # of "thermal", "power" and "hardware"; empty when known to be none
    power_limit_w: float | None = None
    default_power_limit_w: float | None = None
    link_width: int | None = None
    max_link_width: int | None = None
    link_generation: int | None = None
    max_link_generation: int | None = None
    processes: int | None = None  # compute processes on the device, ours included
    on_battery: bool | None = None
    low_power_mode: bool | None = None
    uncorrected_errors: int | None = None  # of ECC memory, since the driver was loaded
    corrected_errors: int | None = None
    remapped_rows: int | None = None  # or retired pages, over the device's life
    remap_pending: bool | None = None  # it takes a reset
    remap_failed: bool | None = None


class Sensor(ABC):
    """Bound to one device. It needs no root, prints nothing and never raises."""

    interval: float = 0.25  # seconds between readings that leave the benchmark undisturbed
    _errors: Mapping[str, Any] = {}

    @abstractmethod
    def read(self) -> Reading: ...

    def driver(self) -> str | None:
        """The driver's version."""
        return None

    def close(self) -> None:  # noqa: B027
        """Let go of the vendor's library."""

    def _with_repairs(self, corrected: Any, uncorrected: Any, repairs: Callable[[], Any]) -> Mapping[str, Any]:
        """A reading's fields on the memory. Only an error leads to a repair, so only then is `repairs` asked again."""
        counts = {"corrected_errors": corrected, "uncorrected_errors": uncorrected}
        if not counts.items() <= self._errors.items():
            self._errors = counts | (repairs() or {})
        return self._errors
