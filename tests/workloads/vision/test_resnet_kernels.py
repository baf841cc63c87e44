"""A ResNet on our kernels against PyTorch's own layers in float64."""

import copy
from dataclasses import replace
from unittest import mock

import pytest
import timm
import torch
import torchvision
from interpreting import BF16, DEVICE, EARLY, GPU, error, peak
from torch import nn

from insights.datasets.opening import open_dataset
from insights.workloads.network.network import Network
from insights.workloads.network.step import LOSS_SCALE, Step
from insights.workloads.vision.kernels import structure

EXACT_VALUES, EXACT_GRADIENTS = 2e-5, 2e-4
# On a GPU, FP32 products are TF32, and a few flipped ReLUs dominate the gradients' error.
VALUES, GRADIENTS = (3e-3, 0.15) if GPU else (EXACT_VALUES, EXACT_GRADIENTS)


def fuse(model, dtype):
    from insights.workloads.vision.kernels.trunk import FusedResNet

    assert structure.lack(model) is None
    return FusedResNet(model, dtype, EARLY)


def fuse_as_on_an_h100(model, dtype):
    """The interpreter runs that GPU's half-precision kernels in FP32, which checks them closely."""
    fused = fuse(model, dtype)
    if not GPU:
        fused.launch.copies_tiles, fused.launch.limits = True, replace(fused.launch.limits, item_bytes=2, processors=3)
    return fused


def tiny_resnet():
    """A projected, an identity and a strided block, with no gain or bias at its default."""
    from torchvision.models.resnet import Bottleneck, ResNet

    def block(inputs, width, stride):
        shortcut = nn.Sequential(nn.Conv2d(inputs, 4 * width, 1, stride, bias=False), nn.BatchNorm2d(4 * width))
        return Bottleneck(inputs, width, stride, shortcut if stride > 1 or inputs != 4 * width else None)

    torch.manual_seed(0)
    model = ResNet(Bottleneck, [1, 1, 1, 1], width_per_group=1)
    model.conv1, model.bn1, model.maxpool = (
        nn.Conv2d(3, 16, 3, padding=1, bias=False),
        nn.BatchNorm2d(16),
        nn.Identity(),
    )
    model.layer1 = nn.Sequential(block(16, 16, 1), block(64, 16, 1))
    model.layer2 = nn.Sequential(block(64, 32, 2))
    model.layer3, model.layer4, model.fc = nn.Sequential(), nn.Sequential(), nn.Linear(128, 10)
    for layer in model.modules():
        if isinstance(layer, nn.BatchNorm2d):
            nn.init.uniform_(layer.weight, 0.5, 1.5)
            nn.init.normal_(layer.bias, std=0.3)
            layer.weight.data[::5] *= -1
    return model.to(DEVICE, memory_format=torch.channels_last)


def tiny_timm_resnet(*_, num_classes=10, **__):
    """With the usual stem: a 7x7 convolution and a max-pool."""
    torch.manual_seed(0)
    model = timm.models.ResNet(timm.models.resnet.Bottleneck, (1,) * 4, num_classes, zero_init_last=False)
    model.layer1[0] = timm.models.resnet.Bottleneck(64, 16)
    model.layer2, model.layer3, model.layer4 = nn.Sequential(), nn.Sequential(), nn.Sequential()
    model.fc = nn.Linear(64, num_classes)
    return model


def step(model, images, dtype, scale=1.0):
    model.zero_grad()
    with torch.autocast(images.device.type, dtype, enabled=dtype.itemsize == 2):
        logits = model(images)
        loss = nn.functional.cross_entropy(logits, torch.arange(len(images), device=images.device) % 10)
    (loss * scale).backward()
    return logits.detach()


