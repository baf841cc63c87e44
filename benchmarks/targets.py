"""Measures Insights against its own targets on an NVIDIA GPU, in one sitting. The docs' figures come from here.

python benchmarks/targets.py score base peak peak_more models batches heat data [--only NAME...] [-o FOLDER]
"""

import argparse
import json
import math
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
HEADLINE = "-mt resnet50 -bs 256 -dt FP16"
RECIPE = "--tuned --compile reduce-overhead"
BARE_SECONDS = 3.0  # for which each bare loop measures
TIMM = "vgg16 resnet50 tf_efficientnetv2_b0 swin_base_patch4_window7_224 efficientvit_m4"
DECODE = "--graph --compile max-autotune-no-cudagraphs"
PROMPTS = "--graph --compile default"
WEIGHTS = {"bf16": "", "fp8": "--weights fp8", "int4": "--weights int4"}
SERVING = "--mode serve --concurrency 64 --new-tokens 1024"

# By name: Insights' flags, and a bare loop with its flags.
PLAIN = {
    "gpt2": ("-mt gpt2", "language train --graph"),
    "1b-prefill": ("-mt llama-1b --mode prefill", "language prefill --graph"),
    "1b-decode": ("-mt llama-1b --mode decode", "language decode --graph"),
    **{
        f"8b-{mode}-{name}-{batch}": (
            f"-mt llama-8b --mode {mode} -bs {batch} {weights}",
            f"language {mode} --shape 8b --batch {batch} {weights} --graph",
        )
        for mode, batch in (("decode", 1), ("decode", 64), ("prefill", 1))
        for name, weights in WEIGHTS.items()
    },
    "lora": ("-mt llama-8b --mode lora", "lora --graph"),
    "sdxl": ("-mt sdxl", "diffusion --diffusers --graph"),
}
AIMS = {
    "score": (HEADLINE, f"loop --dtype fp16 {RECIPE}"),
    "resnet50": ("-mt torchvision:resnet50 -bs 256 -dt FP16", f"loop --model resnet50 --dtype fp16 {RECIPE}"),
    "gpt2": ("-mt gpt2", "language train --compile default"),
    "1b-decode": ("-mt llama-1b --mode decode", f"language decode {DECODE}"),
    **{
        f"8b-decode-{name}": (f"-mt llama-8b --mode decode {weights}", f"language decode --shape 8b {weights} {DECODE}")
        for name, weights in WEIGHTS.items()
    },
    **{
        f"8b-prefill-{name}": (
            f"-mt llama-8b --mode prefill --seq-len 1024 {WEIGHTS[name]}",
            f"language prefill --shape 8b --prompt 1024 {WEIGHTS[name]} {PROMPTS}",
        )
        for name in ("bf16", "fp8")
    },
    "serve": (f"-mt llama-8b {SERVING}", "language serve --shape 8b --new-tokens 1024 --graph --compile default"),
    "lora": ("-mt llama-8b --mode lora", "lora --graph --compile"),
    "sdxl": ("-mt sdxl", "diffusion --diffusers --graph --compile"),
}
MORE = {
    **{
        f"score-{ours.lower()}-{batch}": (f"-dt {ours} -bs {batch}", f"loop --dtype {theirs} --batch {batch} {RECIPE}")
        for ours, theirs, batch in (("BF16", "bf16", 256), ("TF32", "fp32", 256), ("FP16", "fp16", 1024))
    },
    "timm": ("-mt timm:resnet18 -bs 256", "loop --model timm:resnet18 --dtype fp16 --tuned --compile default"),
    **{
        name: (f"-mt {name} -bs 256", f"loop --model {name} --dtype fp16 {RECIPE}")
        for name in ("resnet101", "resnet152")
    },
    "1b-prefill": ("-mt llama-1b --mode prefill", f"language prefill {PROMPTS}"),
    "1b-decode-8": ("-mt llama-1b --mode decode -bs 8", f"language decode --batch 8 {DECODE}"),
    "8b-prefill-int4": (
        "-mt llama-8b --mode prefill --seq-len 1024 --weights int4",
        f"language prefill --shape 8b --prompt 1024 --weights int4 {PROMPTS}",
    ),
    **{
        f"8b-{mode}-{name}-{batch}": (
            f"-mt llama-8b --mode {mode} -bs {batch} {weights}",
            f"language {mode} --shape 8b --batch {batch} {weights} {recipe}",
        )
        for mode, recipe in (("decode", DECODE), ("prefill", PROMPTS))
        for batch in (8, 64)
        for name, weights in WEIGHTS.items()
    },
}
Record = dict[str, Any]


