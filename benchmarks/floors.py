"""Each workload's kinds of kernels, and the bytes and operations that each cannot avoid.

A kind lists the parts of kernel names that belong to it, and the first match counts. Every tensor counts once for each
kernel that reads or writes it, as if no cache held it.
"""

from collections.abc import Iterator
from typing import Any

from insights.workloads.language.shape import GENERATED, Shape

Part = tuple[str, float, float]  # a kind, bytes and operations
ITEM = 2  # bytes in half precision
JOINED, WITH_GRAM = 128, 64  # the widest blocks whose products are joined, and whose bn2 makes the Gram matrix

RESNET = {
    "conv3 backward": ("_expand_backward",),
    "conv1 backward": ("_squeeze_backward",),
    "1x1 forward": ("_expand", "_squeeze"),
    "3x3 and 7x7 convolutions": ("_window", "fprop", "dgrad", "wgrad", "cudnn", "nhwc"),
    "1x1 weight gradients, Gram": ("_outer", "_nt_", "splitKreduce"),
    "BatchNorm forward": ("_moments", "_normalise", "_subsample", "_patches"),
    "BatchNorm backward": ("_gradient_sums", "_input_gradient"),
    "folding": ("_project", "_fold", "_unfold", "_feedback"),
    "max-pool": ("_pool", "_unpool"),
    "optimiser": ("_search", "_descend"),
    "casts, clearing, head": ("",),
}
GPT2 = {
    "attention": ("sdpa", "flash", "fmha", "cudnn"),
    "matrix products": ("nvjet", "gemm", "cutlass", "splitKreduce"),
    "AdamW": ("FusedAdam",),
    "product with GELU's gradient": ("_narrow_backward",),
    "norms": ("_norm",),
    "GELU and gathering": ("Gelu", "_gather"),
    "loss": ("_loss",),
    "casts and embedding": ("",),
}
LLAMA = {"products": ("times",), "attention": ("attend", "join"), "embedding and choice": ("",)}


def resnet(model: Any, batch: int, side: int) -> Iterator[Part]:
    """As it runs on an H100 at a large batch."""
    item, stem, pixels = ITEM, model.conv1.out_channels, batch * (side // model.conv1.stride[0]) ** 2
    images, y = item * 3 * batch * side**2, item * pixels * stem
    if hasattr(model.maxpool, "stride"):
        yield "3x3 and 7x7 convolutions", 2 * (images + y), 4 * pixels * model.conv1.weight.numel()
        yield "BatchNorm forward", 3 * y, 0
        yield "BatchNorm backward", 5 * y, 0
        yield "max-pool", 2 * (y + y // 4), 0
        pixels //= 4
    else:  # the small stem is folded, as a 1x1 convolution of patches
        patches = item * pixels * 32
        yield "BatchNorm forward", images + patches, 0
        yield "1x1 forward", patches + y + y / item / 8, 2 * pixels * 32 * stem
        yield "1x1 weight gradients, Gram", 2 * patches + y, 2 * pixels * 32 * (32 + stem)
    blocks = [*model.layer1, *model.layer2, *model.layer3, *model.layer4]
    narrow = [block.conv1.out_channels <= JOINED for block in blocks]
    squeezed = False  # by the block before
    for block, is_narrow, next_is_narrow in zip(blocks, narrow, [*narrow[1:], False], strict=True):
        inputs, width, outputs = block.conv1.in_channels, block.conv1.out_channels, block.conv3.out_channels
        rows = pixels // block.stride**2
        x, y1, y2, out = (item * n for n in (pixels * inputs, pixels * width, rows * width, rows * outputs))
        skip = item * rows * inputs
        folded = [width, inputs] if block.downsample else [width]
        squeeze, expand = 2 * pixels * inputs * width, 2 * rows * outputs * width
        yield "1x1 forward", y1 + (0 if squeezed else x), squeeze
        yield "conv1 backward", y1 + skip + x + x / item / 8, squeeze
        yield "1x1 weight gradients, Gram", x + y1, squeeze
        for traffic in (y1 + y2, 2 * y1 + y2, y1 + y2):  # the backward one also reads y1, for bn1's reduction
            yield "3x3 and 7x7 convolutions", traffic, 2 * rows * block.conv2.weight.numel()
        yield "BatchNorm forward", 2 * y1 + 2 * y2 + (2 * skip if block.downsample else 0), 0
        yield "BatchNorm backward", 3 * y1 + 3 * y2, 0
        yield "1x1 forward", y2 + skip + out + out / item / 8, 2 * rows * outputs * sum(folded)
        if is_narrow and next_is_narrow:
            yield "conv1 backward", y2, expand
        else:
            yield "1x1 weight gradients, Gram", out + y2, expand
        if width > WITH_GRAM:
            yield "1x1 weight gradients, Gram", y2, 2 * rows * width**2
        if block.downsample:
            yield "1x1 weight gradients, Gram", out + 2 * skip, 2 * rows * inputs * (outputs + inputs)
        for index, inner in enumerate(folded):
            a, operations = item * rows * inner, 2 * rows * inner * (outputs + inner)
            yield "conv3 backward", out + 2 * a + (0 if index else y2), operations
            yield "folding", (28 + 3 * item) * outputs * inner, 4 * outputs * inner**2
        pixels, squeezed = rows, next_is_narrow and max(folded) <= JOINED
    parameters = sum(p.numel() for p in model.parameters())
    yield "optimiser", (4 + 12) * parameters, 0  # the search for an overflow, and the update
    yield "casts, clearing, head", (4 + item + 4) * parameters + 3 * out, 0


def gpt2(shape: Shape, batch: int) -> Iterator[Part]:
    assert shape.body
    tokens, words = batch * shape.context, shape.vocabulary * shape.width
    streams, logits = shape.layers * ITEM * tokens * shape.width, ITEM * tokens * shape.vocabulary
    narrowing = 2 * tokens * shape.layers * shape.width * shape.hidden
    yield "matrix products", 43 * streams + 3 * logits, 6 * tokens * (shape.body + words) - narrowing
    yield "product with GELU's gradient", 9 * streams, narrowing
    # The causal half. The backward pass computes the scores again.
    yield "attention", 12 * streams, 7 * shape.layers * tokens * shape.context * shape.width
    yield "norms", 2 * (6 + 8) * streams, 0
    yield "GELU and gathering", (8 + 6) * streams, 0
    yield "loss", 2 * logits, 0
    yield "AdamW", 28 * shape.parameters, 0
    yield "casts and embedding", (4 + ITEM) * shape.parameters + 6 * 4 * tokens * shape.width, 0


def llama(shape: Shape, prompt: int) -> Iterator[Part]:
    yield "products", ITEM * shape.parameters, 0
    yield "attention", 2 * ITEM * shape.layers * shape.kv_heads * shape.head * (prompt + GENERATED // 2), 0
    yield "embedding and choice", ITEM * (shape.vocabulary + shape.width), 0
