"""A training or inference loop with no harness around it, to hold Insights' figures against. It imports none of it.

    python benchmarks/bare_loop.py --dtype fp16 --fused --graph                   # what base should equal
    python benchmarks/bare_loop.py --dtype fp16 --tuned --compile reduce-overhead # the stock recipe that peak must beat
    python benchmarks/bare_loop.py --dtype fp16 --model resnet34 --data PHOTOS    # ImageFolder and DataLoader

It prints one line of JSON for each model and mode.
"""

import argparse
import itertools
import json
import time
from collections.abc import Callable, Iterator

import torch
import torchvision
from torchvision import transforms

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
Pair = tuple[torch.Tensor, torch.Tensor]


def network(name: str) -> torch.nn.Module:
    if name.startswith("timm:"):
        import timm

        return timm.create_model(name.removeprefix("timm:"))
    if name != "score":
        return torchvision.models.get_model(name)
    net = torchvision.models.resnet50(num_classes=10)
    net.conv1, net.maxpool = torch.nn.Conv2d(3, 64, kernel_size=3, padding=1, bias=False), torch.nn.Identity()
    return net


def noise(batch: int, side: int, layout: torch.memory_format) -> Iterator[Pair]:
    images = [torch.randn(batch, 3, side, side, device=DEVICE).contiguous(memory_format=layout) for _ in range(4)]
    return itertools.cycle([(each, torch.randint(10, (batch,), device=DEVICE)) for each in images])


def folder(path: str, batch: int, workers: int) -> Iterator[Pair]:
    """The pipeline of PyTorch's ImageNet example, but without end, so that no epoch's start counts against it."""
    normalise = transforms.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
    steps = [transforms.RandomResizedCrop(224), transforms.RandomHorizontalFlip(), transforms.ToTensor(), normalise]
    images = torchvision.datasets.ImageFolder(f"{path}/train", transforms.Compose(steps))
    order = torch.utils.data.RandomSampler(images, num_samples=10**9)
    loader = torch.utils.data.DataLoader(images, batch, sampler=order, num_workers=workers, pin_memory=DEVICE != "cpu")
    return ((x.to(DEVICE, non_blocking=True), y.to(DEVICE, non_blocking=True)) for x, y in loader)


def replayed(step: Callable[..., None], example: tuple[torch.Tensor, ...]) -> Callable[..., None]:
    held, graph, side = [tensor.clone() for tensor in example], torch.cuda.CUDAGraph(), torch.cuda.Stream()
    torch.cuda.synchronize()
    with torch.cuda.stream(side):
        for _ in range(3):
            step(*held)
    with torch.cuda.graph(graph):
        step(*held)

    def replay(*pair: torch.Tensor, _alive: object = step) -> None:  # the graph reads the tensors that `step` holds
        for static, tensor in zip(held, pair, strict=True):
            static.copy_(tensor)
        graph.replay()

    return replay


def speed(options: argparse.Namespace, name: str, mode: str, batch: int) -> float:
    layout = torch.channels_last if options.tuned else torch.contiguous_format
    net = network(name).to(DEVICE, memory_format=layout).train(mode == "train")
    sgd = torch.optim.SGD(net.parameters(), 1e-3, options.momentum, fused=options.fused or options.tuned or None)
    scaler = torch.amp.GradScaler(DEVICE, enabled=options.dtype == "fp16")
    run = torch.compile(net, mode=options.compile) if options.compile else net
    half = {"fp16": torch.float16, "bf16": torch.bfloat16}.get(options.dtype)

    def step(images: torch.Tensor, labels: torch.Tensor) -> None:
        sgd.zero_grad()
        with torch.set_grad_enabled(mode == "train"), torch.autocast(DEVICE, half, enabled=half is not None):
            logits = run(images)
            if mode != "train":
                return
            loss = torch.nn.functional.cross_entropy(logits, labels)
        scaler.scale(loss).backward()
        scaler.step(sgd)
        scaler.update()

    side = 32 if name == "score" else 224
    pairs = folder(options.data, batch, options.workers) if options.data else noise(batch, side, layout)
    work = replayed(step, next(pairs)) if options.graph else step

    def seconds(steps: int) -> float:
        getattr(torch, DEVICE).synchronize()
        began = time.perf_counter()
        for pair in itertools.islice(pairs, steps):
            work(*pair)
        getattr(torch, DEVICE).synchronize()
        return time.perf_counter() - began

    unit = 2 * max(1, options.workers) if options.data else 4  # whole rounds of the loader's workers
    seconds(unit)
    steps = unit * max(1, round(options.seconds / seconds(unit)))
    return steps * batch / seconds(steps)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--model", default="score", help="score, a torchvision name or timm:NAME; commas list several")
    parser.add_argument("--mode", default="train", help="train, infer or train,infer")
    parser.add_argument("--dtype", default="fp32", choices=("fp32", "fp16", "bf16"), help="fp32 is torch's default")
    parser.add_argument("--batch", type=int, default=256, help="halved for training Swin, as in the timm suite")
    parser.add_argument("--momentum", type=float, default=0.0)
    parser.add_argument("--seconds", type=float, default=3.0)
    parser.add_argument("--data", metavar="FOLDER")
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--compile", metavar="MODE")
    for name, purpose in {
        "cudnn": "autotune",
        "fused": "fuse SGD",
        "graph": "replay the whole step",
        "tuned": "autotune, fuse SGD and use channels_last",
    }.items():
        parser.add_argument(f"--{name}", action="store_true", help=purpose)
    options = parser.parse_args()
    torch.backends.cudnn.benchmark = options.cudnn or options.tuned
    for name, mode in itertools.product(options.model.split(","), options.mode.split(",")):
        batch = options.batch // 2 if "swin" in name and mode == "train" else options.batch
        print(json.dumps({"model": name, "mode": mode, "images_per_s": speed(options, name, mode, batch)}), flush=True)


if __name__ == "__main__":
    main()
