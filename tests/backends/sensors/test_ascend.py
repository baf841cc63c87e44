"""Ascend's sensors, against stand-ins."""

import pytest
from sensing import BUS, OTHER_BUS, posix_only, sensor_of, write

from backends.sensors import Reading


def npu_table(*chips, second_column="", processes=None):
    lines = [
        "| npu-smi 24.1.0        Version: 24.1.0.3 |",
        "| NPU   Name  | Health | Power(W)    Temp(C)     Hugepages-Usage(page)|",
        f"| Chip  {second_column} | Bus-Id | AICore(%)   Memory-Usage(MB)  HBM-Usage(MB) |",
        "+=====+=====+=====+",
    ]
    for card, chip, bus, watts, degrees in chips:
        lines.append(f"| {card}     910B2 | OK    | {watts}     {degrees}     0    / 0  |")
        lines += [f"| {chip}   | {bus.upper()}  | 93     0    / 0     40100/ 65536 |", "+=====+=====+=====+"]
    if processes is not None:
        lines.append("| NPU     Chip | Process id | Process name | Process memory(MB) |")
        lines += [f"| {card}       {chip} | 4242 | python | 900 |" for card, chip in processes]
        lines.append("| No running processes found in NPU 7 |")
    return "\n".join(lines)


@posix_only
def test_a_lone_ascend_chip_is_read_whatever_its_number(tmp_path, monkeypatch):
    table = npu_table((5, 0, BUS, 301.4, 62), processes=[(5, 0)])
    write(tmp_path, {"npu-smi": f"#!/bin/sh\n[ \"$*\" = info ] && echo '{table}'"})
    (tmp_path / "npu-smi").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    sensor = sensor_of("npu")
    assert sensor.read() == Reading(temperature_c=62, power_w=301.4, utilization_percent=93, processes=1)
    assert sensor.driver() == "24.1.0.3"


def test_one_of_several_ascend_chips_needs_an_address(tools):
    chips = [(2, 0, OTHER_BUS, 90.0, 40), (7, 0, BUS, "NA", 62)]
    tools["npu-smi info"] = npu_table(*chips, processes=[(2, 0)])
    assert sensor_of("npu") is None
    sensor = sensor_of("npu", bus=BUS)
    tools["npu-smi info"] = npu_table(*reversed(chips), processes=[(2, 0)])
    assert sensor.read() == Reading(temperature_c=62, utilization_percent=93, processes=0)
    tools["npu-smi info"] = npu_table(chips[0])
    assert sensor.read() == Reading()


@pytest.mark.parametrize(("twin", "column"), [([(0, 1, OTHER_BUS, "-", 50)], ""), ([], "Phy-ID")])
def test_the_power_of_a_two_chip_card_is_not_given_to_one_chip(tools, twin, column):
    tools["npu-smi info"] = npu_table((0, 0, BUS, 420.0, 55), *twin, second_column=column)
    assert sensor_of("npu", bus=BUS).read() == Reading(temperature_c=55, utilization_percent=93)


def test_a_half_printed_chip_still_counts_as_a_neighbour(tools):
    tools["npu-smi info"] = npu_table((0, 0, BUS, 90.0, 40)) + f"\n| 0 | {OTHER_BUS} | 0  0 / 0 |"
    assert sensor_of("npu") is None


def test_an_unfamiliar_ascend_table_is_not_guessed_at(tools):
    tools["npu-smi info"] = npu_table((0, 0, BUS, 40, 90.0)).replace("Power(W)    Temp(C)", "Temp(C)    Power(W)")
    assert sensor_of("npu") is None
