import csv
import io
import json
import subprocess
import sys
from pathlib import Path

import pytest
from builders import blocks, device, result, run
from msgspec.structs import replace

from insights.catalogue import published
from insights.cli import main
from insights.core import store
from insights.result_file import SavedSettings
from insights.workloads import SCORE
from insights.workloads.vision.details import Dataset

SWIN = "timm:swin_base_patch4_window7_224"
TIMM_CSV = published.DATA / "timm-throughput.csv"
VENDOR_FP32 = replace(result().settings, arithmetic="TF32-CONV", graph=False)
PETS = {
    "dataset": Dataset(name="pets", images=9, classes=10, skipped=0),
    "settings": replace(result().settings, dataset="pets"),
}


@pytest.fixture(autouse=True)
def in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "80")


@pytest.fixture
def compare(capsys):
    def invoke(*arguments):
        assert main(["compare", *map(str, arguments), "--json"]) == 0
        return json.loads(capsys.readouterr().out)

    return invoke


@pytest.fixture
def refusal(capsys):
    def invoke(*arguments):
        assert main(["compare", *arguments]) == 2
        return capsys.readouterr().err

    return invoke


def saved(name, *results, **changes):
    store.write(Path(name), run(*results, **changes))
    return name


def on(name, speed, **changes):
    return result(speed, devices=(device(name),), **changes)


def sheet(text):
    Path("mine.csv").write_text(text, encoding="utf-8")
    return "mine.csv"


def speedups(document, **wanted):
    return [row["speedup"] for row in document["rows"] if wanted.items() <= row.items()]


@pytest.mark.parametrize("inputs", [(TIMM_CSV, "--baseline", "RTX 5090"), ("rtx 5090", "rtx 5090d")])
def test_the_5090d_trails_the_5090_by_the_published_amounts(compare, inputs):
    document = compare(*inputs)
    (resnet,) = speedups(document, device="RTX 5090D", model="timm:resnet50", mode="train", dtype="FP32")
    (swin,) = speedups(document, device="RTX 5090D", model=SWIN, mode="infer", dtype="FP32")
    assert (round(100 * (resnet - 1), 1), round(100 * (swin - 1), 1)) == (-1.4, -63.3)


def test_the_bundled_rows_that_differ_in_tf32_are_marked_and_stay_out_of_the_answer(capsys):
    assert main(["compare", "rtx 5090", "rtx 5090d"]) == 0
    words = " ".join(capsys.readouterr().out.split())
    assert words.index("-63.3%^") < words.index("differ in TF32 matmul") < words.index("cause of the gap on Swin")
    assert "Inference: RTX 5090 is 1.02 times as fast as RTX 5090D." in words and "Warning" not in words
    assert "nikolasent" in words and "rtx5090aitest" in words


def test_one_source_gets_no_tf32_warning(compare):
    assert compare("rtx 4090", "rtx 3090")["warnings"] == []


@pytest.mark.parametrize(
    ("typed", "name"),
    [
        ("rtx 5090", "RTX 5090"),
        ("5090", "RTX 5090"),
        ("RTX5090-D", "RTX 5090D"),
        ("NVIDIA GeForce RTX 4090", "RTX 4090"),
        ("a5000", "NVIDIA RTX A5000 24GB"),
        ("2x rtx a5000", "2 x NVIDIA RTX A5000 24GB"),
        ("910b", "Ascend910B2"),
        ("huawei ascend 910 b2", "Ascend910B2"),
        ("m 1", "Apple M1 GPU"),
        ("m1max", "Apple M1 Max GPU"),
        ("a770 16g", "Intel(R) Arc(TM) A770 Graphics 16GB"),
        ("h20", "NVIDIA H20 96GB"),
        ("4090 48 GB", "NVIDIA vGPU (RTX 4090) 48GB"),
        ("rtx2080ti", "NVIDIA GeForce RTX 2080 Ti 11GB"),
        ("2080 ti 22gb", "NVIDIA GeForce RTX 2080 Ti 22GB"),
        ("titan x", "NVIDIA TITAN X (Pascal) 12GB"),
    ],
)
def test_a_loosely_typed_name_finds_its_device(compare, typed, name):
    assert compare(typed)["baseline"] == name


@pytest.mark.parametrize(("typed", "other"), [("RTX A500", "A5000"), ("409", "4090"), ("AMD Radeon Pro", "W7900")])
def test_the_start_of_another_models_name_is_only_suggested(refusal, typed, other):
    assert other in refusal(typed, "rtx 3090").partition("Did you mean")[2]


def test_a_card_in_several_tables_is_one_device(compare):
    assert {"resnet50", "timm:vgg16"} <= {row["model"] for row in compare("rtx 4090")["rows"]}


def test_an_ambiguous_or_unknown_name_lists_the_candidates(refusal):
    assert "TITAN Xp" in (message := refusal("titan")) and "TITAN RTX" in message
    assert "RTX 4090" in refusal("voodoo 2")
    assert "Cannot read" in refusal("missing.json")
    assert "RTX 3090" in refusal("rtx 3090", "--baseline", "4090")


