"""The language models in a loop with no harness around it. It takes their plain PyTorch from Insights, and no more.

    python -m benchmarks.bare_language train --graph                  # what base should equal
    python -m benchmarks.bare_language train --compile default        # the stock recipes that peak must beat
    python -m benchmarks.bare_language decode --graph --compile max-autotune-no-cudagraphs
    python -m benchmarks.bare_language decode --graph --shape 8b --weights int4
    python -m benchmarks.bare_language serve --graph --shape 8b --batch 64

It prints one line of JSON. The precision is BF16.
"""

import argparse
import json
import math
import time
from collections.abc import Callable

import torch

import backends
from benchmarks.bare_loop import DEVICE, replayed
from insights.workloads.language import seeded
from insights.workloads.language.decoder import LlamaDecoder
from insights.workloads.language.gpt2 import Gpt2
from insights.workloads.language.model import Llama
from insights.workloads.language.serve.decoder import ServingDecoder
from insights.workloads.language.shape import GENERATED
from insights.workloads.language.specs import GPT2, LLAMA_1B, LLAMA_8B
from insights.workloads.language.weights import SeededWeights

SPECS = {"1b": LLAMA_1B, "8b": LLAMA_8B}
Round = tuple[Callable[[], None], int]  # some steps, and their tokens


def training(options: argparse.Namespace) -> Round:
    with torch.device("meta"):
        model = Gpt2(GPT2.shape)
    seeded.materialise(model, torch.device(DEVICE), torch.float32)
    adamw = torch.optim.AdamW(model.parameters(), 3e-4, (0.9, 0.95), 1e-8, 0.1, fused=True, capturable=options.graph)
    run = torch.compile(model, mode=options.compile) if options.compile else model
    pair = tuple(torch.randint(len(model.words), (2, options.batch or 16, len(model.positions)), device=DEVICE))

    def step(tokens: torch.Tensor, targets: torch.Tensor) -> None:
        adamw.zero_grad()
        with torch.autocast(DEVICE, torch.bfloat16):
            loss = run(tokens, targets)[1]
        loss.backward()
        adamw.step()

    work = replayed(step, pair) if options.graph else step
    return lambda: work(*pair), pair[0].numel()


def llama(options: argparse.Namespace) -> Llama:
    torch.set_grad_enabled(False)
    backend = backends.load(DEVICE)
    info, device = backend.devices()[0], backend.activate(0)
    kind = options.weights and backend.quantised(options.weights, info, device, torch.bfloat16)
    weights = SeededWeights(SPECS[options.shape].shape, torch.bfloat16, options.weights)
    return Llama(weights, device, kind, adds_masks=backend.adds_masks)


def tuned(step: Callable[[], object], options: argparse.Namespace) -> Callable[[], None]:
    step = torch.compile(step, mode=options.compile) if options.compile else step
    return replayed(step, ()) if options.graph else step


def generation(options: argparse.Namespace) -> Round:
    decoder = LlamaDecoder(llama(options), options.batch or 1, options.prompt or SPECS[options.shape].length)
    decoder.prefill()
    work = tuned(getattr(decoder, options.mode), options)
    if options.mode == "prefill":
        return work, decoder.prompt.numel()

    def generate() -> None:
        decoder.rewind()
        for _ in range(GENERATED):
            work()

    return generate, GENERATED * len(decoder.token)


def serving(options: argparse.Namespace) -> Round:
    """Plain attention reads each user's whole cache, so the users' positions do not matter."""
    users = options.batch or 64
    decoder = ServingDecoder(llama(options), users, options.prompt or 1024, options.new_tokens)
    decoder.traces = False
    for cache in (*decoder.keys, *decoder.values):
        cache.normal_()
    decode, prefill = (tuned(step, options) for step in (decoder.decode, decoder.prefill))
    common = math.gcd(users, options.new_tokens)
    steps = [decode] * (options.new_tokens // common) + [prefill] * (users // common)

    def serve() -> None:
        for step in steps:
            step()
            getattr(torch, DEVICE).synchronize()

    return serve, users * options.new_tokens // common


def main() -> None:
    modes = {"train": training, "prefill": generation, "decode": generation, "serve": serving}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("mode", choices=modes)
    parser.add_argument("--batch", type=int)
    parser.add_argument("--shape", choices=SPECS, default="1b", help="of the Llama")
    parser.add_argument("--weights", choices=("int4", "fp8"))
    parser.add_argument("--prompt", type=int, help="its tokens")
    parser.add_argument("--new-tokens", type=int, default=256, help="of each answer in serving")
    parser.add_argument("--seconds", type=float, default=3.0)
    parser.add_argument("--compile", metavar="MODE")
    parser.add_argument("--graph", action="store_true", help="replay the whole step")
    options = parser.parse_args()
    work, tokens = modes[options.mode](options)

    def seconds(rounds: int) -> float:
        getattr(torch, DEVICE).synchronize()
        began = time.perf_counter()
        for _ in range(rounds):
            work()
        getattr(torch, DEVICE).synchronize()
        return time.perf_counter() - began

    seconds(3)
    rounds = max(1, round(3 * options.seconds / seconds(3)))
    print(json.dumps({"mode": options.mode, "tokens_per_s": rounds * tokens / seconds(rounds)}))


if __name__ == "__main__":
    main()
