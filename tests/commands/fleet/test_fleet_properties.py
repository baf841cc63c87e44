"""Seeded fleets of any size, with faults planted in any share."""

import random
from dataclasses import replace

import builders
import pytest
from made_up_nodes import CPU, Folder

from insights import result_file
from insights.commands.fleet.evidence import Dossier, summarise
from insights.commands.fleet.judge import judge
from insights.commands.fleet.options import FleetOptions
from insights.judges.standard import standard_of

SPREAD = 0.013
ODD = ({"devices": (CPU,)}, {"devices": (builders.device("Another GPU"),)}, {"batch": 128}, {"cards": 1})


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(60))
def test_exactly_the_sound_fleets_exit_0(tmp_path, fleet_says, seed):
    chance, folder = random.Random(seed), Folder(tmp_path / "fleet", seed)
    size = (1, 2, 200)[seed // 4] if seed < 12 else round(200 ** chance.random())
    # One node stays sound: where all share a fault, only an outside reference can show it.
    bad = chance.randint(1, size - 1) if seed % 4 and size > 1 else 0
    faults = chance.sample(["slow", "stale", "odd", "missing"], chance.choice([1, 1, 4]))
    planted = {f"n{number}": chance.choice(faults) for number in chance.sample(range(size), bad)}
    names, odd = [f"n{number}" for number in range(size)], chance.choice(ODD)
    for name in names:
        changes = {
            "slow": {"speed": chance.uniform(0.2, 0.92)},
            "stale": {"days_ago": chance.uniform(4, 400)},
            "odd": odd,
        }.get(planted.get(name), {})
        if planted.get(name) != "missing":
            sound = {"speed": chance.uniform(1 - SPREAD, 1 + SPREAD), "days_ago": chance.random() / 2, "cards": 2}
            folder.add(name, **sound | changes)
    (hosts := tmp_path / "hosts").write_text("\n".join(names))
    # A lone node has nothing to compare with.
    assert fleet_says(folder, "--hosts", hosts)[0] == int(bool(planted) or size == 1)
    fleet = folder.judge(hosts=hosts)
    assert set(fleet.missing_hosts) == {name for name, fault in planted.items() if fault == "missing"}
    statuses = {node.name: node.status for node in fleet.nodes}
    for name, fault in planted.items():
        assert statuses.get(name) == {"slow": "slow", "stale": "unjudged", "odd": statuses.get(name)}.get(fault)
    if "odd" not in faults and size - bad > 1:
        assert all(statuses[name] == "ok" for name in names if name not in planted)


def alarms(tmp_path, speed, sizes):
    """Of a thousand fleets. They are judged from memory, since their files would take minutes to write."""
    chance, run = random.Random(0), summarise(result_file.read(Folder(tmp_path).add("a")), 5)

    def node(number):
        speeds = [replace(each, rate=each.rate * speed(chance)) for each in run.speeds]
        return Dossier(f"n{number}", runs=[replace(run, speeds=speeds)])

    fleets = ([node(number) for number in range(sizes(chance))] for _ in range(1000))
    return sum(not judge(nodes, FleetOptions(), [], None) for nodes in fleets)


@pytest.mark.slow
def test_a_thousand_sound_fleets_raise_no_alarm(tmp_path):
    def speed(chance):
        return chance.uniform(1 - SPREAD, 1 + SPREAD)

    assert alarms(tmp_path, speed, lambda chance: round(2 * 100 ** chance.random())) == 0


@pytest.mark.parametrize(("size", "tolerance", "most"), [(2, 5, 9), (64, 5, 9), (2, 8, 0), (64, 8, 0)])
def test_a_standard_deviation_as_wide_as_that_spread_seldom_raises_one(size, tolerance, most):
    chance = random.Random(0)
    fleets = ([chance.gauss(1, SPREAD) for _ in range(size)] for _ in range(1000))
    assert sum(min(rates) < standard_of(rates, tolerance, None) * (1 - tolerance / 100) for rates in fleets) <= most


def test_the_fastest_of_a_large_fleet_does_not_raise_its_standard():
    chance = random.Random(0)
    assert standard_of([chance.gauss(1, SPREAD) for _ in range(5000)], 5, None) == pytest.approx(1, abs=0.001)
