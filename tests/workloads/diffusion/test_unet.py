"""Our UNet against diffusers', and the counts of its parameters, operations and memory."""

import weakref

import pytest
import torch
from small_unet import CPU, SHAPE, built
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves
from torch.utils.flop_counter import FlopCounterMode

from benchmarks.bare_diffusion import diffusers_unet
from insights.workloads.diffusion import seeded, unet
from insights.workloads.diffusion.shape import MOST_SCORES, Shape
from insights.workloads.diffusion.specs import SDXL

META = torch.device("meta")


def theirs_of(shape):
    pytest.importorskip("diffusers")
    return diffusers_unet(shape)


def in_running_order(theirs):
    for level in (*theirs.down_blocks, theirs.mid_block, *theirs.up_blocks):
        attentions = list(getattr(level, "attentions", ()))
        for number, resnet in enumerate(level.resnets):
            yield from (resnet, *attentions[number : number + 1])
        yield from getattr(level, "downsamplers", None) or getattr(level, "upsamplers", None) or ()


def in_their_order(blocks):
    """One layer's parameters, as diffusers lists them."""
    first, last = blocks[0], blocks[-1]
    if isinstance(first, unet.NormConv):
        yield from (*first.parameters(), *last.parameters())
    elif isinstance(first, unet.Resample):
        yield from first.parameters()
    else:
        for name, parameter in blocks.named_parameters():
            yield from parameter.chunk(3 if "qkv" in name else 2 if "key_value" in name else 1)


@pytest.mark.slow
@torch.no_grad()
def test_it_gives_the_output_of_diffusers_with_the_same_weights():
    (ours, _), theirs = built(), theirs_of(SHAPE).eval()
    pairs = [
        ([theirs.time_embedding, theirs.add_embedding], ours.embedding.parameters()),
        ([theirs.conv_in], ours.first.parameters()),
        ([theirs.conv_norm_out, theirs.conv_out], ours.last.parameters()),
        *(([a], in_their_order(b)) for a, b in zip(in_running_order(theirs), ours.layers, strict=True)),
    ]
    for target in theirs.parameters():
        target.fill_(torch.nan)
    for modules, sources in pairs:
        for target, source in zip(torch.nn.ModuleList(modules).parameters(), sources, strict=True):
            assert target.shape == source.shape
            target.copy_(source)
    given = seeded.inputs(SHAPE, 2, torch.float32, CPU)
    extra = {"text_embeds": given.pooled, "time_ids": given.sizes}
    wanted = theirs(given.latents, given.timesteps, given.text, added_cond_kwargs=extra).sample
    assert wanted.std() > 0.3 and torch.allclose(ours(given), wanted, atol=1e-4)


@pytest.mark.slow
def test_version_one_has_the_parameters_of_sdxl():
    with META:
        models = unet.UNet(SDXL.shape), theirs_of(SDXL.shape)
    assert [sum(each.numel() for each in model.parameters()) for model in models] == [2_567_463_684] * 2
    assert SDXL.shape.parameters == 2_567_463_684


def on_meta(images, dtype=torch.float16, **options):
    with META:
        model = unet.UNet(Shape(), **options).to(dtype).requires_grad_(False)
    return model, seeded.inputs(Shape(), images, dtype, META)


@pytest.mark.slow
def test_the_operations_are_what_torch_counts():
    model, given = on_meta(1)
    with FlopCounterMode(display=False) as counter, sdpa_kernel(SDPBackend.MATH):
        model(given)
    assert counter.get_total_flops() == SDXL.shape.flops == 13_522_472_796_160


def test_attention_in_slices_gives_the_same_output():
    given = seeded.inputs(SHAPE, 1, torch.float32, CPU)
    assert torch.allclose(built(most_scores=3000)[0](given), built()[0](given), atol=1e-4)


class Allocations(TorchDispatchMode):
    """The most bytes that new tensors hold at once."""

    def __init__(self):
        super().__init__()
        self.live, self.peak = {}, 0

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        result = operator(*args, **kwargs or {})
        for storage in () if operator.is_view else (each.untyped_storage() for each in tree_leaves(result)):
            if id(storage) not in self.live:
                self.live[id(storage)] = storage.nbytes()
                weakref.finalize(storage, self.live.pop, id(storage))
        self.peak = max(self.peak, sum(self.live.values()))
        return result


@pytest.mark.slow
@pytest.mark.parametrize(("sliced", "images"), [(False, 1), (True, 1), (True, 3)])
def test_the_estimate_holds_the_tensors_of_a_step_at_its_real_size(monkeypatch, attention_in_fp32, sliced, images):
    if not sliced:  # a fused kernel holds nothing but its output
        monkeypatch.setattr(torch.nn.functional, "scaled_dot_product_attention", lambda q, k, v: torch.empty_like(q))
    model, given = on_meta(images, most_scores=MOST_SCORES if sliced else None)
    with Allocations() as allocations, sdpa_kernel(SDPBackend.MATH):
        model(given)
    need = SDXL.shape.memory(2, sliced=sliced, replayed=False)
    spare = need.at(images) - SDXL.shape.memory(2, replayed=False).fixed_bytes
    assert spare / 2 < allocations.peak < spare


def test_one_image_fits_a_card_of_8_gb_however_attention_runs():
    assert SDXL.shape.memory(2).fits(1, 6.5 * 2**30) and SDXL.shape.memory(2, sliced=True).at(1) < 7.5 * 2**30
