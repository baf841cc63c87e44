"""From flags to cases, on made-up devices."""

from dataclasses import replace

import builders
import pytest

from backends.device import Device
from insights.commands.run.options import RunOptions
from insights.commands.run.plan import RunPlanner
from insights.commands.thermal.options import ThermalOptions
from insights.commands.thermal.plan import ThermalPlanner
from insights.core.case import PRECISIONS
from insights.core.errors import UsageError
from insights.core.options import parse
from insights.engine.observer import Observer

LIBRARIES = {
    "torchvision": ["vgg16", "resnet18", "resnet34", "resnet50", "resnet101", "resnet152"],
    "timm": ["vgg16", "resnet50", "tf_efficientnetv2_b0", "swin_base_patch4_window7_224", "efficientvit_m4"],
}
GPU = Device("cuda", 0, "Card", "NVIDIA", 2**34, PRECISIONS)
GPUS = [GPU, replace(GPU, index=1)]
OLD_GPU = replace(GPU, precisions=("FP32", "FP16", "FP16-PURE"), no_scaler="it has no FP64")
CPU = Device("cpu", 0, "Chip", "AMD", 2**34, ("FP32",), emulated=("FP16", "BF16"), is_host=True)


@pytest.fixture(autouse=True)
def libraries(monkeypatch):
    monkeypatch.setattr("insights.engine.discover.list_models", lambda pool, timeout, spec: LIBRARIES[spec.name])


def cases(words, devices=GPUS):
    kind, planner = (ThermalOptions, ThermalPlanner) if words.startswith("thermal") else (RunOptions, RunPlanner)
    options = parse(kind, words.removeprefix("thermal").split(), "run", "")
    options.require_consistent()
    planner = planner(options)
    planner.prepare(None, None, Observer())
    return [case for case in planner.plan(builders.run(), devices).plan if case.mode != "test"]


def brief(case):
    return case.model, case.tier, case.dtype, case.batch, case.size_mb, case.epochs, case.autotune


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("", ("resnet50", "base", "FP16", 256, None, None, False)),
        ("-mt ResNet-50 -dt fp16", ("resnet50", "base", "FP16", 256, None, None, False)),
        ("-m -s 512 -e 2 -mt resnet50 -bs 256 -dt FP32 -gpu 0", ("resnet50", "classic", "FP32", 256, 512, 2, False)),
        ("-m -s 512 -e 10 -mt resnet50 -bs 256 -dt FP16 -cudnn", ("resnet50", "classic", "FP16", 256, 512, 10, True)),
        ("-m -mt cnn", ("cnn", "classic", "FP16", 2048, 1024, 5, False)),
        ("-e 1 --data_type bf16_pure", ("resnet50", "classic", "BF16-PURE", 256, 1024, 1, False)),
        ("-abs --input imagenet", ("torchvision:resnet50", "base", "FP16", None, None, None, False)),
        ("-a -mt efficientvit_m4", ("timm:efficientvit_m4", "base", "FP16", None, None, None, False)),
        ("-mt VGG16 -bs auto --tier peak", ("torchvision:vgg16", "peak", "FP16", None, None, None, False)),
    ],
)
def test_commands_work_as_typed(words, expected):
    assert list(map(brief, cases(words))) == [expected]


def test_only_a_batch_that_we_chose_may_shrink():
    assert (cases("")[0].shrink, cases("-bs 256")[0].shrink, cases("--suite timm")[0].shrink) == (True, False, False)


def test_a_cpu_that_nobody_asked_for_runs_fp32_and_says_so():
    assert brief(cases("", [CPU])[0])[2:4] == ("FP32", 16)
    (case,) = cases("-dt FP16,FP32", [CPU])
    assert case.dtype == "FP32" and "no fast FP16" in case.notes[0].message


def test_a_cpu_that_was_asked_for_emulates_and_says_so():
    (case,) = cases("-d cpu -dt BF16", [CPU])
    assert case.dtype == "BF16" and "emulated" in case.notes[0].message


def test_lists_make_a_matrix_in_the_order_typed():
    matrix = cases("-mt cnn,resnet18 -bs 256,65536,128 -dt FP32,FP16 --mode train,infer")
    assert len(set(matrix)) == 24 and [case.batch for case in matrix[:3]] == [256, 65536, 128]


