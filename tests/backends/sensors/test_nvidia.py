"""NVIDIA's sensors, against stand-ins."""

import sys
from types import SimpleNamespace as Bag

import pytest
from sensing import BUS, OTHER_BUS, Library, sensor_of

from backends.sensors import Reading


@pytest.fixture
def nvml(monkeypatch):
    card = {
        ("GetTemperatureV", 0): 71,
        "GetPowerUsage": 412_500,
        "GetTotalEnergyConsumption": 9_000_500,
        ("GetClockInfo", 1): 1755,
        ("GetClockInfo", 2): 2619,
        ("GetMaxClockInfo", 1): 1980,
        "GetUtilizationRates": Bag(gpu=97),
        "GetCurrentClocksEventReasons": 0,
        "GetEnforcedPowerLimit": 500_000,
        "GetPowerManagementDefaultLimit": 700_000,
        "GetCurrPcieLinkWidth": 8,
        "GetMaxPcieLinkWidth": 16,
        "GetCurrPcieLinkGeneration": 4,
        "GetMaxPcieLinkGeneration": 5,
        "GetComputeRunningProcesses": [Bag(), Bag()],
    }
    piece = {"IsMigDeviceHandle": 1, "GetDeviceHandleFromMigDeviceHandle": card, "GetComputeRunningProcesses": [Bag()]}
    users = []
    library = Library(
        prefix="nvmlDevice",
        card=card,
        users=users,
        NVML_TEMPERATURE_GPU=0,
        NVML_CLOCK_SM=1,
        NVML_CLOCK_MEM=2,
        nvmlInit=lambda: users.append(1),
        nvmlShutdown=users.pop,
        nvmlSystemGetDriverVersion=lambda: "580.1",
        nvmlDeviceGetHandleByUUID={"GPU-b": {"GetPowerUsage": 60_000}, "GPU-a": card, "MIG-c": piece}.__getitem__,
        nvmlDeviceGetHandleByPciBusId={BUS: card}.__getitem__,
    )
    monkeypatch.setitem(sys.modules, "pynvml", library)
    before = sys.modules.pop("backends.sensors.cuda", None)
    yield library
    sys.modules.pop("backends.sensors.cuda", None)
    if before:
        sys.modules["backends.sensors.cuda"] = before


@pytest.mark.parametrize("identity", [{"uuid": "a"}, {"bus": BUS}, {"uuid": "unknown", "bus": BUS}])
def test_nvml_finds_the_card_and_converts_its_units(nvml, identity):
    sensor = sensor_of("cuda", **identity)
    assert sensor.read() == Reading(71, 412.5, 9000.5, 1755, 1980, 2619, 97, (), 500, 700, 8, 16, 4, 5, 2)
    assert sensor.driver() == "580.1"


def test_failing_nvml_calls_cost_only_their_own_fields(nvml):
    assert sensor_of("cuda", uuid="b").read() == Reading(power_w=60)


@pytest.mark.parametrize("identity", [{}, {"uuid": "unknown"}, {"bus": OTHER_BUS}])
def test_nvml_never_falls_back_on_the_index(nvml, identity):
    assert sensor_of("cuda", **identity) is None
    assert nvml.users == []


def test_closing_one_sensor_twice_leaves_nvml_to_the_other(nvml):
    first, second = sensor_of("cuda", uuid="a"), sensor_of("cuda", uuid="b")
    first.close()
    first.close()
    assert (nvml.users, first.read(), second.read().power_w) == ([1], Reading(), 60)


def test_a_mig_slice_has_the_cards_heat_and_its_own_processes(nvml):
    nvml.card["GetMigMode"] = [1, 1]
    reading = sensor_of("cuda", uuid="c").read()
    assert (reading.temperature_c, reading.processes, reading.utilization_percent) == (71, 1, None)
    assert sensor_of("cuda", bus=BUS).read().processes is None


def test_older_drivers_answer_to_the_former_names(nvml):
    del nvml.card["GetTemperatureV", 0], nvml.card["GetCurrentClocksEventReasons"]
    nvml.card.update({("GetTemperature", 0): 64, "GetCurrentClocksThrottleReasons": 4})
    reading = sensor_of("cuda", uuid="a").read()
    assert (reading.temperature_c, reading.throttle) == (64, ("power",))


@pytest.mark.parametrize(
    ("bits", "causes"),
    [
        (0x1 | 0x2 | 0x10 | 0x100, ()),
        (0x4, ("power",)),
        (0x20, ("thermal",)),
        (0x8 | 0x40, ("thermal",)),
        (0x8, ("hardware",)),
        (0x8 | 0x80, ("hardware",)),
        (0x4 | 0x40 | 0x80, ("thermal", "power", "hardware")),
    ],
)
def test_nvml_reasons_become_causes(nvml, bits, causes):
    nvml.card["GetCurrentClocksEventReasons"] = bits
    assert sensor_of("cuda", uuid="a").read().throttle == causes


def test_a_mig_slice_is_not_charged_the_cards_power(nvml):
    nvml.card["GetMigMode"] = [1, 1]
    for reading in (sensor_of("cuda", uuid="c").read(), sensor_of("cuda", bus=BUS).read()):
        assert (reading.power_w, reading.energy_j) == (None, None)


@pytest.mark.parametrize(("model", "processes"), [(0, None), (1, 2)])
def test_the_programs_of_a_windows_desktop_are_not_counted(nvml, monkeypatch, model, processes):
    monkeypatch.setattr("platform.release", lambda: "6.6.87.2-microsoft-standard-WSL2")
    nvml.card["GetCurrentDriverModel"] = model
    assert sensor_of("cuda", uuid="a").read().processes == processes


@pytest.mark.parametrize("integrated", [True, False])
def test_a_gpu_that_is_joined_to_its_processor_has_no_pcie_link(nvml, integrated):
    nvml.card.update({"GetCurrPcieLinkWidth": 1, "GetC2cModeInfoV1": Bag(isC2cEnabled=not integrated)})
    now = sensor_of("cuda", uuid="a", shares_host_memory=integrated).read()
    assert (now.link_width, now.max_link_width, now.link_generation, now.power_w) == (None, None, None, 412.5)


def memory_errors(reading):
    return tuple(vars(reading).values())[-5:]


def test_memory_errors_and_the_repairs_that_follow_them_are_read(nvml):
    nvml.card.update({("GetTotalEccErrors", 0, 0): 7, ("GetTotalEccErrors", 1, 0): 0, "GetRemappedRows": (1, 0, 0, 0)})
    sensor = sensor_of("cuda", uuid="a")
    assert memory_errors(sensor.read()) == (0, 7, 1, False, False)
    nvml.card.update({("GetTotalEccErrors", 1, 0): 2, "GetRemappedRows": (1, 2, 1, 1)})
    assert memory_errors(sensor.read()) == (2, 7, 3, True, True)


def test_a_card_before_ampere_gives_its_retired_pages(nvml):
    nvml.card.update({("GetRetiredPages", 0): [64], ("GetRetiredPages", 1): [0, 8], "GetRetiredPagesPendingStatus": 1})
    assert memory_errors(sensor_of("cuda", uuid="a").read()) == (None, None, 3, True, None)
