"""Whole runs on a device that is neither CUDA nor the CPU."""

import pytest
import torch
from driving import ROOT

pytestmark = pytest.mark.skipif(
    not hasattr(torch.utils.backend_registration, "_setup_privateuseone_for_python_backend"),
    reason="this torch cannot simulate a device in Python",
)
PLUGIN = {"PYTHONPATH": str(ROOT / "tests" / "simulated"), "CUDA_VISIBLE_DEVICES": ""}
RUN = ("-H", "-mt", "cnn", "-bs", "8", "-dt", "fp32", "--json")


def test_a_device_that_finishes_late_is_timed_to_its_end(command):
    done = command(*RUN, "--seconds", "1", "--mode", "train,infer", SIMULATED_LAG="0.02", **PLUGIN)
    assert done.status == 0, done.err
    assert done.json["machine"]["libraries"]["torch-npu"] == "0.0-simulated"
    for result in done.results:
        assert result["devices"][0]["name"] == "Simulated910B" and result["check"]["reference"]["logits"] < 1e-5
        assert result["images_per_s"] <= 8 / 0.04  # two convolutions a step


def test_corrupted_gradients_get_no_score(command):
    done = command(*RUN, "-s", "0.2", "-e", "1", SIMULATED_FAULT="gradients", **PLUGIN)
    (result,) = done.results
    assert (done.status, result["status"], result["score"], result["images_per_s"]) == (1, "failed", None, None)
    assert "gradients are off" in result["error"]


@pytest.mark.parametrize(("fault", "words"), [("import", "libhccl.so"), ("crash", "status 70")])
def test_a_broken_plug_in_does_not_take_the_others_down(command, fault, words):
    done = command("devices", "--json", SIMULATED_FAULT=fault, **PLUGIN)
    assert done.status == 0 and "cpu" in [device["backend"] for device in done.json["devices"]]
    assert words in next(each["reason"] for each in done.json["missing"] if each["backend"] == "npu")