def step_errors(batch, size, dtype=torch.float32, scale=1.0, offset=0.0, steps=1, build=tiny_resnet, fuse=fuse):
    """The relative errors of the logits, of the worst gradient and of the worst buffer."""
    model = build().to(DEVICE, memory_format=torch.channels_last)
    if offset:
        model.layer2[0].bn2.bias.data += offset
        model.layer1[1].bn3.bias.data += offset
    reference, fused = copy.deepcopy(model).cpu().double(), fuse(model, dtype)
    for _ in range(steps):
        for ours, theirs in zip(model.parameters(), reference.parameters(), strict=True):
            theirs.data.copy_(ours.data.mul_(1 + 0.1 * torch.randn_like(ours)))
        images = torch.randn(batch, 3, *size).to(memory_format=torch.channels_last)
        logits = step(fused, images.to(DEVICE), dtype, scale)
        expected = step(reference, images.double(), torch.float64, scale)
    assert [id(p) for p in fused.parameters()] == [id(p) for p in model.parameters()]
    assert all(p.grad.dtype == torch.float32 and p.grad.stride() == p.stride() for p in model.parameters())
    gradients = [error(a.grad, b.grad) for a, b in zip(model.parameters(), reference.parameters(), strict=True)]
    buffers = [error(a, b.double()) for a, b in zip(model.buffers(), reference.buffers(), strict=True)]
    return error(logits, expected), torch.tensor(gradients).max().item(), torch.tensor(buffers).max().item()


def large_kernel_errors(dtype):
    """Also the kernels that were launched. The 3x3 ones take a batch that does not fill one of their boxes."""
    from insights.workloads.kernels.launch import Launcher
    from insights.workloads.vision.kernels import window

    spy = mock.patch.object(Launcher, "__call__", autospec=True, side_effect=Launcher.__call__)
    with mock.patch.object(window, "LEAST_USE", 0), spy as launches:
        errors = step_errors(5, (4, 12), dtype, scale=1024.0, fuse=fuse_as_on_an_h100)
    return errors, {call.args[1].__name__ for call in launches.call_args_list}


def takes_window(batch, side, stride):
    from insights.workloads.kernels.launch import Limits
    from insights.workloads.vision.kernels import window

    h100 = mock.Mock(copies_tiles=True, limits=Limits(132, 227 * 1024, 2))
    layer = nn.Conv2d(512, 512, 3, stride, 1, device="meta").to(memory_format=torch.channels_last)
    return window.suits(h100, layer, batch, (side, side))


def norm_errors(rows, mean, from_product):
    """One BatchNorm + ReLU alone: the errors of its output, running variance and three gradients."""
    from insights.workloads.kernels.launch import Launcher
    from insights.workloads.vision.kernels import conv, norm

    torch.manual_seed(0)
    launch, layer = Launcher(DEVICE, torch.float32), nn.BatchNorm2d(32, momentum=1.0).to(DEVICE)
    reference = copy.deepcopy(layer).cpu().double()
    y, g = torch.randn(rows, 32, device=DEVICE) + mean, torch.randn(rows, 32, device=DEVICE)
    y, sums = conv.squeeze(launch, y, torch.eye(32, device=DEVICE)) if from_product else (y, norm.moments(launch, y))
    exact = y.cpu().double().requires_grad_()
    expected = reference(exact[:, :, None, None]).relu().flatten(1)
    expected.backward(g.cpu().double())
    out, table = norm.normalise(launch, y, sums, layer)
    d_gain, d_bias = torch.empty(2, 32, device=DEVICE)
    norm.backward(launch, g, y, table, [d_gain, d_bias])
    pairs = {
        "output": (out, expected),
        "variance": (layer.running_var, reference.running_var),
        "input": (g, exact.grad),
        "gain": (d_gain, reference.weight.grad),
        "bias": (d_bias, reference.bias.grad),
    }
    return {name: error(*pair) for name, pair in pairs.items()}


def stem_gradient_is_finite(scale):
    model = tiny_resnet()
    step(fuse(model, torch.float16), torch.randn(2, 3, 3, 3, device=DEVICE), torch.float16, scale)
    return model.conv1.weight.grad.isfinite().all().item()


