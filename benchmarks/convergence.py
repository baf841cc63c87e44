"""Does the peak tier learn as base does? Trains both for 200 steps from the same seeds, on a GPU.

python -m benchmarks.convergence resnet50 torchvision:resnet50 gpt2
"""

import argparse
import itertools

import torch

from benchmarks.stepping import BATCHES, POOL, training

STEPS, SEEDS = 200, range(3)


def losses(model: str, seed: int, peak: bool) -> tuple[float, float]:
    """The mean over the first pass through the batches, and over the last."""
    step, pool = training(model, seed, peak)
    seen = []
    for batch in itertools.islice(itertools.cycle(pool), STEPS):
        step(batch)
        seen.append(step.loss)
    return torch.stack(seen[:POOL]).mean().item(), torch.stack(seen[-POOL:]).mean().item()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("models", nargs="+", choices=BATCHES)
    for model in parser.parse_args().models:
        ends = []
        for seed in SEEDS:
            (start, base), (_, peak) = losses(model, seed, peak=False), losses(model, seed, peak=True)
            print(f"{model}, seed {seed}: from {start:.4f} to {base:.4f} in base and {peak:.4f} in peak", flush=True)
            ends.append((base, peak))
        bases, gap = [base for base, _ in ends], max(abs(base - peak) for base, peak in ends)
        print(f"{model}: base spans {max(bases) - min(bases):.4f} over the seeds, and peak lies within {gap:.4f} of it")


if __name__ == "__main__":
    main()
