"""Apple's sensors, against stand-ins."""

import pytest
from sensing import sensor_of

from backends.sensors import Reading, mps

IOREG = "ioreg -r -d 1 -w 0 -c IOAccelerator"
ACCELERATOR = '+-o AGX\n  {\n    "PerformanceStatistics" = {"Tiler Utilization %"=3,"Device Utilization %"=96}\n  }\n'


@pytest.mark.parametrize(
    ("source", "mode", "level", "expected"),
    [
        ("Battery", "lowpowermode   1", 2, (True, True, ("thermal",))),
        ("AC", "lowpowermode   0", 0, (False, False, ())),
        ("AC", "powermode   1", 1, (False, True, None)),
        ("AC", "powermode   2", 0, (False, False, ())),
        ("AC", "powernap   1", 0, (False, None, ())),
    ],
)
def test_a_mac_reports_battery_low_power_mode_and_thermal_pressure(tools, source, mode, level, expected):
    tools[IOREG] = ACCELERATOR
    tools["pmset -g batt"] = f"Now drawing from '{source} Power'\n"
    tools["pmset -g"] = f"Currently in use:\n standby   1\n {mode}\n"
    tools[f"notifyutil -g {mps.PRESSURE}"] = f"{mps.PRESSURE} {level}\n"
    now = sensor_of("mps").read()
    assert (now.utilization_percent, now.on_battery, now.low_power_mode, now.throttle) == (96, *expected)


def test_a_mac_with_two_gpus_has_no_utilisation(tools):
    tools.update({IOREG: ACCELERATOR * 2, "pmset -g batt": "Now drawing from 'AC Power'"})
    assert sensor_of("mps").read() == Reading(on_battery=False)
