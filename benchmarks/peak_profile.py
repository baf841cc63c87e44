"""Profile the fused training step by kind of kernel, against each kind's memory and arithmetic floors.

    python benchmarks/peak_profile.py --dtype fp16 --batch 256

The floors divide the bytes and operations that a kernel cannot avoid by this GPU's measured copy and product rates.
"""

import argparse
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import torch
import torchvision
from torch import nn

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from insights.worker.kernels.resnet import fuse

DTYPES = {"fp16": torch.float16, "bf16": torch.bfloat16, "tf32": torch.float32}
SIDE = 32
# Each kind with the parts of kernel names that belong to it. The first match counts.
KINDS = {
    "conv3 backward": ("_expand_backward",),
    "conv1 backward": ("_squeeze_backward",),
    "conv3 forward": ("_expand",),
    "conv1 forward": ("_squeeze",),
    "3x3 convolutions": ("fprop", "dgrad", "wgrad", "cudnn", "nhwc"),
    "1x1 weight gradients, Gram": ("_outer", "_nt_", "splitKreduce"),
    "BatchNorm forward": ("_moments", "_normalise", "_subsample"),
    "BatchNorm backward": ("_gradient_sums", "_input_gradient"),
    "folding": ("_project", "_fold", "_unfold", "_feedback"),
    "optimiser, casts, head": ("",),
}


def score_model() -> nn.Module:
    model = torchvision.models.resnet50(num_classes=10)
    model.conv1, model.maxpool = nn.Conv2d(3, 64, 3, padding=1, bias=False), nn.Identity()
    return model


def work(model: Any, batch: int, item: int) -> Iterator[tuple[str, float, float]]:
    """(kind, bytes, operations) for each part of the step. Every tensor counts once, as if no cache held it."""
    pixels, stem = batch * SIDE * SIDE, model.conv1.out_channels
    yield "3x3 convolutions", 2 * item * pixels * (3 + stem), 4 * pixels * model.conv1.weight.numel()
    yield "BatchNorm forward", 3 * item * pixels * stem, 0
    yield "BatchNorm backward", 5 * item * pixels * stem, 0
    for block in (*model.layer1, *model.layer2, *model.layer3, *model.layer4):
        inputs, width, outputs = block.conv1.in_channels, block.conv1.out_channels, block.conv3.out_channels
        rows = pixels // block.stride**2
        x, y1, y2, out = (item * n for n in (pixels * inputs, pixels * width, rows * width, rows * outputs))
        skip = item * rows * inputs
        folded = [width, inputs] if block.downsample else [width]
        squeeze = 2 * pixels * inputs * width
        yield "conv1 forward", x + y1, squeeze
        yield "conv1 backward", y1 + skip + x + x / item / 8, squeeze
        yield "1x1 weight gradients, Gram", x + y1, squeeze
        yield "3x3 convolutions", 3 * (y1 + y2), 6 * rows * block.conv2.weight.numel()
        yield "BatchNorm forward", 2 * y1 + 3 * y2 + (2 * skip if block.downsample else 0), 0
        yield "BatchNorm backward", 5 * y1 + 3 * y2, 0
        yield "conv3 forward", y2 + skip + out + out / item / 8, 2 * rows * outputs * sum(folded)
        for index, inner in enumerate(folded):
            a, operations = item * rows * inner, 2 * rows * inner * (outputs + inner)
            yield "conv3 backward", out + 2 * a + (0 if index else y2), operations
            yield "1x1 weight gradients, Gram", out + 2 * a, operations
            yield "folding", (28 + 3 * item) * outputs * inner, 4 * outputs * inner**2
        pixels = rows
    # Casting the weights, checking the gradients and updating.
    yield "optimiser, casts, head", (4 + item + 4 + 12) * sum(p.numel() for p in model.parameters()), 0


def seconds(run: Callable[[], object], repeats: int) -> float:
    for _ in range(5):
        run()
    torch.cuda.synchronize()
    start = time.perf_counter()
    for _ in range(repeats):
        run()
    torch.cuda.synchronize()
    return (time.perf_counter() - start) / repeats


