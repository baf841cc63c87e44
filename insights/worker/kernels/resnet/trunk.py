"""A ResNet from its images to its pooled features, forward and backward, as a sequence of launches.

Activations are [pixels, channels] matrices in the compute type. The 3x3 convolutions stay with the vendor's library.
"""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from . import conv, fold, norm
from .fold import Folded
from .launch import Launcher, Pending
from .outer import outer

Size = tuple[int, int]


@dataclass
class _Saved:
    """What a block's backward pass needs. Each y is a convolution's output and a1 is relu(bn1(y1))."""

    block: Any
    size: Size
    out_size: Size
    x: Tensor
    x_bits: Tensor | None
    y1: Tensor
    table1: Tensor
    a1: Tensor
    y2: Tensor
    table2: Tensor
    main: Folded
    shortcut: Folded | None


def _as_images(matrix: Tensor, size: Size) -> Tensor:
    return matrix.view(-1, *size, matrix.shape[1]).permute(0, 3, 1, 2)


def _as_matrix(images: Tensor) -> Tensor:
    return images.permute(0, 2, 3, 1).contiguous().view(-1, images.shape[1])


def _size(images: Tensor) -> Size:
    if images.numel() == images.shape[1]:
        raise ValueError("BatchNorm needs more than one value for each channel")
    return images.shape[2], images.shape[3]


