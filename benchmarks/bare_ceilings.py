"""What bare loops get from a CUDA device, to hold the figures of `health` against. It shares no code with Insights.

python benchmarks/bare_ceilings.py
"""

import time
from collections.abc import Callable

import torch

SIDE = 8192


def rate(work: Callable[[], object], units: float, seconds: float) -> float:
    work()
    torch.cuda.synchronize()
    start, done = time.perf_counter(), 0
    while time.perf_counter() - start < seconds:
        for _ in range(10):
            work()
        torch.cuda.synchronize()
        done += 10
    return done * units / (time.perf_counter() - start)


def product(name: str) -> Callable[[], object]:
    kinds = {"BF16": torch.bfloat16, "FP16": torch.float16, "FP8": torch.float8_e4m3fn}
    left, right = (torch.randn(SIDE, SIDE, device="cuda").to(kinds.get(name, torch.float32)) for _ in range(2))
    one = torch.ones((), device="cuda")
    torch.backends.cuda.matmul.allow_tf32 = name == "TF32"
    if name == "FP8":
        return lambda: torch._scaled_mm(left, right.T, one, one, out_dtype=torch.bfloat16)
    return lambda: left @ right.T


def main() -> None:
    for name in ("BF16", "FP16", "FP8", "TF32", "FP32"):
        work = product(name)
        time.sleep(0.5)
        first, _, late = (rate(work, 2 * SIDE**3 / 1e12, seconds) for seconds in (0.03, 1.6, 0.8))
        print(f"{name}: {first:.1f} TFLOP/s at first, {late:.1f} sustained")
    here, there = (torch.randint(256, (2**31,), dtype=torch.uint8, device="cuda") for _ in range(2))
    host, part = here[: 2**28].cpu().pin_memory(), there[: 2**28]
    print(f"Memory: {rate(lambda: there.copy_(here), 2 * here.nbytes / 1e9, 0.5):.0f} GB/s")
    print(f"From the host: {rate(lambda: part.copy_(host, non_blocking=True), host.nbytes / 1e9, 0.5):.1f} GB/s")
    print(f"To the host: {rate(lambda: host.copy_(part, non_blocking=True), host.nbytes / 1e9, 0.5):.1f} GB/s")


if __name__ == "__main__":
    main()
