"""Does the peak tier learn as base does? Trains both for 200 steps from the same seeds, on a GPU.

python -m benchmarks.convergence
"""

import itertools
import statistics

import torch

import backends
from insights.worker.jobs.vision import resnet50
from insights.worker.kernels.resnet import fuse
from insights.worker.network import Network
from insights.worker.step import LOSS_SCALE, Step
from insights.workloads import SCORE

STEPS, BATCH, POOL, SEEDS = 200, 256, 8, range(3)


def losses(seed: int, peak: bool) -> tuple[float, float]:
    """The mean over the first pass through the batches, and over the last."""
    backend = backends.load("cuda")
    device = backend.activate(0)
    torch.manual_seed(seed)
    layout = torch.channels_last if peak else torch.contiguous_format
    network = Network(resnet50(10).to(device, memory_format=layout), (3, 32, 32), 10)
    pool = [network.noise(BATCH, device).map_inputs(lambda x: x.to(memory_format=layout)) for _ in range(POOL)]
    step = Step(network, fuse(network.module, torch.float16) if peak else network.module, device, torch.float16)
    step.learn(
        torch.optim.SGD(step.module.parameters(), SCORE.learning_rate, fused=True),
        backend.scaler(init_scale=LOSS_SCALE),
    )
    seen = []
    for batch in itertools.islice(itertools.cycle(pool), STEPS):
        step(batch)
        seen.append(step.loss)
    return torch.stack(seen[:POOL]).mean().item(), torch.stack(seen[-POOL:]).mean().item()


def main() -> None:
    ends = []
    for seed in SEEDS:
        (start, base), (_, peak) = losses(seed, peak=False), losses(seed, peak=True)
        print(f"seed {seed}: from {start:.4f} to {base:.4f} in base and {peak:.4f} in peak", flush=True)
        ends.append((base, peak))
    bases = [base for base, _ in ends]
    print(f"base from seed to seed: range {max(bases) - min(bases):.4f}, deviation {statistics.stdev(bases):.4f}")
    print(f"peak against base on one seed: at most {max(abs(base - peak) for base, peak in ends):.4f}")


if __name__ == "__main__":
    main()