def sgd_errors(momentum, scaled):
    """Against PyTorch's SGD and scaler, after steps of which two overflow: the worst weight's error and the skips."""
    from insights.workloads.kernels.launch import Launcher
    from insights.workloads.vision.kernels.flat import Flat, FlatSGD

    torch.manual_seed(0)
    ours = nn.Sequential(nn.Linear(61, 37), nn.Linear(37, 3)).to(DEVICE)
    theirs, flat = copy.deepcopy(ours), Flat(ours)
    optimizer = FlatSGD(Launcher(DEVICE, torch.float16, EARLY), flat, list(ours.parameters()), 0.1, momentum)
    pairs = (ours, optimizer), (theirs, torch.optim.SGD(theirs.parameters(), 0.1, momentum))
    steps = [Step(Network(module, (61,), 3), module, DEVICE, None) for module, _ in pairs]
    for each, (_, optimizer) in zip(steps, pairs, strict=True):
        each.learn(optimizer, torch.amp.GradScaler(DEVICE.type, LOSS_SCALE) if scaled else None)
    for fault in (torch.inf, 0.0, torch.nan, 0.0) if scaled else (0.0, 0.0):
        batch, flat.gradients = steps[0].network.noise(5, DEVICE), torch.zeros_like(flat.values)
        for each in steps:
            one_value = torch.tensor([0.0, 0.0, fault], device=DEVICE)
            with each.weights[-1].register_hook(one_value.add):
                each(batch)
    found, wanted = ([*each.weights, *each.gradients()] for each in steps)
    errors = [error(a, b.detach().cpu().double()) for a, b in zip(found, wanted, strict=True)]
    return torch.tensor(errors).max().item(), [each.skipped() for each in steps]


def misuse(how):
    fused, images = fuse(tiny_timm_resnet().to(DEVICE), torch.float32), torch.randn(2, 3, 2, 2, device=DEVICE)
    first = fused.train(how != "evaluate")(images)
    if how == "move":
        fused.model.fc.weight.data = fused.model.fc.weight.data.clone()
    fused(images)
    first.sum().backward()


@pytest.mark.slow
@pytest.mark.parametrize("from_product", [False, True])
@pytest.mark.parametrize("rows", [3, 777])
def test_batch_norm_matches_pytorch_at_odd_sizes(in_triton, rows, from_product):
    assert all(value < 1e-4 for value in in_triton(norm_errors, rows, 0.5, from_product).values())


@pytest.mark.slow
@pytest.mark.parametrize("from_product", [False, True])
def test_variance_stays_accurate_when_the_mean_is_a_thousand_spreads(in_triton, from_product):
    errors = in_triton(norm_errors, 777, 1000.0, from_product)
    assert errors["variance"] < 1e-4  # plain FP32 moments are about 10% off
    assert errors["output"] < 2e-4


@pytest.mark.slow
@pytest.mark.parametrize(("batch", "size", "steps"), [(1, (6, 6), 2), (5, (7, 5), 1)])
def test_steps_match_pytorch_at_odd_sizes_while_the_weights_change(without_tf32, batch, size, steps):
    logits, gradients, buffers = without_tf32(step_errors, batch, size, steps=steps)
    assert max(logits, buffers) < EXACT_VALUES
    assert gradients < EXACT_GRADIENTS


@pytest.mark.slow
def test_the_kernels_for_large_gpus_match_pytorch_at_odd_sizes(in_triton):
    dtype, values = (torch.float16, 4e-3) if GPU else (torch.float32, VALUES)
    (logits, gradients, buffers), launched = in_triton(large_kernel_errors, dtype)
    if GPU and "_window" not in launched:
        pytest.skip("this GPU has no room for them")
    assert {"_window", "_window_backward", "_window_outer", "_expand_squeeze", "_squeeze_backward_outer"} <= launched
    assert max(logits, buffers) < values
    assert gradients < GRADIENTS