class Bench:
    def __init__(self, folder: Path, only: list[str]) -> None:
        self.folder, self._only = folder, only
        self.seconds = 0.0  # of the latest command

    def chosen(self, cases: dict[str, tuple[str, str]]) -> dict[str, tuple[str, str]]:
        return {name: case for name, case in cases.items() if not self._only or name in self._only}

    def python(self, *words: object, **environment: str) -> str:
        began = time.perf_counter()
        command = [sys.executable, *map(str, words)]
        done = subprocess.run(command, capture_output=True, text=True, env=os.environ | environment, cwd=HERE.parent)
        self.seconds = time.perf_counter() - began
        if done.returncode:
            print(f"  status {done.returncode} from {command[1:]}: {done.stderr[-300:]}")
        return done.stdout

    def run(self, name: str, flags: str, **environment: str) -> list[Record]:
        words = ("main.py", *flags.split(), "-o", self.folder / f"{name}.json", "--json")
        results: list[Record] = json.loads(self.python(*words, **environment))["results"]
        for result in results:
            if result["error"]:
                print(f"  {result['model']} {result['dtype']} batch {result['batch']}: {result['error']}")
        return results

    def speed(self, name: str, flags: str, **environment: str) -> float:
        return float(self.run(name, flags, **environment)[0]["rate"] or "nan")

    def bare(self, loop: str, **environment: str) -> list[float]:
        lines = self.python("-m", *f"benchmarks.bare_{loop}".split(), **environment).splitlines()
        return [value for line in lines for key, value in json.loads(line).items() if key.endswith("_per_s")]

    def importing(self) -> float:
        self.python("-c", "import torch, torchvision")
        return self.seconds

    def five(self, name: str, flags: str, first: int = 0) -> list[float]:
        return [self.speed(f"{name}-{number}", flags) for number in range(first, 5)]


def ratio(what: str, ours: float, theirs: float) -> None:
    print(f"{what}: {ours:,.1f} against {theirs:,.1f}, ratio {ours / theirs:.4f}")


def spread(what: str, speeds: list[float]) -> None:
    print(f"{what}: {', '.join(f'{s:,.1f}' for s in speeds)}; range {100 * (max(speeds) / min(speeds) - 1):.2f}%")


def score(bench: Bench) -> None:
    importing = bench.importing()
    speeds = bench.five("base", HEADLINE)
    print(f"the headline command: {bench.seconds - importing:.1f} s beyond {importing:.1f} s of importing")
    spread("five runs of base", speeds)
    ratio("base and a replayed loop", statistics.median(speeds), bench.bare("loop --dtype fp16 --fused --graph")[0])
    ratio("with sensors and without", statistics.median(speeds), bench.speed("quiet", f"{HEADLINE} --no-sensors"))
    for result in bench.run("precisions", "--suite score -dt FP32,TF32,BF16"):
        print(f"{result['dtype']}: {result['rate']}, check {result['check']}")
    for dtype in ("FP32", "FP16"):
        print(f"classic {dtype}: {bench.speed(f'classic-{dtype}', f'-m -s 512 -e 2 -bs 256 -dt {dtype}'):,.1f}")


def peak(bench: Bench) -> None:
    """The two sides measure for different lengths of time, so their start-up leaves that out. Ours has its check."""
    importing = bench.importing()
    for name, (flags, recipe) in bench.chosen(AIMS).items():
        with tempfile.TemporaryDirectory() as empty:
            (first,) = bench.run(f"peak-{name}-0", f"{flags} --tier peak", TRITON_CACHE_DIR=f"{empty}/ours")
            ours, timed = first["rate"] or math.nan, sum(block["seconds"] for block in first["blocks"])
            cold = bench.seconds - importing - timed
            caches = {"TRITON_CACHE_DIR": f"{empty}/triton", "TORCHINDUCTOR_CACHE_DIR": f"{empty}/inductor"}
            ratio(f"{name}: peak and the stock recipe", ours, bench.bare(recipe, **caches)[0])
            theirs = bench.seconds - importing - BARE_SECONDS
            ratio("their seconds from an empty cache, beyond importing and measuring", cold, theirs)
        spread("five runs of peak", [ours, *bench.five(f"peak-{name}", f"{flags} --tier peak", first=1)])


