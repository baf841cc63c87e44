"""Prefill and decoding with the shape of Llama 3.2 1B."""

from msgspec.structs import replace

from insights.workloads.language import OURS
from insights.workloads.transformer import Shape

ROTARY_BASE = 500_000.0
EPSILON = 1e-5


def shape(layers: int = 16, kv_heads: int = 8, vocabulary: int = 128_256) -> Shape:
    heads = 4 * kv_heads
    width = 64 * heads
    body = layers * width * (2 * width + 2 * 64 * kv_heads + 3 * 4 * width)
    return Shape(
        layers=layers,
        width=width,
        heads=heads,
        kv_heads=kv_heads,
        head=64,
        hidden=2 * 4 * width,
        vocabulary=vocabulary,
        context=131_072,
        parameters=body + (2 * layers + vocabulary + 1) * width,
        body=body,
    )


SPEC = replace(
    OURS,
    name="llama-1b",
    version=1,
    job="insights.worker.jobs.language.llama:LlamaServing",
    shape=shape(),
    input=(512,),
)