def test_the_suites_are_the_published_ones():
    timm, resnet = cases("--suite timm"), cases("--suite resnet")
    assert len(timm) == 40 and {case.input for case in timm} == {"imagenet"}
    assert {(c.model, c.mode) for c in timm if c.batch == 128} == {("timm:swin_base_patch4_window7_224", "train")}
    assert [case.batch for case in resnet] == [128, 128, 64, 64, 32] + [256] * 10
    assert all(case.autotune and case.momentum == (0.9 if case.mode == "train" else None) for case in timm + resnet)
    assert [case.dtype for case in cases("--suite score", [OLD_GPU])] == list(OLD_GPU.precisions)


def test_flags_narrow_or_override_a_suite():
    assert [(c.model, c.batch) for c in cases("--suite timm -mt resnet50 -dt FP16 --mode infer")] == [
        ("timm:resnet50", 256)
    ]
    assert [(c.input, c.batch) for c in cases("--suite resnet -mt resnet18 --input cifar10 -bs 4")] == [("cifar10", 4)]
    assert [c.model for c in cases("--suite resnet -mt cnn --input cifar100")] == ["cnn"]


def test_several_devices_train_together_on_a_global_batch():
    (case,) = cases("-gpu all")
    assert (case.devices, case.ranks, case.batch) == ((0, 1), 2, 512)
    assert cases("-gpu 1 --nnodes 3 --master-addr first")[0].ranks == 3


def test_all_of_one_device_is_an_ordinary_run():
    assert cases("-gpu all", [GPU]) == cases("", [GPU])


def test_under_the_users_torchrun_each_rank_takes_its_own_device(monkeypatch):
    placed = {"RANK": "3", "WORLD_SIZE": "4", "LOCAL_RANK": "1", "LOCAL_WORLD_SIZE": "2"}
    for name, value in (placed | {"MASTER_ADDR": "first", "MASTER_PORT": "1"}).items():
        monkeypatch.setenv(name, value)
    assert [(case.devices, case.ranks) for case in cases("") + cases("-gpu 1,0")] == [((1,), 4), ((0,), 4)]


def test_thermal_measures_all_cold_before_it_heats_any():
    planned = [
        (case.phase, *case.devices, *case.labels, case.seconds) for case in cases("thermal -gpu 1,0 --labels a,b")
    ]
    assert planned[:3] == [("cold", 1, "a", 5), ("cold", 0, "b", 5), ("sustained", 1, "a", 300)] and len(planned) == 6
    assert [case.phase for case in cases("thermal")] == ["cold", "sustained"]
    assert [case.phase for case in cases("thermal -dt FP16,FP32")] == ["cold"] * 2 + ["sustained"] * 2


def test_thermal_phases_never_end_up_at_different_batches():
    assert not any(case.shrink for case in cases("thermal -gpu all"))


@pytest.mark.parametrize(
    ("words", "devices", "message"),
    [
        ("-gpu 7", GPUS, r"no device 7.*0 \(Card\), 1 \(Card\)"),
        ("-mt cnn --input imagenet", GPUS, "--input cifar10"),
        ("--mode infer --optimizer adamw", GPUS, "add --mode train"),
        ("-gpu 3", [CPU], "only the CPU"),
        ("-gpu 0,1 -bs 255", GPUS, "must divide among 2 devices. Try 254"),
        ("-dt BF16", [OLD_GPU], "cannot run BF16.*FP32, FP16, FP16-PURE"),
        ("-dt TF32", [CPU], "cannot run TF32"),
        ("--scaler on", [OLD_GPU], "no FP64"),
        ("-s 100000", GPUS, "more than the device's 16.0 GiB"),
        ("thermal -gpu 0,1 --labels top", GPUS, "1 name for 2 devices"),
        ("", [replace(GPU, unusable="no kernels")], "no kernels"),
    ],
)
def test_what_the_devices_cannot_do_is_an_error_that_says_what_they_can(words, devices, message):
    with pytest.raises(UsageError, match=message):
        cases(words, devices)


def test_the_classic_score_takes_a_cpu_minutes_and_not_hours():
    def sizes(words, device):
        return [case.size_mb for case in cases(words, [device])]

    assert sizes("--tier classic", CPU) == [2] and sizes("--tier classic -s 1024", CPU) == [1024]
    assert sizes("--tier classic", GPU) == sizes("--tier classic -mt cnn", CPU) == [1024]


@pytest.mark.parametrize(
    ("words", "most"),
    [
        ("", 180),
        ("-mt gpt2", 180),
        ("--seconds 20", None),
        ("-mt resnet18", None),
        ("--freeze", None),
        ("thermal", None),
    ],
)
def test_only_ranked_work_without_seconds_may_be_timed_for_longer(words, most):
    assert {case.most_seconds for case in cases(words, [CPU])} == {most}
