"""A ResNet from its images to its pooled features, forward and backward, as a sequence of launches.

Activations are [pixels, channels] matrices in the compute type. The convolutions that no kernel of ours suits stay with
the vendor's library.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from insights.workloads.kernels.fused import Fused
from insights.workloads.kernels.launch import Pending
from insights.workloads.network.optimizers import HasSGD

from . import conv, fold, joined, norm, pool, structure, window
from .common import Size
from .flat import Flat, FlatSGD
from .fold import Folded
from .outer import outer

UNFINISHED = 12  # weight gradients that may lag behind. More are a little faster, and hold more memory


class _Input(NamedTuple):
    """A block's input."""

    x: Tensor
    size: Size
    bits: Tensor | None = None  # the mask of the ReLU that made it
    squeezed: tuple[Tensor, Tensor] | None = None  # conv1's output and its moments, if the last block made them


class _Gradient(NamedTuple):
    """The gradient before a block's last ReLU."""

    g: Tensor
    sums: Tensor  # of its columns
    multiplied: bool = False  # whether conv3's weight gradient holds g^T a already


@dataclass
class _Saved:
    """What a block's backward pass needs. Each y is a convolution's output and a1 is relu(bn1(y1))."""

    block: Any
    given: _Input
    out_size: Size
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


class FusedResNet(Fused, HasSGD):
    """For a model in which `structure.lack` finds nothing. float32 means TF32."""

    def __init__(self, model: Any, dtype: torch.dtype, early: bool) -> None:
        super().__init__(model, dtype, early)
        self._flat, blocks = Flat(model), structure.blocks(model)
        self._spans = dict(zip(blocks, self._flat.spans(blocks), strict=True))
        self._largest_batch = 0

    def sgd(self, rate: float, momentum: float) -> FlatSGD:
        return FlatSGD(self.launch, self._flat, list(self.parameters()), rate, momentum)

    def forward(self, images: Tensor) -> Tensor:
        if not self.model.training or images.requires_grad:
            raise ValueError("the fused kernels train only, and give no gradient for the images")
        self._flat.require_in_place()
        counts = [count for name, count in self.named_buffers() if name.endswith("num_batches_tracked")]
        counting = self.launch.aside(torch._foreach_add_, counts, 1)
        pooled = self.differentiable(self._trunk_parameters(), images)
        counting.result()
        return self.model.fc(pooled)

    def forward_pass(self, *inputs: Tensor) -> Tensor:
        launch, blocks = self.launch, structure.blocks(self.model)
        self._largest_batch, values = max(self._largest_batch, len(inputs[0])), self._flat.values
        self._weights = values if values.dtype == launch.dtype else launch.empty(len(values))
        self._flat.gradients = torch.empty_like(values)
        preparing = launch.aside(self._prepare, blocks[0])
        given = self._folded_stem(inputs[0]) if structure.has_small_stem(self.model) else self._stem(inputs[0])
        preparing.result()
        for block, following in zip(blocks, [*blocks[1:], None], strict=True):
            given = self._block(block, following, given)
        self._saved.append(given)
        return given.x.view(len(inputs[0]), -1, given.x.shape[1]).mean(1)

    def backward_pass(self, g: Tensor) -> dict[Tensor, Tensor]:
        self._unfinished: list[Pending[Any]] = []
        gradient = _Gradient(*pool.spread(self.launch, g, *self._saved.pop()[:2]))
        while len(self._saved) > 1:
            gradient = self._block_backward(self._saved.pop(), gradient)
        if structure.has_small_stem(self.model):
            self._folded_stem_backward(gradient, self._saved.pop())
        else:
            self._stem_backward(gradient.g, *self._saved.pop())
        self._finish(leave=0)
        del self._weights
        return {parameter: self._flat.part(self._flat.gradients, parameter) for parameter in self._trunk_parameters()}

    def _folded_stem(self, images: Tensor) -> _Input:
        launch, size = self.launch, (images.shape[2], images.shape[3])
        patches = norm.patches(launch, _as_matrix(images), size)
        master = nn.functional.pad(self.model.conv1.weight.permute(0, 2, 3, 1).flatten(1), (0, 5))
        self._saved.append(folded := fold.forward(launch, patches, master, master.to(launch.dtype), self.model.bn1))
        x, bits = conv.expand(launch, folded, None)
        return _Input(x, size, bits)

    def _folded_stem_backward(self, gradient: _Gradient, folded: Folded) -> None:
        product = outer(self.launch, gradient.g, folded.inputs)
        fold.backward(self.launch, folded, product, gradient.sums, self._gradients(self.model.bn1))
        self._gradients(self.model.conv1)[0].permute(0, 2, 3, 1).copy_(product[:, :27].unflatten(1, (3, 3, 3)))

    def _stem(self, images: Tensor) -> _Input:
        launch, model = self.launch, self.model
        images = images.to(launch.dtype, memory_format=torch.channels_last)
        weight = model.conv1.weight.to(launch.dtype)
        y, sums, size = self._convolve(model.conv1, images, weight)
        a, table = norm.normalise(launch, y, sums, model.bn1)
        pools = isinstance(model.maxpool, nn.MaxPool2d)
        a, choices, out_size = pool.forward(launch, a, size) if pools else (a, None, size)
        self._saved.append((images, y, table, choices, size))
        return _Input(a, out_size)

    def _stem_backward(self, g: Tensor, images: Tensor, y: Tensor, table: Tensor, choices: Any, size: Size) -> None:
        if choices is not None:
            g = pool.backward(self.launch, g, choices, y, size)
        norm.backward(self.launch, g, y, table, self._gradients(self.model.bn1))
        self._weight_gradient(self.model.conv1, _as_images(g, size), images)

    def _block(self, block: Any, following: Any, given: _Input) -> _Input:
        launch, x, size = self.launch, given.x, given.size
        projection = launch.aside(self._project, block.downsample, x, size) if block.downsample else None
        y1, sums = given.squeezed or conv.squeeze(launch, x, self._weight(block.conv1))
        a1, table1 = norm.normalise(launch, y1, sums, block.bn1)
        if self._suits_window(block, size):
            y2, sums, out_size = window.forward(launch, block.conv2, a1, size, self._weight(block.conv2))
        else:
            y2, sums, out_size = self._convolve(block.conv2, _as_images(a1, size), self._weight(block.conv2))
        if len(y2) == 1:
            raise ValueError("BatchNorm needs more than one value for each channel")
        a2, table2 = norm.normalise_centred(launch, y2, sums, block.bn2)
        # Folding leaves most of the GPU idle.
        preparing = launch.aside(self._prepare, following) if following else Pending(None)
        main = self._fold(a2, block.conv3, block.bn3)
        preparing.result()
        shortcut = projection.result() if projection else None
        self._saved.append(_Saved(block, given, out_size, y1, table1, a1, y2, table2, main, shortcut))
        widths = [folded.inputs.shape[1] for folded in (main, shortcut) if folded]
        if following and joined.suits(launch, following.conv1.out_channels, *widths):
            out, bits, squeezed = joined.expand_squeeze(launch, main, shortcut or x, self._weight(following.conv1))
            return _Input(out, out_size, bits, squeezed)
        out, bits = conv.expand(launch, main, shortcut or x)
        return _Input(out, out_size, bits)

    def _block_backward(self, saved: _Saved, gradient: _Gradient) -> _Gradient:
        """Returns the previous block's."""
        launch, block, x = self.launch, saved.block, saved.given.x
        skip = Pending(gradient.g)
        if saved.shortcut:
            skip = launch.aside(self._project_backward, block.downsample, saved.shortcut, gradient)
        feedback = self._unfold(block.conv3, block.bn3, saved.main, gradient)
        g2, sums = conv.expand_backward(launch, gradient.g, saved.main, feedback, saved.y2, saved.table2)
        norm.backward(launch, g2, saved.y2, saved.table2, self._gradients(block.bn2), sums)

        g1, sums = self._conv2_backward(saved, g2)
        norm.backward(launch, g1, saved.y1, saved.table1, self._gradients(block.bn1), sums)
        previous = self._squeeze_backward(saved, g1, skip.result())
        self._unfinished.append(launch.aside(outer, launch, g1, x, *self._gradients(block.conv1)))
        self._finish(leave=UNFINISHED)
        return previous

    def _conv2_backward(self, saved: _Saved, g: Tensor) -> tuple[Tensor, Tensor | None]:
        """The input's gradient, and bn1's reduction if that came with it.

        Nothing waits for weight gradients, so they fill the gaps between the other kernels.
        """
        launch, layer, size = self.launch, saved.block.conv2, saved.given.size
        if self._suits_window(saved.block, size):
            found = window.backward(launch, layer, g, size, self._weight(layer), saved.y1, saved.table1)
            args = (launch, layer, g, saved.a1, size, *self._gradients(layer))
            self._unfinished.append(launch.aside(window.weight_gradient, *args))
            return found
        operands = (layer, _as_images(g, saved.out_size), _as_images(saved.a1, size))
        images = self._convolve_backward(*operands, for_input=True)
        self._unfinished.append(launch.aside(self._weight_gradient, *operands))
        return _as_matrix(images), None

    def _squeeze_backward(self, saved: _Saved, g: Tensor, skip: Tensor) -> _Gradient:
        launch, block, bits, before = self.launch, saved.block, saved.given.bits, self._saved[-1]
        args = (launch, g, self._weight(block.conv1), skip, saved.given.size, block.conv2.stride[0])
        if isinstance(before, _Saved) and joined.suits(launch, g.shape[1], before.main.inputs.shape[1]):
            assert bits is not None
            product = self._gradients(before.block.conv3)[0]
            return _Gradient(*joined.squeeze_backward_outer(*args, bits, before.main.inputs, product), multiplied=True)
        return _Gradient(*conv.squeeze_backward(*args, bits))

    def _prepare(self, block: Any) -> None:
        """Cast this block's weights, and clear its gradients."""
        span = self._spans[block]
        self._flat.gradients[span].zero_()
        if self._weights is not self._flat.values:
            self._weights[span].copy_(self._flat.values[span])

    def _suits_window(self, block: Any, size: Size) -> bool:
        """By the largest batch, so that an epoch's short last one compiles nothing."""
        return window.suits(self.launch, block.conv2, self._largest_batch, size)

    def _trunk_parameters(self) -> list[nn.Parameter]:
        layers = (self.model.conv1, self.model.bn1, *structure.blocks(self.model))
        return [parameter for layer in layers for parameter in layer.parameters()]

    def _part(self, buffer: Tensor, parameter: Tensor) -> Tensor:
        """Those of 1x1 convolutions as matrices."""
        part = self._flat.part(buffer, parameter)
        return part.flatten(1) if part.shape[2:] == (1, 1) else part

    def _weight(self, layer: nn.Conv2d) -> Tensor:
        """This step's, in the compute type."""
        return self._part(self._weights, layer.weight)

    def _gradients(self, layer: nn.Module) -> list[Tensor]:
        """Where its parameters' gradients go. They start as zeros."""
        return [self._part(self._flat.gradients, parameter) for parameter in layer.parameters()]

    def _fold(self, a: norm.Centred, layer: nn.Conv2d, batch_norm: nn.BatchNorm2d) -> Folded:
        return fold.forward(self.launch, a, layer.weight.flatten(1), self._weight(layer), batch_norm)

    def _unfold(self, layer: nn.Conv2d, batch_norm: nn.Module, folded: Folded, gradient: _Gradient) -> fold.Feedback:
        (product,) = self._gradients(layer)
        if not gradient.multiplied:
            outer(self.launch, gradient.g, folded.inputs, product)
        terms = fold.backward(self.launch, folded, product, gradient.sums, self._gradients(batch_norm))
        return fold.feed_back(self.launch, folded, terms)

    def _project(self, layers: Any, x: Tensor, size: Size) -> Folded:
        return self._fold(norm.subsample(self.launch, x, size, layers[0].stride[0]), *layers)

    def _project_backward(self, layers: Any, folded: Folded, gradient: _Gradient) -> Tensor:
        feedback = self._unfold(layers[0], layers[1], folded, gradient._replace(multiplied=False))
        return conv.expand_backward(self.launch, gradient.g, folded, feedback)[0]

    def _convolve(self, layer: nn.Conv2d, images: Tensor, weight: Tensor) -> tuple[Tensor, Tensor, Size]:
        """By the library: the output, its moments and its size."""
        out = nn.functional.conv2d(images, weight, None, layer.stride, layer.padding, layer.dilation)
        y = _as_matrix(out)
        return y, norm.moments(self.launch, y), (out.shape[2], out.shape[3])

    def _convolve_backward(self, layer: nn.Conv2d, g: Tensor, images: Tensor, for_input: bool) -> Tensor:
        geometry = (layer.stride, layer.padding, layer.dilation, False, (0, 0), 1)
        wanted, weight = (for_input, not for_input, False), self._flat.part(self._weights, layer.weight)
        return torch.ops.aten.convolution_backward(g, images, weight, None, *geometry, wanted)[0 if for_input else 1]

    def _weight_gradient(self, layer: nn.Conv2d, g: Tensor, images: Tensor) -> None:
        (target,) = self._gradients(layer)
        target.copy_(self._convolve_backward(layer, g, images, for_input=False).view_as(target))

    def _finish(self, leave: int) -> None:
        """Wait for all but the latest weight gradients, which releases their inputs."""
        while len(self._unfinished) > leave:
            self._unfinished.pop(0).result()
