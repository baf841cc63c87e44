"""`devices`: what was found, and why each other backend is missing."""

import contextlib
from dataclasses import asdict, dataclass

from insights.cli import output
from insights.cli.options import json_flag, parse


@dataclass(frozen=True)
class DevicesOptions:
    json: bool = json_flag()


def main(arguments: list[str]) -> int:
    options = parse(
        DevicesOptions, arguments, "devices", "Lists the devices, and how to get each backend that is missing."
    )
    import backends
    from insights.runner.discover import probe
    from insights.runner.pool import Pool
    from insights.views.devices import devices

    with contextlib.closing(Pool()) as pool:
        found = list(probe(pool, backends.REGISTRY))
    if not options.json:
        output.print_screen(devices(found, backends.REGISTRY))
        return 0
    listed = [asdict(device) for each in found for device in each.devices]
    output.print_json(
        {
            "devices": [{key: value for key, value in item.items() if key not in ("uuid", "bus")} for item in listed],
            "missing": [{"backend": f.backend, "reason": f.reason, "install": f.install} for f in found if f.reason],
            "libraries": {name: version for each in found for name, version in each.libraries.items()},
        }
    )
    return 0
