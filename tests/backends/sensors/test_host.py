"""The host's sensors, against a stand-in."""

from types import SimpleNamespace as Bag

import pytest
from sensing import fail, sensor_of

from backends.sensors import Reading, cpu


@pytest.fixture
def host(monkeypatch, tmp_path):
    library = Bag(LINUX=True, cpu_freq=fail, sensors_battery=lambda: Bag(power_plugged=False))
    monkeypatch.setattr(cpu, "psutil", library)
    monkeypatch.setattr(cpu, "POWER_SUPPLIES", tmp_path)
    return library


@pytest.mark.parametrize(
    ("driver", "labels", "expected"),
    [
        ("coretemp", {"Package id 0": 61, "Core 0": 90, "Package id 1": 74}, 74),
        ("k10temp", {"Tctl": 85, "Tdie": 58}, 58),
        ("nvme", {"Composite": 45}, None),
    ],
)
def test_the_hosts_temperature_is_its_hottest_packages(host, driver, labels, expected):
    host.sensors_temperatures = lambda: {driver: [Bag(label=name, current=value) for name, value in labels.items()]}
    assert sensor_of("cpu").read() == Reading(temperature_c=expected)


@pytest.mark.parametrize(("linux", "top", "expected"), [(True, 4800, 3100), (True, 0, None), (False, 3100, None)])
def test_a_nominal_clock_is_not_a_reading(host, linux, top, expected):
    host.LINUX, host.cpu_freq = linux, lambda: Bag(current=3100, max=top)
    assert sensor_of("cpu").read().clock_mhz == expected


@pytest.mark.parametrize(("supply", "expected"), [("BAT0", True), ("hidpp_battery_0", None)])
def test_only_the_machines_own_battery_counts(host, tmp_path, supply, expected):
    (tmp_path / supply).mkdir()
    assert sensor_of("cpu").read().on_battery is expected
