"""Training GPT-2 small without dropout, its vocabulary padded to a multiple of 128."""

from msgspec.structs import replace

from insights.workloads.language import OURS
from insights.workloads.transformer import Shape


def shape(layers: int = 12, heads: int = 12, vocabulary: int = 50_304, context: int = 1024) -> Shape:
    width = 64 * heads
    body = 12 * layers * width**2
    return Shape(
        layers=layers,
        width=width,
        heads=heads,
        kv_heads=heads,
        head=64,
        hidden=4 * width,
        vocabulary=vocabulary,
        context=context,
        parameters=body + (13 * layers + vocabulary + context + 2) * width,
        body=body,
    )


SPEC = replace(
    OURS,
    name="gpt2",
    version=1,
    job="insights.worker.jobs.language.gpt2:Gpt2Training",
    modes=("train",),
    shape=shape(),
    input=(1024,),
    batch=16,
)