class Pass:
    """One forward pass and the backward pass that belongs to it."""

    def __init__(self, launch: Launcher, model: Any, blocks: list[Any]) -> None:
        self._launch, self._model, self._blocks = launch, model, blocks
        self._saved: list[_Saved] = []
        self._gradients: dict[Tensor, Tensor] = {}
        self._unfinished: list[tuple[nn.Conv2d, Pending[Tensor]]] = []

    def forward(self, images: Tensor) -> Tensor:
        launch, stem = self._launch, self._model.conv1
        launch.begin()
        self._weights = self._cast([stem])
        others = launch.aside(self._cast, [m for b in self._blocks for m in b.modules() if isinstance(m, nn.Conv2d)])
        self._images = images.to(launch.dtype, memory_format=torch.channels_last)
        self._y, size = self._convolve(stem, self._images)
        x, self._table = norm.normalise(launch, self._y, norm.moments(launch, self._y), self._model.bn1)
        self._weights |= others.result()
        bits = None
        for block in self._blocks:
            x, bits, size = self._block(block, x, bits, size)
        self._out = x.view(len(images), -1, x.shape[1])
        return self._out.mean(1)

    def backward(self, d_pooled: Tensor) -> dict[Tensor, Tensor]:
        """Every parameter's gradient, in FP32. Activations are released on the way."""
        if not self._saved:
            raise RuntimeError("the fused kernels allow one backward pass for each forward pass")
        launch, stem, size = self._launch, self._model.conv1, self._saved[0].size
        launch.begin()
        spread = (d_pooled / self._out.shape[1])[:, None].expand_as(self._out)
        g = torch.ops.aten.threshold_backward(spread, self._out, 0).contiguous().flatten(0, 1)
        sums = launch.sums(g.shape[1])
        sums[0, 0] = g.sum(0, dtype=torch.float32)
        while self._saved:
            g, sums = self._block_backward(self._saved.pop(), g, sums)
        self._keep([self._model.bn1], norm.backward(launch, g, self._y, self._table))
        self._keep([stem], [self._weight_gradient(stem, _as_images(g, size), self._images)])
        self._finish(leave=0)
        gradients, self._gradients = self._gradients, {}
        del self._out, self._y, self._weights
        return gradients

    def _block(self, block: Any, x: Tensor, bits: Tensor | None, size: Size) -> tuple[Tensor, Tensor, Size]:
        launch = self._launch
        projection = launch.aside(self._project, block.downsample, x, size) if block.downsample else None
        y1, sums = conv.squeeze(launch, x, self._weights[block.conv1])
        a1, table1 = norm.normalise(launch, y1, sums, block.bn1)
        y2, out_size = self._convolve(block.conv2, _as_images(a1, size))
        a2, table2 = norm.normalise_centred(launch, y2, norm.moments(launch, y2), block.bn2)
        main = self._fold(a2, block.conv3, block.bn3)
        shortcut = projection.result() if projection else None
        self._saved.append(_Saved(block, size, out_size, x, bits, y1, table1, a1, y2, table2, main, shortcut))
        return *conv.expand(launch, main, shortcut or x), out_size

    def _block_backward(self, saved: _Saved, g: Tensor, sums: Tensor) -> tuple[Tensor, Tensor]:
        """`g` is the gradient before the block's last ReLU, `sums` its column sums. Returns the previous block's."""
        launch, block = self._launch, saved.block
        skip = Pending(g)
        if saved.shortcut:
            skip = launch.aside(self._project_backward, block.downsample, saved.shortcut, g, sums)
        feedback, gradients = fold.backward(launch, saved.main, outer(launch, g, saved.main.inputs), sums)
        self._keep([block.conv3, block.bn3], gradients)
        g2, sums2 = conv.expand_backward(launch, g, saved.main, feedback, saved.y2, saved.table2)
        self._keep([block.bn2], norm.backward(launch, g2, saved.y2, saved.table2, sums2))

        operands = (block.conv2, _as_images(g2, saved.out_size), _as_images(saved.a1, saved.size))
        g1 = _as_matrix(self._convolve_backward(*operands, for_input=True))
        # Nothing waits for weight gradients, so they fill the gaps between the other kernels.
        self._unfinished.append((block.conv2, launch.aside(self._weight_gradient, *operands)))
        self._keep([block.bn1], norm.backward(launch, g1, saved.y1, saved.table1))
        weight, stride = self._weights[block.conv1], block.conv2.stride[0]
        previous = conv.squeeze_backward(launch, g1, weight, skip.result(), saved.size, stride, saved.x_bits)
        self._unfinished.append((block.conv1, launch.aside(outer, launch, g1, saved.x)))
        self._finish(leave=2)
        return previous

    def _cast(self, layers: list[nn.Conv2d]) -> dict[nn.Conv2d, Tensor]:
        """This step's weights in the compute type; those of 1x1 convolutions as matrices."""
        weights = [layer.weight.flatten(1) if layer.kernel_size == (1, 1) else layer.weight for layer in layers]
        if self._launch.dtype != torch.float32:
            masters, weights = weights, [torch.empty_like(weight, dtype=self._launch.dtype) for weight in weights]
            torch._foreach_copy_(weights, masters)
        return dict(zip(layers, weights, strict=True))

    def _fold(self, a: norm.Centred, layer: nn.Conv2d, batch_norm: nn.BatchNorm2d) -> Folded:
        return fold.forward(self._launch, a, layer.weight.flatten(1), self._weights[layer], batch_norm)

    def _project(self, layers: Any, x: Tensor, size: Size) -> Folded:
        return self._fold(norm.subsample(self._launch, x, size, layers[0].stride[0]), *layers)

    def _project_backward(self, layers: Any, folded: Folded, g: Tensor, sums: Tensor) -> Tensor:
        feedback, gradients = fold.backward(self._launch, folded, outer(self._launch, g, folded.inputs), sums)
        self._keep(list(layers), gradients)
        return conv.expand_backward(self._launch, g, folded, feedback)[0]

    def _convolve(self, layer: nn.Conv2d, images: Tensor) -> tuple[Tensor, Size]:
        out = nn.functional.conv2d(images, self._weights[layer], None, layer.stride, layer.padding, layer.dilation)
        return _as_matrix(out), _size(out)

    def _convolve_backward(self, layer: nn.Conv2d, g: Tensor, images: Tensor, for_input: bool) -> Tensor:
        geometry = (layer.stride, layer.padding, layer.dilation, False, (0, 0), 1)
        wanted = (for_input, not for_input, False)
        gradients = torch.ops.aten.convolution_backward(g, images, self._weights[layer], None, *geometry, wanted)
        return gradients[0 if for_input else 1]

    def _weight_gradient(self, layer: nn.Conv2d, g: Tensor, images: Tensor) -> Tensor:
        return self._convolve_backward(layer, g, images, for_input=False).float()

    def _finish(self, leave: int) -> None:
        """Wait for all but the latest weight gradients, which releases their inputs."""
        while len(self._unfinished) > leave:
            layer, pending = self._unfinished.pop(0)
            self._keep([layer], [pending.result()])

    def _keep(self, layers: list[nn.Module], gradients: list[Tensor]) -> None:
        for parameter, gradient in zip((p for layer in layers for p in layer.parameters()), gradients, strict=True):
            # With the parameter's own strides, autograd adopts the tensor instead of copying it.
            matrix = gradient.dim() == 2
            self._gradients[parameter] = (
                gradient.as_strided(parameter.shape, parameter.stride()) if matrix else gradient
            )
