"""AMD, through amdsmi."""

import io
from contextlib import redirect_stdout
from functools import cache
from itertools import takewhile
from typing import Any

from backends.device import Device
from backends.sensors.base import Reading, Sensor
from backends.sensors.support import PCI_DEVICES, attempt, file_text, number, positive

AMD = "0x1002"
UNSUPPORTED = 0xFFFF  # some releases hand this, or a wider all-ones value, through instead of "N/A"
GENERATIONS: dict[float | None, int] = {2.5: 1, 5: 2, 8: 3, 16: 4, 32: 5, 64: 6}  # by GT/s
PAGE_PENDING, PAGE_UNRESERVABLE = 1, 2
VIOLATIONS = {
    "thermal": ("active_socket_thrm", "active_hbm_thrm", "active_vr_thrm"),
    "power": ("active_ppt_pwr",),
    "hardware": ("active_prochot_thrm",),
}


@cache
def _library() -> Any:
    """Started once and never shut down, which could take the other cards' handles with it."""
    with redirect_stdout(io.StringIO()):  # it prints when its shared library is missing
        import amdsmi
    amdsmi.amdsmi_init()
    return amdsmi


def connect(device: Device) -> Sensor | None:
    if device.bus is None:
        return None
    smi = _library()
    handles = smi.amdsmi_get_processor_handles()
    addresses = [str(attempt(smi.amdsmi_get_gpu_device_bdf, handle)).lower() for handle in handles]
    if device.bus not in addresses:
        return None
    # The partitions of one card differ at most in the PCI function, which torch does not report.
    slot = device.bus.rpartition(".")[0]
    partitioned = sum(address.startswith(slot) for address in addresses) > 1
    return AmdSmi(smi, handles[addresses.index(device.bus)], device, partitioned)


def _supported(value: Any) -> float | None:
    parsed = number(value)
    return parsed if parsed is not None and 0 <= parsed < UNSUPPORTED else None


def _count(value: Any) -> int | None:
    return value if isinstance(value, int) and value < 2**63 else None


def _link_capability(bus: str) -> tuple[int, int | None]:
    """The card's greatest width and generation. Raises when sysfs does not tell."""
    # A GPU sits behind its card's own bridge, and can claim x16 there though the card's connector is x8.
    gpu = (PCI_DEVICES / bus).resolve()
    chain = [gpu, *takewhile(lambda bridge: file_text(bridge / "vendor") == AMD, gpu.parents)]
    width = min(int(file_text(node / "max_link_width")) for node in chain)
    speed = min(float(file_text(node / "max_link_speed").split()[0]) for node in chain)
    return width, GENERATIONS.get(speed)


class AmdSmi(Sensor):
    interval = 0.5  # the violation query alone watches the card for 0.1 s

    def __init__(self, smi: Any, handle: Any, device: Device, partitioned: bool) -> None:
        self._smi, self._handle, self._partitioned = smi, handle, partitioned
        self._capability = None if device.shares_host_memory else attempt(_link_capability, device.bus)
        # An MI250's first die reports the power of both. Of that chip's cards, only the MI210 has a single die.
        self._shares_power = partitioned or (device.architecture == "gfx90a" and "MI210" not in device.name)
        # Chosen once, so that a curve never jumps between two places on the chip.
        self._place = "HOTSPOT" if self._temperature("HOTSPOT") else "EDGE"

    def _ask(self, name: str, *args: Any) -> Any:
        return attempt(lambda: getattr(self._smi, f"amdsmi_get_{name}")(self._handle, *args))

    def _fields(self, name: str, *args: Any) -> dict[str, Any]:
        return self._ask(name, *args) or {}

    def _temperature(self, place: str) -> float | None:
        kind = getattr(self._smi.AmdSmiTemperatureType, place, None)
        return _supported(self._ask("temp_metric", kind, self._smi.AmdSmiTemperatureMetric.CURRENT)) or None

    def _energy(self) -> float | None:
        counter = self._fields("energy_count")
        ticks = positive(counter.get("energy_accumulator", counter.get("power")))  # "power" is its former name
        joules_per_tick = positive(counter.get("counter_resolution"), 1e6)
        return ticks * joules_per_tick if ticks and joules_per_tick and ticks < 2**63 else None

    def _throttle(self) -> tuple[str, ...] | None:
        status = self._fields("violation_status")
        flags = {cause: [status.get(key) for key in keys] for cause, keys in VIOLATIONS.items()}
        active = tuple(cause for cause, values in flags.items() if True in values)
        known = all(False in flags[cause] for cause in ("thermal", "power"))
        return active if active or known else None

    def _link(self) -> dict[str, Any]:
        if self._capability is None:  # the library reads the same files, and prints when it cannot
            return {}
        link = self._fields("pcie_info").get("pcie_metric", {})
        return {
            "link_width": int(_supported(link.get("pcie_width")) or 0) or None,
            "link_generation": GENERATIONS.get(number(link.get("pcie_speed"), 1000)),
            "max_link_width": self._capability[0] or None,
            "max_link_generation": self._capability[1],
        }

    def _processes(self) -> int:
        # A process that computes on another card can have this one open too, but holds no memory on it.
        return sum(process["memory_usage"]["vram_mem"] > 0 for process in self._ask("gpu_process_list"))

    def _retired_pages(self) -> dict[str, Any]:
        states = [page["status"] for page in self._ask("gpu_bad_page_info")]
        return {
            "remapped_rows": len(states),
            "remap_pending": PAGE_PENDING in states,
            "remap_failed": PAGE_UNRESERVABLE in states,
        }

    def read(self) -> Reading:
        power, cap = self._fields("power_info"), self._fields("power_cap_info")
        clock = self._fields("clock_info", self._smi.AmdSmiClkType.GFX)
        memory_clock = self._fields("clock_info", self._smi.AmdSmiClkType.MEM)
        activity = {} if self._partitioned else self._fields("gpu_activity")
        watts = _supported(power.get("current_socket_power")) or _supported(power.get("average_socket_power"))
        errors = self._fields("gpu_total_ecc_count")
        corrected, uncorrected = _count(errors.get("correctable_count")), _count(errors.get("uncorrectable_count"))
        return Reading(
            temperature_c=self._temperature(self._place),
            power_w=None if self._shares_power else watts or None,
            energy_j=None if self._shares_power else self._energy(),
            clock_mhz=_supported(clock.get("clk", clock.get("cur_clk"))) or None,
            max_clock_mhz=_supported(clock.get("max_clk")) or None,
            memory_clock_mhz=_supported(memory_clock.get("clk", memory_clock.get("cur_clk"))) or None,
            utilization_percent=_supported(activity.get("gfx_activity")),
            throttle=self._throttle(),
            power_limit_w=_supported(positive(cap.get("power_cap"), 1e6)),
            default_power_limit_w=_supported(positive(cap.get("default_power_cap"), 1e6)),
            processes=None if self._partitioned else attempt(self._processes),
            **self._link(),
            **self._with_repairs(corrected, uncorrected, lambda: attempt(self._retired_pages)),
        )

    def driver(self) -> str | None:
        version = self._fields("gpu_driver_info").get("driver_version")
        # Only a version number may enter a result: a kernel's banner, say, would carry a host name.
        return version if version and version[0].isdigit() and "@" not in version else None
