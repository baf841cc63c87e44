"""Check and time the decoding kernels at llama-8b's shapes in BF16: whole steps, and candidates for each constant.

    python -m benchmarks.tune_decoding [steps] [vectors] [attention] [tiles]

Each kernel is replayed in a graph, over more weights than the GPU's cache holds. A group's first candidate is the one
in use. Errors are relative, against float64, and BF16's own rounding gives about 0.002 to 0.006.
"""

import argparse
import copy
import functools
import math
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import torch
from msgspec import structs
from torch import Tensor

import backends
from benchmarks.timing import seconds
from insights.workloads.kernels.launch import Launcher
from insights.workloads.kernels.tiles import Tile
from insights.workloads.language import seeded
from insights.workloads.language.exact import ExactBlock
from insights.workloads.language.kernels.llama import attention
from insights.workloads.language.kernels.llama.decode import FusedDecoding
from insights.workloads.language.kernels.llama.products import TILES, VECTORS, Fed, PackedInt4, Products
from insights.workloads.language.layer_check import Steps, worst_row
from insights.workloads.language.linear import Linear
from insights.workloads.language.model import Llama, rotary_tables
from insights.workloads.language.serve.decoder import ServingDecoder
from insights.workloads.language.shape import Shape, matrix_bytes
from insights.workloads.language.specs import LLAMA_1B, LLAMA_8B
from insights.workloads.language.weights import SeededWeights

BACKEND, DTYPE = backends.load("cuda"), torch.bfloat16
KINDS = (None, "fp8", "int4")
DISTINCT_LAYERS = 2  # a whole step goes through these again and again
UNCACHED_BYTES = 256 << 20
SUSTAINED_SECONDS = 1.0

# Beside those in use.
OTHER_VECTORS = {
    (None, 4096): [(4, 8)],
    (None, 16384): [(2, 16)],
    ("fp8", 4096): [(4, 4), (16, 8)],
    ("fp8", 16384): [(2, 8), (2, 4)],
    ("int4", 4096): [(8, 4), (8, 2)],
    ("int4", 16384): [(4, 4), (4, 16), (8, 8)],
}
OTHER_TILES = {  # None is the library's product
    (None, 16): [None, Tile(16, 64, 128, stages=3, waves=4)],
    ("rounded", 16): [None, Tile(16, 64, 128, stages=4, waves=4)],
    ("rounded", 64): [None, Tile(64, 128, 128, stages=4, waves=2)],
    ("fp8", 16): [Tile(16, 64, 128, stages=4, waves=4)],
    ("int4", 16): [Tile(16, 128, 128, stages=4, waves=4), Tile(16, 64, 128, stages=4, waves=6)],
    ("int4", 64): [Tile(64, 128, 128, stages=3, waves=2), Tile(64, 64, 128, stages=3, waves=3)],
}
OTHER_HELD = [8192, 4096]
OTHER_SWEEPS = [{"waves": 4}, {"stages": 2}, {"step": 4096, "stages": 4}, {"step": 4096, "warps": 2}]


@dataclass
class Trial:
    group: str
    candidate: str
    run: Callable[[], object]
    error: Callable[[], float]
    traffic: int  # bytes that a run reads
    tokens: int = 0  # that a whole step gives


