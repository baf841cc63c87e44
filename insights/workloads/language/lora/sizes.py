"""The memory of a LoRA step, beside the model's weights. `language.memory` puts it together. Free of torch."""

import math

from insights.workloads.language.lora.specs import RANK, adapted_rows, trainable_parameters
from insights.workloads.language.shape import Shape

LOGITS_AT_ONCE = 2**27
WIDENED_AT_ONCE = 2**25  # of those, in FP32
LINE = 64  # values. In our kernels every row starts on a cache line


def piece(values: int, vocabulary: int) -> int:
    """The tokens that have about that many logits."""
    return 2 ** int(math.log2(max(1, values / vocabulary)))


def padded(width: int) -> int:
    return math.ceil(width / LINE) * LINE


def extended_size(rows: int, columns: int, adapters: int) -> tuple[int, int]:
    """Of a matrix as our kernels store it, with its adapters along two edges."""
    return rows + RANK * adapters, padded(columns + RANK * adapters)


def edges(shape: Shape) -> int:
    """The values that this adds to the model."""
    sizes = ((shape.matrices[name], len(parts)) for name, parts in adapted_rows(shape).items())
    return shape.layers * sum(math.prod(extended_size(*size, count)) - math.prod(size) for size, count in sizes)


def step_bytes(
    shape: Shape, length: int, size: int, *, head_part: int, recompute: bool, fused_attention: bool
) -> tuple[int, int]:
    """At any batch, and for each sequence. Values have that `size`.

    `head_part` is how many of the head's weights are dequantised at once, or 0 for weights that are not quantised.
    """
    heads, turned = shape.heads * shape.head, (shape.heads + shape.kv_heads) * shape.head
    # Both norms' inputs and outputs; attention's inputs and output; SwiGLU's input, gate and output.
    values = 4 * shape.width + turned + 3 * heads + 2 * shape.hidden + shape.qk_norm * shape.matrices["qkv"][0]
    layer = size * length * (values + RANK * sum(map(len, adapted_rows(shape).values())))
    scores = 0 if fused_attention else 4 * shape.heads * length**2  # in FP32
    stream = size * length * shape.width
    # What one layer's backward pass needs for a moment, and what all layers keep until then.
    if recompute:
        passing, kept = layer + max(3 * scores, size * length * shape.hidden // 2), (shape.layers + 2) * stream
    else:
        passing, kept = 2 * scores, 3 * stream + shape.layers * (layer + scores)

    tokens, widened = (min(length, piece(each, shape.vocabulary)) for each in (LOGITS_AT_ONCE, WIDENED_AT_ONCE))
    logits, unpacking = size * tokens * shape.vocabulary, size + 1  # a dequantised weight, and its code
    loss = logits + max(2 * 4 * widened * shape.vocabulary, unpacking * head_part)
    dequantised = unpacking * max(map(math.prod, shape.matrices.values())) if head_part else 0
    adapters = 4 * 4 * trainable_parameters(shape)  # in FP32, with their gradients and AdamW's two moments
    return adapters + max(loss - passing, dequantised), kept + passing
