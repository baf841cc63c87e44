"""The fused kernels against PyTorch's own layers in float64: on the GPU if there is one, else in Triton's interpreter.

Triton reads TRITON_INTERPRET when it is first imported, so the kernels run in a process of their own.
"""

import copy
import importlib.util
import multiprocessing
import sys
from concurrent.futures import ProcessPoolExecutor
from types import SimpleNamespace

import pytest
import torch
from torch import nn

pytestmark = pytest.mark.skipif(importlib.util.find_spec("triton") is None, reason="Triton is not installed")

GPU = torch.cuda.is_available()
DEVICE = torch.device("cuda", 0) if GPU else torch.device("cpu")
# On a GPU, FP32 products are TF32, and a few flipped ReLUs dominate the gradients' error.
VALUES, GRADIENTS = (3e-3, 0.15) if GPU else (2e-5, 2e-4)


def release(package):
    return tuple(int(part) for part in importlib.import_module(package).__version__.split(".")[:2])


@pytest.fixture(scope="module")
def run():
    if release("triton") < (3, 4):
        pytest.skip("the kernels need Triton 3.4")
    if not GPU and release("triton") < (3, 7) and release("numpy") >= (2, 4):
        pytest.skip("this Triton's interpreter needs NumPy below 2.4")
    with ProcessPoolExecutor(1, mp_context=multiprocessing.get_context("spawn")) as pool:
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("TRITON_INTERPRET", "0" if GPU else "1")
            patch.setenv("OMP_NUM_THREADS", "1")
            pool.submit(int).result()
        yield lambda function, *args, **options: pool.submit(function, *args, **options).result()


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


def error(value, reference):
    return ((value.cpu().double() - reference).norm() / reference.norm()).item()


def step(model, images, dtype, scale=1.0):
    model.zero_grad()
    with torch.autocast(images.device.type, dtype, enabled=dtype.itemsize == 2):
        logits = model(images)
        loss = nn.functional.cross_entropy(logits, torch.arange(len(images), device=images.device) % 10)
    (loss * scale).backward()
    return logits.detach()


def step_errors(batch, size, dtype=torch.float32, scale=1.0, offset=0.0, steps=1):
    """The relative errors of the logits, of the worst gradient and of the worst buffer."""
    from insights.worker.kernels.resnet import fuse

    model = tiny_resnet()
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


def norm_errors(rows, mean, from_product):
    """One BatchNorm + ReLU alone: the errors of its output, running variance and three gradients."""
    from insights.worker.kernels.resnet import conv, norm
    from insights.worker.kernels.resnet.launch import Launcher

    torch.manual_seed(0)
    launch, layer = Launcher(DEVICE, torch.float32), nn.BatchNorm2d(32, momentum=1.0).to(DEVICE)
    reference = copy.deepcopy(layer).cpu().double()
    y, g = torch.randn(rows, 32, device=DEVICE) + mean, torch.randn(rows, 32, device=DEVICE)
    y, sums = conv.squeeze(launch, y, torch.eye(32, device=DEVICE)) if from_product else (y, norm.moments(launch, y))
    exact = y.cpu().double().requires_grad_()
    expected = reference(exact[:, :, None, None]).relu().flatten(1)
    expected.backward(g.cpu().double())
    out, table = norm.normalise(launch, y, sums, layer)
    d_gain, d_bias = norm.backward(launch, g, y, table)
    pairs = {
        "output": (out, expected),
        "variance": (layer.running_var, reference.running_var),
        "input": (g, exact.grad),
        "gain": (d_gain, reference.weight.grad),
        "bias": (d_bias, reference.bias.grad),
    }
    return {name: error(*pair) for name, pair in pairs.items()}


def stem_gradient_is_finite(scale):
    from insights.worker.kernels.resnet import fuse

    model = tiny_resnet()
    step(fuse(model, torch.float16), torch.randn(2, 3, 4, 4, device=DEVICE), torch.float16, scale)
    return model.conv1.weight.grad.isfinite().all().item()


def fuse_changed(path, value):
    from insights.worker.kernels.resnet import fuse

    model = tiny_resnet()
    parent, _, name = path.rpartition(".")
    setattr(model.get_submodule(parent), name, value)
    fuse(model, torch.float32)(torch.randn(2, 3, 4, 4, device=DEVICE))


@pytest.mark.parametrize("from_product", [False, True])
@pytest.mark.parametrize("rows", [3, 777])
def test_batch_norm_matches_pytorch_at_odd_sizes(run, rows, from_product):
    assert all(value < 1e-4 for value in run(norm_errors, rows, 0.5, from_product).values())


@pytest.mark.parametrize("from_product", [False, True])
def test_variance_stays_accurate_when_the_mean_is_a_thousand_spreads(run, from_product):
    errors = run(norm_errors, 777, 1000.0, from_product)
    assert errors["variance"] < 1e-4  # plain FP32 moments are about 10% off
    assert errors["output"] < 2e-4


@pytest.mark.parametrize(("batch", "size", "steps"), [(1, (6, 6), 2), (5, (7, 5), 1)])
def test_steps_match_pytorch_at_odd_sizes_while_the_weights_change(run, batch, size, steps):
    logits, gradients, buffers = run(step_errors, batch, size, steps=steps)
    assert logits < VALUES
    assert gradients < GRADIENTS
    assert buffers < VALUES


def test_folded_statistics_stay_accurate_when_their_inputs_have_a_large_mean(run):
    logits, _, buffers = run(step_errors, 3, (6, 6), offset=300.0)
    assert max(logits, buffers) < (0.1 if GPU else 2e-4)


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float16, 4e-3), (torch.bfloat16, 3e-2)])
def test_a_half_precision_step_matches_pytorch_under_loss_scaling(run, dtype, tolerance):
    if dtype == torch.bfloat16 and not (GPU and torch.cuda.is_bf16_supported(including_emulation=False)):
        pytest.skip("BF16 products need a GPU that has them")
    logits, gradients, buffers = run(step_errors, 3, (7, 7), dtype, scale=1024.0)
    assert max(logits, buffers) < tolerance
    assert gradients < 2.5 * tolerance**0.5  # the share of flipped ReLUs grows with the rounding error


def test_an_overflow_reaches_the_gradients_for_the_scaler_to_see(run):
    assert run(stem_gradient_is_finite, 1.0)
    assert not run(stem_gradient_is_finite, 1e7)


@pytest.mark.parametrize(
    ("path", "value", "reason"),
    [
        ("maxpool", nn.MaxPool2d(2), "max-pooling"),
        ("layer1.0.conv2.groups", 2, "groups"),
        ("bn1.momentum", None, "momentum"),
        ("training", False, "train only"),
    ],
)
def test_a_model_that_the_kernels_would_get_wrong_is_refused(run, path, value, reason):
    with pytest.raises(ValueError, match=reason):
        run(fuse_changed, path, value)


def test_an_old_triton_is_named_with_the_fix(monkeypatch):
    from insights.worker.kernels.resnet import fuse

    monkeypatch.setitem(sys.modules, "triton", SimpleNamespace(__version__="3.0.0"))
    with pytest.raises(ImportError, match=r"this is 3\.0\.0\. Install torch 2\.8"):
        fuse(nn.Identity(), torch.float16)