class Bench:
    def __init__(self, shape: Shape, device: torch.device, early: bool) -> None:
        self.shape, self.device, self.launch = shape, device, Launcher(device, DTYPE, early)
        self._model, self._copies = functools.cache(self._build), functools.cache(self._copy)

    def _build(self, shape: Shape, kind: str | None) -> tuple[SeededWeights, Llama]:
        weights = SeededWeights(structs.replace(shape, layers=DISTINCT_LAYERS), DTYPE, kind)
        stored = BACKEND.quantised(kind, BACKEND.devices()[0], self.device, DTYPE) if kind == "fp8" else PackedInt4
        return weights, Llama(weights, self.device, stored)

    def _copy(self, kind: str | None, name: str) -> tuple[list[Linear], int]:
        """Of one matrix of the first layer, and the bytes of all of them."""
        linear = getattr(self._model(self.shape, kind)[1].blocks[0], name)
        size, shared = matrix_bytes(linear.rows, linear.columns, kind, "BF16"), getattr(linear.matrix, "launch", None)
        count = max(4, math.ceil(UNCACHED_BYTES / size))
        return [copy.deepcopy(linear, {id(shared): shared}) for _ in range(count)], count * size

    def _noise(self, *size: int) -> Tensor:
        return torch.randn(size, dtype=DTYPE, device=self.device)

    def steps(self) -> Iterator[Trial]:
        yield self._step("llama-1b", LLAMA_1B.shape, None, 1, 512, 128)
        for users, length, new_tokens in (1, 512, 128), (8, 512, 128), (64, 1024, 1024):
            for kind in KINDS:
                yield self._step("llama-8b", self.shape, kind, users, length, new_tokens)

    def _step(self, name: str, shape: Shape, kind: str | None, users: int, length: int, new_tokens: int) -> Trial:
        """Its error is the worst that a run's check finds in a layer or in the logits."""
        weights, model = self._model(shape, kind)
        shallow = ServingDecoder(model, users, length, new_tokens)
        for cache in (*shallow.keys, *shallow.values):
            cache.normal_()
        places = length + (2 * torch.arange(users) + 1) * new_tokens // (2 * users)
        start, repeats = places.to(self.device), shape.layers // DISTINCT_LAYERS
        deep = copy.copy(shallow)
        deep.model = copy.copy(model)
        deep.model.blocks = model.blocks * repeats
        deep.keys, deep.values = shallow.keys * repeats, shallow.values * repeats
        checked, timed = (FusedDecoding(each, early=self.launch.early) for each in (shallow, deep))
        for fused in (checked, timed):
            fused.launch = fused.products.launch = fused.attention.launch = self.launch

        def run() -> None:
            deep.position.copy_(start)
            timed()

        def error() -> float:
            shallow.position.copy_(start)
            steps = Steps(weights, shallow, shallow.token.cpu().expand(-1, length + new_tokens).clone())
            steps.compare(checked(), shallow.decoded, range(1), places)
            return max(steps.layers + steps.rows)

        traffic = shape.product_bytes(kind, "BF16") + DTYPE.itemsize * shape.cached * int(places.sum())
        return Trial(f"{name} step, {users} at once", kind or "BF16", run, error, traffic, users)

    def vectors(self) -> Iterator[Trial]:
        for (kind, width), others in OTHER_VECTORS.items():
            for name in ("qkv", "widen") if width == 4096 else ("narrow",):
                for choice in (VECTORS[kind][width], *others):
                    yield self._vector(kind, name, choice)

    def _vector(self, kind: str | None, name: str, choice: tuple[int, int]) -> Trial:
        weights, model = self._model(self.shape, kind)
        (linears, traffic), block, exact = self._copies(kind, name), model.blocks[0], ExactBlock(weights, 0)
        products = Products(self.launch, self.shape.epsilon, vectors={kind: {2**20: choice}})
        x, stream = self._noise(1, linears[0].columns), self._noise(1, self.shape.width)
        options, wanted = {
            "qkv": ({"gain": block.attention_gain}, exact.qkv),
            "widen": ({"gain": block.mlp_gain, "gated": True}, exact.hidden),
            "narrow": ({"residual": stream}, lambda x: _exactly(stream) + exact.times(x, name)),
        }[name]
        return Trial(
            f"VECTORS {kind or 'BF16'} {name}",
            str(choice),
            lambda: [products.vector(linear, x, **options) for linear in linears],
            lambda: worst_row(_exactly(products.vector(linears[0], x, **options)), wanted(_exactly(x))),
            traffic,
        )

    def tiles(self) -> Iterator[Trial]:
        for (kind, tokens), others in OTHER_TILES.items():
            if kind == "rounded" and not self._model(self.shape, "fp8")[1].head.matrix.rounds_inputs:
                continue
            in_use = next(tile for most, tile in TILES[kind].items() if tokens <= most)
            for name in ("widen", "narrow"):
                for tile in (in_use, *others):
                    yield self._tile(kind, name, tokens, tile)

    def _tile(self, kind: str | None, name: str, tokens: int, tile: Tile | None) -> Trial:
        stored, rounds = "fp8" if kind == "rounded" else kind, kind == "rounded"
        (linears, traffic), weights = self._copies(stored, name), self._model(self.shape, stored)[0]
        tiles = {kind: {tokens: tile} if tile else {}}
        products = Products(self.launch, rounding=linears[0].matrix if rounds else None, tiles=tiles)
        x, exact = self._noise(tokens, linears[0].columns), ExactBlock(weights, 0, rounds_inputs=rounds)
        fed = Fed(x.to(products.rounding.kind), torch.ones(tokens, 1, device=self.device)) if rounds else Fed(x)
        return Trial(
            f"TILES {kind or 'BF16'} {tokens} {name}",
            f"n{tile.n} k{tile.k} warps{tile.warps} stages{tile.stages} waves{tile.waves}" if tile else "library",
            lambda: [products.parts(linear, fed) for linear in linears],
            lambda: worst_row(
                _exactly(products.parts(linears[0], products.feed(x))).sum(0), exact.times(_exactly(x), name)
            ),
            traffic,
        )

    def attention(self) -> Iterator[Trial]:
        for held in (attention.HELD, *OTHER_HELD):
            yield self._attend("HELD, 1 user", str(held), torch.tensor([576]), 640, held=held)
        for change in ({}, *OTHER_SWEEPS):
            sweep = replace(attention.SWEEP, **change)
            label = f"step{sweep.step} warps{sweep.warps} stages{sweep.stages} waves{sweep.waves}"
            yield self._attend("SWEEP, 64 users", label, 1024 + 16 * torch.arange(64), 2048, sweep=sweep)

    def _attend(self, group: str, candidate: str, places: Tensor, length: int, **choice: object) -> Trial:
        shape, users = self.shape, len(places)
        tables = rotary_tables(shape, length, DTYPE, self.device)
        attend = attention.Attention(self.launch, *tables, places.to(self.device), shape.epsilon, **choice)
        size = 2 * DTYPE.itemsize * shape.kv_heads * shape.head * int(places.sum())
        caches = self._noise(max(2, UNCACHED_BYTES // size), 2, users, shape.kv_heads, length, shape.head)
        qkv = self._noise(users, shape.matrices["qkv"][0])

        def error() -> float:
            got, end = _exactly(attend(qkv, *caches[0], (None, None))[-1:]), int(places[-1]) + 1
            queries, *_ = ExactBlock(SeededWeights(shape, DTYPE), 0).heads(_exactly(qkv[-1:]), places[-1:])
            visible = torch.ones(1, end, dtype=torch.bool)
            return worst_row(got, seeded.attend(queries, *_exactly(caches[0, :, -1, :, :end]), visible))

        return Trial(
            group, candidate, lambda: [attend(qkv, *cache, (None, None)) for cache in caches], error, len(caches) * size
        )


def _exactly(values: Tensor) -> Tensor:
    return values.cpu().double()


def sustained_seconds(run: Callable[[], object]) -> float:
    """Of a replay under lasting load. A burst ends before the power limit acts, and ranks the candidates otherwise."""
    replay, _outputs = BACKEND.capture(run)
    replays = math.ceil(SUSTAINED_SECONDS / seconds(replay, 10))
    seconds(replay, replays)  # the clocks settle
    return seconds(replay, replays)


def measure(trial: Trial) -> str:
    try:
        error, taken = trial.error(), sustained_seconds(trial.run)
    except Exception as failure:  # the other candidates are still worth their time
        return f"failed: {failure!r:.200}"
    rate = f" {trial.tokens / taken:,.0f} tokens/s" if trial.tokens else ""
    return f"{trial.traffic / taken / 1e9:5.0f} GB/s  error {error:.4f}{rate}"


@torch.no_grad()
def main() -> None:
    everything = ["steps", "vectors", "attention", "tiles"]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", default=everything)
    parts, began = parser.parse_args().parts, time.perf_counter()
    if unknown := set(parts) - set(everything):
        parser.error(f"there is no part {', '.join(unknown)}. Choose from: {', '.join(everything)}")
    if not torch.cuda.is_available():
        parser.exit(1, "This needs a GPU, and torch.cuda finds none.\n")
    bench = Bench(LLAMA_8B.shape, BACKEND.activate(0), BACKEND.devices()[0].dependent_launch)
    print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}")
    for part in parts:  # one at a time, so that a run which is cut short has the first
        trials, group = [], None
        with bench.launch.compiling():
            for trial in getattr(bench, part)():
                trial.run()
                trials.append(trial)
        for trial in trials:
            print(f"{'' if trial.group == group else trial.group:26} {trial.candidate:36}{measure(trial)}", flush=True)
            group = trial.group
        print(f"({time.perf_counter() - began:.0f} s so far)")


if __name__ == "__main__":
    main()
