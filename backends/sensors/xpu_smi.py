"""Intel's xpu-smi, whose two major versions share no way to ask for a reading."""

import json
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any
from uuid import UUID

from backends.sensors.base import Reading
from backends.sensors.support import attempt, number, positive, tool_output

# Temperature, power, clock and utilisation, as versions 2 and 1 name them.
FIELDS = ("temperature.gpu", "power.draw", "clocks.current.graphics", "utilization.gpu")
METRICS = ("GPU_CORE_TEMPERATURE", "POWER", "GPU_FREQUENCY", "GPU_UTILIZATION")


def bus_of(identity: bytes) -> str | None:
    printed = str(UUID(bytes=identity[::-1]))  # the tool prints the bytes in the opposite order to torch
    buses = [bus for bus, card in _discover().items() if card.get("uuid") == printed]
    return buses[0] if len(buses) == 1 else None


def reader(bus: str) -> Callable[[], Reading] | None:
    """The way that this version of the tool answers for the card, if it does."""
    if _query(bus) != Reading():
        return partial(_query, bus)
    if (device_id := _discover().get(bus, {}).get("device_id")) is None:
        return None
    stats = partial(_stats, str(device_id))
    return stats if attempt(stats) not in (None, Reading()) else None


def _discover() -> dict[str, dict[str, Any]]:
    output = tool_output("xpu-smi", "discovery", "-j")
    return attempt(lambda: {card["pci_bdf_address"].lower(): card for card in json.loads(output)["device_list"]}) or {}


def _query(bus: str) -> Reading:
    output = tool_output("xpu-smi", f"--query-gpu=pci.bus_id,{','.join(FIELDS)}", "--format=csv,noheader,nounits")
    for line in output.splitlines():
        address, *values = line.split(",")
        if address.strip().lower() == bus and len(values) == len(FIELDS):
            return _reading(values)
    return Reading()


def _stats(device_id: str) -> Reading:
    report = json.loads(tool_output("xpu-smi", "stats", "-d", device_id, "-j"))
    values = {metric["metrics_type"]: metric.get("value") for metric in report["device_level"]}
    return _reading([values.get(f"XPUM_STATS_{name}") for name in METRICS])


def _reading(values: Sequence[Any]) -> Reading:
    temperature, power, clock, utilization = values
    return Reading(
        temperature_c=positive(temperature),
        power_w=positive(power),
        clock_mhz=positive(clock),
        utilization_percent=number(utilization),
    )