@pytest.mark.slow
@pytest.mark.parametrize(
    ("batch", "side", "stride", "taken"),
    [(256, 4, 1, True), (256, 14, 2, True), (32, 4, 1, False), (32, 7, 1, False), (256, 7, 2, False)],
)
def test_the_library_keeps_the_3x3_convolutions_that_fill_no_gpu_or_no_box(in_triton, batch, side, stride, taken):
    assert in_triton(takes_window, batch, side, stride) == taken


@pytest.mark.slow
def test_the_usual_stem_matches_pytorch_at_odd_sizes(in_triton):
    logits, gradients, buffers = in_triton(step_errors, 3, (13, 18), build=tiny_timm_resnet)
    assert max(logits, buffers) < VALUES
    assert gradients < GRADIENTS


@pytest.mark.slow
def test_folded_statistics_stay_accurate_when_their_inputs_have_a_large_mean(in_triton):
    logits, _, buffers = in_triton(step_errors, 3, (6, 6), offset=300.0)
    assert max(logits, buffers) < (0.1 if GPU else 2e-4)


@pytest.mark.slow
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float16, 4e-3), BF16])
def test_a_half_precision_step_matches_pytorch_under_loss_scaling(in_triton, dtype, tolerance):
    logits, gradients, buffers = in_triton(step_errors, 3, (7, 7), dtype, scale=1024.0)
    assert max(logits, buffers) < tolerance
    assert gradients < 2.5 * tolerance**0.5  # the share of flipped ReLUs grows with the rounding error


@pytest.mark.slow
def test_an_overflow_reaches_the_gradients_for_the_scaler_to_see(in_triton):
    assert in_triton(stem_gradient_is_finite, 1.0)
    assert not in_triton(stem_gradient_is_finite, 1e7)


@pytest.mark.slow
@pytest.mark.parametrize(("momentum", "scaled"), [(0.0, True), (0.9, True), (0.9, False)])
def test_our_sgd_steps_and_skips_as_pytorch_does(in_triton, momentum, scaled):
    worst, skipped = in_triton(sgd_errors, momentum, scaled)
    assert worst < 1e-4
    assert skipped == [2 * scaled] * 2


@pytest.mark.slow
@pytest.mark.parametrize(
    ("how", "reason"), [("evaluate", "train only"), ("twice", "latest forward pass"), ("move", "have moved")]
)
def test_a_use_that_the_kernels_would_get_wrong_is_refused(in_triton, how, reason):
    with pytest.raises((ValueError, RuntimeError), match=reason):
        in_triton(misuse, how)


@pytest.mark.parametrize(
    ("name", "lack"),
    [
        *((f"{library}:resnet{depth}", None) for library in ("torchvision", "timm") for depth in (50, 101, 152)),
        ("torchvision:wide_resnet50_2", None),
        ("torchvision:resnet18", "bottleneck"),
        ("torchvision:vgg11", "bottleneck"),
        ("torchvision:resnext50_32x4d", "groups"),
        *((f"timm:{name}", "without") for name in ("resnet50d", "seresnet50", "resnetblur50", "resnet50_gn")),
    ],
)
def test_models_are_taken_by_their_structure(name, lack):
    library, _, name = name.partition(":")
    with torch.device("meta"):
        found = structure.lack((timm.create_model if library == "timm" else torchvision.models.get_model)(name))
    assert found is None if lack is None else lack in found


@pytest.mark.slow
def test_peak_trains_on_the_kernels_with_momentum_and_real_images(in_triton, photos):
    for folder in (photos / "train").iterdir():
        for file in list(folder.iterdir())[1:]:
            file.unlink()
    fields = {"model": "timm:resnet50", "input": "cifar10", "batch": 2, "momentum": 0.9, "epochs": 1}
    result = in_triton(peak, None, [("timm.create_model", tiny_timm_resnet)], images=open_dataset(photos), **fields)
    assert result.ok, result.error
    assert result.settings.kernels and result.check.replay.gradients < 0.1
    assert sum(block.count for block in result.blocks) == 3 and result.epoch.validation_accuracy is not None