def ceilings(dtype: torch.dtype) -> tuple[float, float]:
    """Bytes and operations a second."""
    source, target = torch.randn(2, 1 << 27, device="cuda")
    left, right = torch.randn(2, 8192, 8192, device="cuda", dtype=dtype)
    bandwidth = 2 * source.nbytes / seconds(lambda: target.copy_(source), 20)
    return bandwidth, 2 * len(left) ** 3 / seconds(lambda: left @ right.t(), 10)


def captured(model: nn.Module, dtype: torch.dtype, batch: int) -> Callable[[], None]:
    """The whole training step as one graph."""
    images = torch.randn(batch, 3, SIDE, SIDE, device="cuda").to(memory_format=torch.channels_last)
    labels = torch.randint(10, (batch,), device="cuda")
    optimizer = torch.optim.SGD(model.parameters(), lr=0.001, fused=True)
    scaler = torch.amp.GradScaler("cuda", enabled=dtype == torch.float16)

    def step() -> None:
        optimizer.zero_grad()
        with torch.autocast("cuda", dtype, enabled=dtype != torch.float32):
            loss = nn.functional.cross_entropy(model(images), labels)
        scaler.scale(loss).backward()
        scaler.step(optimizer)
        scaler.update()

    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        for _ in range(3):
            step()
    with torch.cuda.graph(graph, stream=stream):
        step()

    def replay(_alive: object = step) -> None:  # the graph reads the tensors that `step` holds
        graph.replay()

    return replay


def durations(replay: Callable[[], None]) -> dict[str, list[float]]:
    """One replay's kernels, in seconds, by kind."""
    seconds(replay, 1)
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        replay()
        torch.cuda.synchronize()
    found = defaultdict(list)
    for event in profile.events():
        if event.device_type == torch.autograd.DeviceType.CUDA:
            kind = next(kind for kind, parts in KINDS.items() if any(part in event.name for part in parts))
            found[kind].append(event.time_range.elapsed_us() / 1e6)
    return found


def table(found: dict[str, list[float]], parts: list[tuple[str, float, float]], rates: tuple[float, float]) -> str:
    lines = ["| Kernels | Launches | ms | Memory floor | Arithmetic floor | ms / floor |", "|---|--:|--:|--:|--:|--:|"]
    for name in (*sorted(found, key=lambda kind: -sum(found[kind])), "all"):
        times = [value for kind, values in found.items() if name in (kind, "all") for value in values]
        floors = [(size / rates[0], count / rates[1]) for kind, size, count in parts if name in (kind, "all")]
        memory, arithmetic = (1e3 * sum(column) for column in zip(*floors, strict=True))
        cells = f"{1e3 * sum(times):.2f} | {memory:.2f} | {arithmetic:.2f} | {sum(times) / sum(map(max, floors)):.2f}"
        lines.append(f"| {name} | {len(times)} | {cells} |")
    return "\n".join(lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--dtype", choices=DTYPES, default="fp16")
    parser.add_argument("--batch", type=int, default=256)
    args = parser.parse_args()
    if args.batch < 1:
        parser.error("--batch must be at least 1")
    if not torch.cuda.is_available():
        parser.exit(1, "This profile needs a GPU, and torch.cuda finds none.\n")
    dtype = DTYPES[args.dtype]
    torch.manual_seed(0)
    torch.backends.cudnn.benchmark = torch.backends.cuda.matmul.allow_tf32 = True
    model = score_model().to("cuda", memory_format=torch.channels_last)  # type: ignore[call-overload]
    fused: Any = fuse(model, dtype)
    step = seconds(captured(fused, dtype, args.batch), 50)
    fused.launch.overlap = False  # kernels that share the GPU would each be charged for the other's time
    found = durations(captured(fused, dtype, args.batch))
    rates = ceilings(dtype)
    print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}, {args.dtype}, batch {args.batch}")
    print(f"Step: {1e3 * step:.2f} ms, {args.batch / step:,.0f} images/s")
    print(f"Ceilings: {rates[0] / 1e12:.2f} TB/s, {rates[1] / 1e12:.0f} TFLOP/s\n")
    print(table(found, list(work(model, args.batch, dtype.itemsize)), rates))


if __name__ == "__main__":
    main()
