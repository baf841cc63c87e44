"""NVIDIA, through NVML."""

from typing import Any

import pynvml

from backends import host
from backends.device import Device
from backends.sensors.base import Reading, Sensor
from backends.sensors.support import attempt, number, positive

# Clock event reasons. The names of these constants change between releases of the bindings; the values do not.
POWER_CAP = 0x4
HARDWARE_SLOWDOWN = 0x8
THERMAL = 0x20 | 0x40
POWER_BRAKE = 0x80
CORRECTED, UNCORRECTED, VOLATILE = 0, 1, 0
RETIREMENT_CAUSES = (0, 1)
TCC = 1  # the Windows driver model of a card that shows no desktop


def connect(device: Device) -> Sensor | None:
    pynvml.nvmlInit()
    handle = _find(device)
    if handle is None:
        pynvml.nvmlShutdown()
        return None
    return Nvml(handle, device.shares_host_memory)


def _find(device: Device) -> Any:
    keys = [("GetHandleByUUID", prefix + device.uuid) for prefix in ("GPU-", "MIG-")] if device.uuid else []
    if device.bus:
        keys.append(("GetHandleByPciBusId", device.bus))
    return next((handle for key in keys if (handle := _ask(*key)) is not None), None)


def _ask(name: str, *args: Any) -> Any:
    """None when the bindings, the driver or the card lacks the call."""
    return attempt(lambda: getattr(pynvml, f"nvmlDevice{name}")(*args))


def _throttle(bits: int | None) -> tuple[str, ...] | None:
    if bits is None:
        return None
    # The general slowdown bit accompanies the hardware thermal one, and is a cause of its own only without it.
    hardware = bits & POWER_BRAKE or (bits & HARDWARE_SLOWDOWN and not bits & THERMAL)
    causes = {"thermal": bits & THERMAL, "power": bits & POWER_CAP, "hardware": hardware}
    return tuple(cause for cause, active in causes.items() if active)


def _repairs(card: Any) -> dict[str, Any]:
    """Ampere and later remap rows of memory. Earlier cards retire pages."""
    if rows := _ask("GetRemappedRows", card):
        corrected, uncorrected, pending, failed = rows
        return {"remapped_rows": corrected + uncorrected, "remap_pending": bool(pending), "remap_failed": bool(failed)}
    pages = [_ask("GetRetiredPages", card, cause) for cause in RETIREMENT_CAUSES]
    pending = _ask("GetRetiredPagesPendingStatus", card)
    return {
        "remapped_rows": None if None in pages else sum(map(len, pages)),
        "remap_pending": None if pending is None else bool(pending),
    }


class Nvml(Sensor):
    def __init__(self, handle: Any, integrated: bool) -> None:
        # A MIG slice has its own processes; heat, clocks and memory errors belong to the whole card.
        parent = _ask("GetDeviceHandleFromMigDeviceHandle", handle) if _ask("IsMigDeviceHandle", handle) else None
        card = self._card = handle if parent is None else parent
        self._handle = handle
        mig_mode = _ask("GetMigMode", card)  # current, pending
        self._sliced = parent is not None or bool(mig_mode and mig_mode[0])
        # Found by the card's address though it is sliced: the card's processes include other tenants'.
        has_tenants = self._sliced and parent is None
        # Windows lists every program that has a window as a compute process.
        has_desktop = host.has_windows_drivers() and _ask("GetCurrentDriverModel", card) != TCC
        self._counts_processes = not (has_tenants or has_desktop)
        # A GPU that is joined to its processor directly, as GB10 and GH200 are, reports a made-up PCIe link.
        self._has_link = not (integrated or getattr(_ask("GetC2cModeInfoV1", card), "isC2cEnabled", False))
        self._temperature = self._working("GetTemperatureV", "GetTemperature", pynvml.NVML_TEMPERATURE_GPU)
        self._reasons = self._working("GetCurrentClocksEventReasons", "GetCurrentClocksThrottleReasons")
        self._fixed: dict[str, Any] = {
            "max_clock_mhz": positive(_ask("GetMaxClockInfo", card, pynvml.NVML_CLOCK_SM)),
            "default_power_limit_w": positive(_ask("GetPowerManagementDefaultLimit", card), 1000),
            "max_link_width": self._link("GetMaxPcieLinkWidth"),
            "max_link_generation": self._link("GetMaxPcieLinkGeneration"),
        }

    def _working(self, name: str, former_name: str, *args: Any) -> str:
        return former_name if _ask(name, self._card, *args) is None else name

    def _link(self, name: str) -> int | None:
        return _ask(name, self._card) or None if self._has_link else None

    def _share(self, name: str) -> float | None:
        """Power or energy, of which a slice's share is unknown."""
        return None if self._sliced else positive(_ask(name, self._card), 1000)

    def read(self) -> Reading:
        card = self._card
        processes = _ask("GetComputeRunningProcesses", self._handle) if self._counts_processes else None
        corrected, uncorrected = (_ask("GetTotalEccErrors", card, kind, VOLATILE) for kind in (CORRECTED, UNCORRECTED))
        return Reading(
            temperature_c=number(_ask(self._temperature, card, pynvml.NVML_TEMPERATURE_GPU)),
            power_w=self._share("GetPowerUsage"),
            energy_j=self._share("GetTotalEnergyConsumption"),
            clock_mhz=positive(_ask("GetClockInfo", card, pynvml.NVML_CLOCK_SM)),
            memory_clock_mhz=positive(_ask("GetClockInfo", card, pynvml.NVML_CLOCK_MEM)),
            utilization_percent=number(getattr(_ask("GetUtilizationRates", self._handle), "gpu", None)),
            throttle=_throttle(_ask(self._reasons, card)),
            power_limit_w=positive(_ask("GetEnforcedPowerLimit", card), 1000),
            link_width=self._link("GetCurrPcieLinkWidth"),
            link_generation=self._link("GetCurrPcieLinkGeneration"),
            processes=None if processes is None else len(processes),
            **self._fixed,
            **self._with_repairs(corrected, uncorrected, lambda: _repairs(card)),
        )

    def driver(self) -> str | None:
        return pynvml.nvmlSystemGetDriverVersion()

    def close(self) -> None:
        pynvml.nvmlShutdown()