def peak_more(bench: Bench) -> None:
    for name, (flags, recipe) in bench.chosen(MORE).items():
        ratio(name, bench.speed(f"peak-{name}", f"{flags} --tier peak"), bench.bare(recipe)[0])


def base(bench: Bench) -> None:
    for name, (flags, loop) in bench.chosen(PLAIN).items():
        speeds = bench.five(f"base-{name}", flags)
        spread(f"five runs of {name}", speeds)
        ratio("base and a replayed loop", statistics.median(speeds), bench.bare(loop)[0])


def models(bench: Bench) -> None:
    ours = bench.run("timm", "--suite timm -dt FP16 --seconds 2")
    names = ",".join(f"timm:{name}" for name in TIMM.split())
    theirs = bench.bare(f"loop --model {names} --mode train,infer --dtype fp16 --momentum 0.9 --cudnn --seconds 1.5")
    for result, speed in zip(ours, theirs, strict=True):
        ratio(f"{result['model']} {result['mode']}", result["rate"] or 0, speed)


def batches(bench: Bench) -> None:
    (auto,) = bench.run("auto", "-bs auto")
    print(f"-bs auto chose {auto['batch']}; the whole command took {bench.seconds:.0f} s")
    sweep = bench.run("sweep", "-bs 4096,2048,1024,512,256,65536,128 --seconds 2")
    print("sweep:", {result["batch"]: round(result["rate"] or 0) or "failed" for result in sweep})
    ratio("auto and the best power of two", auto["rate"], max(r["rate"] or 0 for r in sweep))
    ratio("batch 128 last and alone", sweep[-1]["rate"], bench.speed("alone", "-bs 128"))
    small = bench.run("small", "-mt cnn -bs 8,16,32,64 --seconds 0.3")
    gap = (small[-1]["started"] - small[0]["started"] - sum(r["ended"] - r["started"] for r in small[:-1])) / 3
    print(f"a further small case: {gap:.1f} s beyond measuring, its warm-up included")


def heat(bench: Bench) -> None:
    cold, sustained = (result for result in bench.run("thermal", "thermal --seconds 60") if result["phase"])
    ratio("sustained and cold", sustained["rate"], cold["rate"])
    sensors = sustained["telemetry"][0]
    ratio("joules from power readings and from the counter", sensors["energy_joules"], sensors["counter_joules"])
    print("the last sample:", sensors["samples"][-1])


def data(bench: Bench) -> None:
    with tempfile.TemporaryDirectory() as photos:
        bench.python(HERE / "make_photos.py", photos)
        flags = f"-mt resnet34 -bs 128 --data {photos} --seconds 6"
        (slow,) = bench.run("two-workers", f"{flags} --workers 2")
        found = slow["diagnosis"]
        print(f"limit: {found['limit']}", *found["advice"], sep="\n  ")
        stock = bench.bare(f"loop --model resnet34 --dtype fp16 --batch 128 --momentum 0.9 --data {photos} --seconds 5")
        ratio("our pipeline and a stock one, 2 workers", slow["rate"], stock[0])
        advised = bench.speed("advised", f"{flags} --workers {found['best']['workers']} --no-diagnosis")
        ratio("following the advice and its prediction", advised, found["best"]["rate"])
        cached = bench.speed("cached", f"{flags} --cache device --no-diagnosis")
        ratio("--cache device and synthetic", cached, bench.speed("synthetic", "-mt resnet34 -bs 128"))


def main() -> None:
    parts = {part.__name__: part for part in (score, base, peak, peak_more, models, batches, heat, data)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="+", choices=parts)
    cases = PLAIN | AIMS | MORE
    parser.add_argument("--only", nargs="+", default=[], choices=cases, metavar="NAME", help="%(choices)s")
    parser.add_argument("-o", "--output", type=Path, default=Path("results/targets"), help="for the result files")
    options = parser.parse_args()
    sys.stdout.reconfigure(line_buffering=True)
    for name in options.parts:
        began = time.perf_counter()
        print(f"== {name}")
        parts[name](Bench(options.output.resolve(), options.only))
        print(f"({time.perf_counter() - began:.0f} s)")


if __name__ == "__main__":
    main()