def test_our_shipped_results_can_be_named(compare, monkeypatch):
    monkeypatch.setattr("insights.catalogue.submissions.verified", lambda: [(run(), on("Shipped Z9", 1000))])
    assert speedups(compare("z9", saved("mine.json", on("Mine", 2000)))) == pytest.approx([1, 2])


@pytest.mark.parametrize(
    ("changes", "named"),
    [
        ({"tier": "peak"}, "tier (peak against base)"),
        ({"dtype": "BF16"}, "arithmetic (BF16 against FP16)"),
        ({"model": "cnn"}, "model (cnn against resnet50)"),
        ({"mode": "infer"}, "mode"),
        ({"phase": "sustained"}, "phase"),
        ({"workload": replace(SCORE.work, input=(3, 224, 224))}, "input (3x224x224 against 3x32x32)"),
        ({"workload": replace(SCORE.work, classes=100)}, "classes"),
        (PETS, "dataset"),
        ({"settings": SavedSettings(arithmetic="FP16", freeze=True)}, "freeze"),
        ({"settings": SavedSettings(arithmetic="FP16", cache="host")}, "cache"),
    ],
)
def test_a_different_workload_gives_no_ratio_and_says_why(compare, changes, named):
    document = compare(saved("a.json", on("A", 1000)), saved("b.json", on("B", 2000, **changes)))
    assert speedups(document, device="B") == [None]
    assert named in document["warnings"][0]


def test_a_classic_run_meets_only_published_rows_of_its_arithmetic(compare):
    mine = saved("a.json", on("A", 1202.3, tier="classic", dtype="FP32", settings=VENDOR_FP32))
    document = compare(mine, "rtx 4090", "v100s", "--only", "classic fp32")
    assert speedups(document) == [1, pytest.approx(2), None]


def test_softer_differences_keep_the_ratio_and_are_listed(compare):
    newer = replace(run().machine, driver="570.1", libraries={"torch": "2.12.0"})
    document = compare(saved("a.json", on("A", 1000)), saved("b.json", on("B", 1500, batch=512), machine=newer))
    assert speedups(document, device="B") == pytest.approx([1.5])
    assert all(word in document["notes"][0] for word in ("512 against 256", "2.12.0 against 2.11.0", "570.1"))


@pytest.mark.parametrize(
    ("changes", "warned"),
    [
        ({"tier": "classic", "settings": SavedSettings(arithmetic="FP16")}, True),
        (PETS, True),
        (PETS | {"settings": replace(PETS["settings"], cache="device")}, False),
        ({"devices": (device(backend="cpu", threads=8),), "settings": SavedSettings(arithmetic="FP16")}, False),
        ({}, False),
    ],
)
def test_a_ratio_that_depends_on_the_hosts_says_so_and_names_them(compare, changes, warned):
    newer = replace(run().machine, cpu="Newer CPU")
    document = compare(
        saved("a.json", result(1000, **changes)), saved("b.json", result(1440, **changes), machine=newer)
    )
    assert speedups(document) == pytest.approx([1, 1.44])
    assert ("compares the CPUs" in str(document["warnings"])) == ("Newer CPU" in str(document["notes"])) == warned


@pytest.mark.parametrize(
    ("tier", "speed", "within"), [("base", 1009, False), ("peak", 1014, True), ("peak", 1018, False)]
)
def test_a_gap_that_separate_runs_of_the_tier_show_is_no_difference(compare, tier, speed, within):
    files = [saved(f"{s}.json", on(f"GPU {s}", s, tier=tier, blocks=blocks(s, wobble=0.0001))) for s in (1000, speed)]
    assert [row["within_noise"] for row in compare(*files)["rows"]] == [None, within]


@pytest.mark.parametrize(
    ("wobble", "close", "words", "absent"),
    [(0.01, "~+1.0%", "no difference", "nconclusive"), (0.1, "+1% inconclusive", "too noisy", "no difference")],
)
def test_narrow_noise_is_no_difference_and_wide_noise_is_inconclusive(compare, capsys, wobble, close, words, absent):
    files = [saved(f"{s}.json", on(f"GPU {s}", s, blocks=blocks(s, wobble=wobble))) for s in (1000, 1010, 1200)]
    assert [row["within_noise"] for row in compare(*files)["rows"]] == [None, True, False]
    main(["compare", *files])
    out = " ".join(capsys.readouterr().out.split())
    assert close in out and words in out and absent not in out and "~+20" not in out


def test_two_runs_of_one_device_are_a_before_and_an_after(compare):
    document = compare(saved("old.json", result(1000)), saved("new.json", result(1250)), "--baseline", "new.json")
    assert speedups(document, device="Test GPU 24GB (old)") == pytest.approx([0.8])


def test_a_folder_joins_each_devices_files_and_passes_over_a_broken_one(compare):
    for name, half, full in (("A", 1000, 500), ("B", 4000, 500)):
        saved(f"runs/{name}16.json", on(name, half))
        saved(f"runs/{name}32.json", on(name, full, dtype="FP32"))
    Path("runs/cut.json").write_text("{")
    mean = compare("runs")["means"][1]
    assert (mean["device"], mean["speedup"], mean["workloads"]) == ("B", pytest.approx(2), 2)


