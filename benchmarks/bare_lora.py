"""LoRA fine-tuning in plain PyTorch, with no harness around it. It imports none of Insights.

    python -m benchmarks.bare_lora --graph                    # what base should equal
    python -m benchmarks.bare_lora --graph --compile default  # the stock recipe that peak must beat

It prints one line of JSON. The frozen weights and the products are BF16, and the adapters FP32.
"""

import argparse
import json
import time

import torch
from torch import Tensor, nn
from torch.nn import functional

from benchmarks.bare_loop import DEVICE, replayed

# Layers, width, query heads, key heads, and the feed-forward layer's width.
SHAPES = {"1b": (16, 2048, 32, 8, 8192), "8b": (32, 4096, 32, 8, 14_336)}
VOCABULARY, RANK, ALPHA = 128_256, 16, 32


def frozen(*size: int, mean: float = 0.0) -> nn.Parameter:
    return nn.Parameter(torch.empty(size, dtype=torch.bfloat16).normal_(mean, 0.02), requires_grad=False)


def norm(stream: Tensor, gain: Tensor) -> Tensor:
    return functional.rms_norm(stream, gain.shape, gain, 1e-5)


class Adapted(nn.Module):
    """Matrices that share an input, joined into one. Each has its own adapter."""

    def __init__(self, columns: int, *parts: int) -> None:
        super().__init__()
        self.weight = frozen(sum(parts), columns)
        self.downs = nn.ParameterList(0.02 * torch.randn(RANK, columns) for _ in parts)
        self.ups = nn.ParameterList(0.02 * torch.randn(rows, RANK) for rows in parts)

    def forward(self, inputs: Tensor) -> Tensor:
        flat = inputs.flatten(0, 1)
        down, up = torch.cat(list(self.downs)).bfloat16(), torch.block_diag(*self.ups).bfloat16()
        return (flat @ self.weight.T).addmm_(flat @ down.T, up.T, alpha=ALPHA / RANK).unflatten(0, inputs.shape[:2])


class Block(nn.Module):
    def __init__(self, width: int, heads: int, kv_heads: int, hidden: int) -> None:
        super().__init__()
        self.counts = [heads, kv_heads, kv_heads]
        self.attention_gain, self.mlp_gain = frozen(width, mean=1), frozen(width, mean=1)
        self.qkv = Adapted(width, *(count * width // heads for count in self.counts))
        self.merge = Adapted(width, width)
        self.widen, self.narrow = Adapted(width, hidden, hidden), Adapted(hidden, width)

    def forward(self, stream: Tensor, cosines: Tensor, sines: Tensor) -> Tensor:
        heads = self.qkv(norm(stream, self.attention_gain)).unflatten(2, (sum(self.counts), -1))
        *plain, values = heads.transpose(1, 2).split(self.counts, 1)
        queries, keys = (each * cosines + torch.cat(each.chunk(2, -1)[::-1], -1) * sines for each in plain)
        mixed = functional.scaled_dot_product_attention(queries, keys, values, is_causal=True, enable_gqa=True)
        stream = stream + self.merge(mixed.transpose(1, 2).flatten(2))
        gate, gated = self.widen(norm(stream, self.mlp_gain)).chunk(2, -1)
        return stream + self.narrow(functional.silu(gate) * gated)


class Head(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.gain, self.weight = frozen(width, mean=1), frozen(VOCABULARY, width)

    def forward(self, stream: Tensor, targets: Tensor) -> Tensor:
        logits = norm(stream, self.gain).flatten(0, 1) @ self.weight.T
        return functional.cross_entropy(logits.float(), targets.flatten())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--shape", choices=SHAPES, default="8b")
    parser.add_argument("--batch", type=int, default=1)
    parser.add_argument("--length", type=int, default=2048)
    parser.add_argument("--seconds", type=float, default=3.0)
    parser.add_argument("--compile", metavar="MODE", nargs="?", const="default", help="one block at a time")
    parser.add_argument("--graph", action="store_true", help="replay the whole step")
    options = parser.parse_args()
    layers, width, heads, *sizes = SHAPES[options.shape]
    with torch.device(DEVICE):
        blocks = nn.ModuleList(Block(width, heads, *sizes) for _ in range(layers))
        words, head = frozen(VOCABULARY, width), Head(width)
        pairs = width // heads // 2
        turns = torch.arange(options.length)[:, None] * 500_000.0 ** (-torch.arange(pairs) / pairs)
        tables = turns.cos().repeat(1, 2).bfloat16(), torch.cat([-turns.sin(), turns.sin()], 1).bfloat16()
        pair = tuple(torch.randint(VOCABULARY, (2, options.batch, options.length)))
    for module in (*blocks, head) if options.compile else ():
        module.compile(mode=options.compile, dynamic=False)
    adapters = [each for each in blocks.parameters() if each.requires_grad]
    adamw = torch.optim.AdamW(adapters, 3e-4, (0.9, 0.95), 1e-8, 0.1, fused=True, capturable=options.graph)

    def step(tokens: Tensor, targets: Tensor) -> None:
        adamw.zero_grad()
        # With a gradient the first block is like the others, and is not compiled apart. That adds one product.
        stream = functional.embedding(tokens, words).requires_grad_(bool(options.compile))
        for block in blocks:
            stream = block(stream, *tables)
        head(stream, targets).backward()
        adamw.step()

    work = replayed(step, pair) if options.graph else step

    def seconds(steps: int) -> float:
        getattr(torch, DEVICE).synchronize()
        began = time.perf_counter()
        for _ in range(steps):
            work(*pair)
        getattr(torch, DEVICE).synchronize()
        return time.perf_counter() - began

    seconds(3)
    steps = max(1, round(3 * options.seconds / seconds(3)))
    print(json.dumps({"mode": "lora", "tokens_per_s": steps * pair[0].numel() / seconds(steps)}))


if __name__ == "__main__":
    main()
