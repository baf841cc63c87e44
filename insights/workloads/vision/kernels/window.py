"""The 3x3 convolutions as matrix products, one for each tap of the window, with BatchNorm's sums taken on the way out.

A tile is a box of pixels from several images. The copy engine fetches the box shifted by each tap, and fills what lies
outside an image with zeros. Images are seen as [image, H, stride, W, stride x channels], with the output's H and W, so
that every other pixel is a box too.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor, nn
from triton.tools.tensor_descriptor import TensorDescriptor

from insights.workloads.kernels import tiles
from insights.workloads.kernels.launch import Launcher, at, wait

from .common import Size, add_tile_moments, new_sums, read_table
from .norm import add_gradient_sums

LEAST_USE = 0.75  # of the processors, and of a box's images. Below it, the library's smaller tiles do better


@triton.jit
def _corner(index, H, W, box):
    """The first image, line and column of a box."""
    across, down = W // box.block_shape[3], H // box.block_shape[1]
    image, h, w = index // across // down, index // across % down, index % across
    return image * box.block_shape[0], h * box.block_shape[1], w * box.block_shape[3]


@triton.jit
def _load(images, place):
    box = images.load(place)
    return box.reshape(box.shape[0] * box.shape[1] * box.shape[3], box.shape[4])


@triton.jit
def _load_tap(x, image, h, w, tap, channel, C, STRIDE: tl.constexpr):
    down, across = tap // 3 + STRIDE - 1, tap % 3 + STRIDE - 1  # a stride too far, so that they are not negative
    return _load(
        x, [image, h + down // STRIDE - 1, down % STRIDE, w + across // STRIDE - 1, across % STRIDE * C + channel]
    )


@triton.jit
def _store(images, place, tile):
    """Takes a transposed tile, and returns it as it was rounded."""
    rounded = tile.to(images.dtype)
    images.store(place, rounded.T.reshape(images.block_shape))
    return rounded


@triton.jit(do_not_specialize=["B", "H", "W"])
def _window(
    x, weight, y, sums, B, H, W, N: tl.constexpr, K: tl.constexpr, STRIDE: tl.constexpr,
    BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr, EARLY: tl.constexpr,
):  # fmt: skip
    wait(EARLY)
    index, left = (tl.num_programs(0) - 1 - tl.program_id(0)) // (N // BN), tl.program_id(0) % (N // BN) * BN
    image, h, w = _corner(index, H, W, y)
    total = tl.zeros((BN, BM), tl.float32)
    for k in range(0, 9 * K, BK):
        total = tl.dot(weight.load([left, k]), _load_tap(x, image, h, w, k // K, k % K, K, STRIDE).T, total)
    rounded = _store(y, [image, h, 0, w, left], total)
    count = tl.minimum(BM, (B - image) * (BM // y.block_shape[0]))
    add_tile_moments(sums, index, left + tl.arange(0, BN), N, rounded, count)


@triton.jit(do_not_specialize=["H", "W"])
def _window_backward(
    g, weight, out, y, table, sums, H, W, N: tl.constexpr, K: tl.constexpr, STRIDE: tl.constexpr,
    BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr, EARLY: tl.constexpr,
):  # fmt: skip
    wait(EARLY)
    index, left = tl.program_id(0) // (N // BN), tl.program_id(0) % (N // BN) * BN
    image, h, w = _corner(index, H, W, g)
    channels = left + tl.arange(0, BN)
    mean, _rstd, scale, bias = read_table(table, channels, N)
    # With a stride, a program's pixels are all odd or all even each way, and only every other tap reaches them.
    if STRIDE == 1:
        odd_h, odd_w, tall, wide = 0, 0, 3, 3
    else:
        odd_h, odd_w = 1 - tl.program_id(1) // 2, 1 - tl.program_id(1) % 2
        tall, wide = 1 + odd_h, 1 + odd_w
    total = tl.zeros((BN, BM), tl.float32)
    for k in range(0, tall * wide * K, BK):
        down, across = k // K // wide - 1 // STRIDE, k // K % wide - 1 // STRIDE
        tap = 3 * (1 + odd_h - STRIDE * down) + 1 + odd_w - STRIDE * across
        gradient = _load(g, [image, h + down, 0, w + across, k % K])
        total = tl.dot(weight.load([k % K, tap * N + left]).T, gradient.T, total)
    place = [image, h, odd_h, w, odd_w * N + left]
    rounded = _store(out, place, total)
    add_gradient_sums(sums, index, channels, N, rounded, _load(y, place).T, mean, scale, bias)


@triton.jit(do_not_specialize=["boxes"])
def _window_outer(
    g, x, out, boxes, C, H: tl.constexpr, W: tl.constexpr, STRIDE: tl.constexpr,
    BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr, EARLY: tl.constexpr,
):  # fmt: skip
    wait(EARLY)
    p, q = tl.program_id(0) * BM, tl.program_id(1) * BN
    total = tl.zeros((BM, BN), tl.float32)
    for index in range(tl.program_id(2), boxes, tl.num_programs(2)):
        image, h, w = _corner(index, H, W, g)
        total = tl.dot(_load(g, [image, h, 0, w, p]).T, _load_tap(x, image, h, w, q // C, q % C, C, STRIDE), total)
    tl.atomic_add(at(out, p, tl.arange(0, BM), q + tl.arange(0, BN), 9 * C), total, sem="relaxed")


class _Boxes:
    """A layer's output, cut into boxes of so many pixels. `size` is its input's."""

    def __init__(self, layer: nn.Conv2d, rows: int, size: Size, pixels: int) -> None:
        self.stride, self.batch = layer.stride[0], rows // (size[0] * size[1])
        self.size = height, width = size[0] // self.stride, size[1] // self.stride
        self._wide = min(width & -width, pixels)
        self._tall = min(height & -height, pixels // self._wide)
        self.images = pixels // (self._tall * self._wide)
        self.count = triton.cdiv(self.batch, self.images) * (height // self._tall) * (width // self._wide)

    def of(self, matrix: Tensor, channels: int, stride: int = 1) -> TensorDescriptor:
        images = matrix.view(self.batch, self.size[0], stride, self.size[1], -1)
        return TensorDescriptor.from_tensor(images, [self.images, self._tall, 1, self._wide, channels])


def _matrix(weight: Tensor) -> Tensor:
    return weight.permute(0, 2, 3, 1).flatten(1)


def suits(launch: Launcher, layer: nn.Conv2d, batch: int, size: Size) -> bool:
    """Whether these kernels take the layer, for so many images of this size."""
    usual = (layer.kernel_size, layer.padding, layer.dilation) == ((3, 3), (1, 1), (1, 1))
    whole = layer.stride == (1, 1) or (layer.stride == (2, 2) and size[0] % 2 == size[1] % 2 == 0)
    channels_last = layer.weight.is_contiguous(memory_format=torch.channels_last)
    if not (launch.has_large_tiles and usual and whole and channels_last):
        return False
    tile = tiles.choose("window", launch.limits, layer.out_channels, layer.in_channels)
    boxes = _Boxes(layer, batch * size[0] * size[1], size, tile.m)
    programs, padded = boxes.count * (layer.out_channels // tile.n), triton.cdiv(batch, boxes.images) * boxes.images
    return min(programs / launch.limits.processors, batch / padded) >= LEAST_USE


def forward(launch: Launcher, layer: nn.Conv2d, x: Tensor, size: Size, weight: Tensor) -> tuple[Tensor, Tensor, Size]:
    """The convolution's output, its moments and its size."""
    outputs, inputs = weight.shape[:2]
    tile = tiles.choose("window", launch.limits, outputs, inputs)
    boxes = _Boxes(layer, len(x), size, tile.m)
    y, sums = launch.empty(len(x) // boxes.stride**2, outputs), new_sums(launch, outputs)
    weights = TensorDescriptor.from_tensor(_matrix(weight), [tile.n, tile.k])
    args = (boxes.of(x, tile.k, boxes.stride), weights, boxes.of(y, tile.n), sums, boxes.batch, *boxes.size)
    options = {"N": outputs, "K": inputs, "STRIDE": boxes.stride, **tile.options()}
    launch(_window, (boxes.count * (outputs // tile.n),), *args, **options)
    return y, sums, boxes.size


def backward(
    launch: Launcher, layer: nn.Conv2d, g: Tensor, size: Size, weight: Tensor, y: Tensor, table: Tensor
) -> tuple[Tensor, Tensor]:
    """The gradient of the input, which is relu(norm(y)), and that BatchNorm's reduction."""
    outputs, inputs = weight.shape[:2]
    tile = tiles.choose("window" if layer.stride == (1, 1) else "window_strided", launch.limits, inputs, outputs)
    boxes = _Boxes(layer, len(y), size, tile.m)
    out, sums = launch.empty(*y.shape), new_sums(launch, inputs)
    weights = TensorDescriptor.from_tensor(_matrix(weight), [tile.k, tile.n])
    args = (boxes.of(g, tile.k), weights, *(boxes.of(each, tile.n, boxes.stride) for each in (out, y)), table, sums)
    options = {"N": inputs, "K": outputs, "STRIDE": boxes.stride, **tile.options()}
    launch(_window_backward, (boxes.count * (inputs // tile.n), boxes.stride**2), *args, *boxes.size, **options)
    return out, sums


def weight_gradient(launch: Launcher, layer: nn.Conv2d, g: Tensor, x: Tensor, size: Size, out: Tensor) -> None:
    """`out` must hold zeros."""
    outputs, inputs = out.shape[:2]
    tile = tiles.choose("window_outer", launch.limits, inputs, m=outputs)
    boxes, grid = _Boxes(layer, len(x), size, tile.k), (outputs // tile.m, 9 * inputs // tile.n)
    splits = max(1, min(launch.limits.processors * tile.waves // (grid[0] * grid[1]), boxes.count))
    args = (boxes.of(g, tile.m), boxes.of(x, tile.n, boxes.stride), _matrix(out), boxes.count, inputs)
    options = {"H": boxes.size[0], "W": boxes.size[1], "STRIDE": boxes.stride, **tile.options()}
    launch(_window_outer, (*grid, splits), *args, **options)