def test_sweeps_meet_at_equal_batches(compare):
    first = saved("a.json", on("A", 100, batch=32), on("A", 200, batch=64))
    second = saved("b.json", on("B", 600, batch=64), on("B", 900, batch=128))
    assert speedups(compare(first, second), device="B") == [pytest.approx(3), None]


def test_a_failed_case_is_named_beside_the_mean(compare):
    failed = replace(on("B", 1, dtype="FP32"), status="failed", cause="memory", rate=None, score=None)
    document = compare(saved("a.json", on("A", 1000)), saved("b.json", on("B", 2000), failed))
    assert "B failed resnet50 train FP32 base (memory)" in document["warnings"][0]


@pytest.mark.parametrize(
    "text",
    [
        "device,images_per_s\nA,100\nB,250\n",
        "device,ms_per_image\nA,10\nB,4\n",
        "device,seconds\nA,5:10\nB,2:04\n",
        "device,score\nA,1000\nB,2500\n",
        "device,model,dtype,images_per_s\nA,VGG,fp32,100\nB,vgg,,250\n",
        "device,images_per_s\nA,100\nB,240\nb,250\nB,900\n",
        "\ufeffMy GPUs;;\n\nDevice;Images per s;Price\nA;1.000,0;1.599,00 €\n;;\nB;2.500,0;999,50 €\n",
    ],
)
def test_a_users_csv_gives_the_same_ratio_however_it_is_written(compare, text):
    assert speedups(compare(sheet(text))) == pytest.approx([1, 2.5])


def test_a_csv_row_that_fits_two_workloads_is_not_guessed_at(compare):
    document = compare(sheet("device,dtype,images_per_s\nA,FP32,100\nA,FP16,200\nB,,300\n"))
    assert speedups(document, device="B") == [None]
    assert "fits more than one" in document["warnings"][0]


def test_a_csv_meets_a_result_only_when_it_states_model_and_precision(compare):
    mine = saved("a.json", on("A", 1000))
    assert "not stated" in compare(mine, sheet("device,images_per_s\nB,2000\n"))["warnings"][0]
    stated = compare(mine, sheet("device,dtype,score\nB,fp16,20000\n"))
    assert speedups(stated) == pytest.approx([1, 2]) and "assumes" in stated["warnings"][0]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("device,seconds\nA,1\nB,0\n", "row 3: seconds is 0"),
        ("device,seconds\nA,1\nB,\n", "row 3: 'B' has no speed"),
        ("device,seconds\n,1\n", "row 2: the device is empty"),
        ("device,seconds,year\nA,1,22\n", "row 2: 22 is not a year"),
        ("device,model,seconds,price\nA,x,1,10\nA,y,1,20\n", "row 3: 'A' has the price 20 here and 10 above"),
        ("device,model\nA,x\n", "images_per_s"),
        ("device,seconds\n", "no rows"),
    ],
)
def test_a_faulty_csv_names_the_row_and_the_cause(refusal, text, cause):
    assert cause in refusal(sheet(text))


def test_the_csv_that_compare_writes_reads_back_to_the_same_ratios(compare, capsys):
    assert main(["compare", "titan rtx", "evga", "-o", "out.csv"]) == 0
    assert speedups(compare("out.csv")) == pytest.approx(speedups(compare("titan rtx", "evga")))


def test_names_stay_text_in_every_format(capsys):
    name = "=1+1 <b>[red]x|y*"
    source = sheet(f"device,seconds\nA,2\n{name},1\n")
    shown = {}
    for form in ("table", "markdown", "csv", "html"):
        assert main(["compare", source, "--format", form]) == 0
        shown[form] = capsys.readouterr().out
    assert name in shown["table"]
    assert r"=1+1 &lt;b&gt;\[red\]x\|y\*" in shown["markdown"]
    assert list(csv.DictReader(io.StringIO(shown["csv"])))[1]["device"] == f"'{name}"
    assert "&lt;b&gt;[red]" in shown["html"] and "<b>[red]" not in shown["html"]


def test_many_devices_fit_80_columns_without_losing_a_digit(capsys):
    main(["compare", sheet("device,images_per_s\n" + "".join(f"Card {i},{100000 + i}\n" for i in range(12)))])
    out = capsys.readouterr().out
    assert max(map(len, out.splitlines())) <= 80
    assert all(f"100,{i:03}" in out for i in range(12))


def test_the_output_never_replaces_an_input(refusal):
    assert "overwrite" in refusal(sheet("device,seconds\nA,1\n"), "-o", "mine.csv")


@pytest.mark.slow
def test_reading_results_imports_neither_torch_nor_numpy():
    script = (
        "import sys; from insights.cli import main; main(['compare', '4090', '3090', '--format', 'html']);"
        "main(['leaderboard']); assert not {'torch', 'numpy'} & set(sys.modules)"
    )
    done = subprocess.run([sys.executable, "-c", script], cwd=Path(__file__).parents[3], capture_output=True)
    assert done.returncode == 0, done.stderr
