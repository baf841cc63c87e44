"""The `devices` screen."""

from collections.abc import Mapping, Sequence

from rich.console import Group, RenderableType

from insights.runner.protocol import Found
from insights.text import memory
from insights.views.console import facts, line


def devices(found: Sequence[Found], vendors: Mapping[str, str]) -> RenderableType:
    present = []
    for device in (device for each in found for device in each.devices):
        details = [f"Precisions: {', '.join(device.precisions)}"]
        details += [f"Emulated, and slow: {', '.join(device.emulated)}"] if device.emulated else []
        details += [f"No loss scaling: {device.no_scaler}"] if device.no_scaler else []
        details += [f"Cannot run: {device.unusable}"] if device.unusable else []
        flags = f"-d {device.backend}" + ("" if device.is_host else f" -gpu {device.index}")
        present.append((flags, Group(line(f"{device.name}, {memory(device.memory_bytes)}"), *map(line, details))))
    missing = [
        (f"{each.backend} ({vendors[each.backend]})", Group(line(each.reason), line(each.install or "", "dim")))
        for each in found
        if each.reason
    ]
    versions = {name: version for each in found for name, version in each.libraries.items()}
    return Group(
        line("Found, with the flags that choose each", "bold underline"),
        facts(present),
        "",
        line("Missing, and how to get them", "bold underline"),
        facts(missing),
        "",
        line(", ".join(f"{name} {version}" for name, version in versions.items()), "dim"),
    )
