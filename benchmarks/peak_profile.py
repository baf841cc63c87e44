"""Profile a step on our kernels by kind of kernel, against each kind's memory and arithmetic floors.

    python -m benchmarks.peak_profile resnet50 torchvision:resnet50 gpt2 llama-1b

The floors divide the bytes and operations that a kernel cannot avoid by this GPU's measured copy and product rates.
"""

import argparse
import functools
from collections import defaultdict
from collections.abc import Callable

import torch
import torchvision

from benchmarks import floors, stepping
from benchmarks.timing import seconds
from insights.workloads.language.specs import GPT2, LLAMA_1B
from insights.workloads.vision.classifiers import resnet50

Kinds = dict[str, tuple[str, ...]]


def expected(model: str) -> tuple[Kinds, list[floors.Part]]:
    if model == "llama-1b":
        return floors.LLAMA, list(floors.llama(LLAMA_1B.shape, LLAMA_1B.length))
    if model == "gpt2":
        return floors.GPT2, list(floors.gpt2(GPT2.shape, stepping.BATCHES[model]))
    with torch.device("meta"):
        module, side = (resnet50(10), 32) if model == "resnet50" else (torchvision.models.resnet50(), 224)
    return floors.RESNET, list(floors.resnet(module, stepping.BATCHES[model], side))


def ceilings() -> tuple[float, float]:
    """Bytes and operations a second."""
    source, target = torch.randn(2, 1 << 27, device="cuda")
    left, right = torch.randn(2, 8192, 8192, device="cuda", dtype=torch.float16)
    bandwidth = 2 * source.nbytes / seconds(lambda: target.copy_(source), 20)
    return bandwidth, 2 * len(left) ** 3 / seconds(lambda: left @ right.t(), 10)


def durations(replay: Callable[[], object], kinds: Kinds) -> dict[str, list[float]]:
    """One replay's kernels, in seconds, by kind."""
    seconds(replay, 1)
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA], acc_events=True) as profile:
        replay()
        torch.cuda.synchronize()
    found = defaultdict(list)
    for event in profile.events():
        if event.device_type == torch.autograd.DeviceType.CUDA:
            kind = next(kind for kind, parts in kinds.items() if any(part in event.name for part in parts))
            found[kind].append(event.time_range.elapsed_us() / 1e6)
    return found


def table(found: dict[str, list[float]], parts: list[floors.Part], rates: tuple[float, float]) -> str:
    lines = ["| Kernels | Launches | ms | Memory floor | Arithmetic floor | ms / floor |", "|---|--:|--:|--:|--:|--:|"]
    for name in (*sorted(found, key=lambda kind: -sum(found[kind])), "all"):
        times = [value for kind, values in found.items() if name in (kind, "all") for value in values]
        least = [(size / rates[0], count / rates[1]) for kind, size, count in parts if name in (kind, "all")]
        memory, arithmetic = (1e3 * sum(column) for column in zip(*least, strict=True))
        cells = f"{1e3 * sum(times):.2f} | {memory:.2f} | {arithmetic:.2f} | {sum(times) / sum(map(max, least)):.2f}"
        lines.append(f"| {name} | {len(times)} | {cells} |")
    return "\n".join(lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("models", nargs="+", choices=[*stepping.BATCHES, "llama-1b"])
    models = parser.parse_args().models
    if not torch.cuda.is_available():
        parser.exit(1, "This profile needs a GPU, and torch.cuda finds none.\n")
    torch.backends.cudnn.benchmark = True
    rates = ceilings()
    print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}")
    print(f"Ceilings: {rates[0] / 1e12:.2f} TB/s, {rates[1] / 1e12:.0f} TFLOP/s")
    for model in models:
        trains = model in stepping.BATCHES
        replayed = functools.partial(stepping.replayed_training, model) if trains else stepping.replayed_decoding
        print(f"\n{model}: {1e3 * seconds(replayed(overlap=True), 50 if trains else 512):.3f} ms a step\n")
        kinds, parts = expected(model)
        # Kernels that overlap would each be charged for the other's time.
        print(table(durations(replayed(overlap=False), kinds), parts, rates), flush=True)


if __name__ == "__main__":
    main()
