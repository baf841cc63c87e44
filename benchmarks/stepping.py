"""The workloads that have kernels, as steps on a GPU, with and without them."""

import itertools
from collections.abc import Callable

import torch
import torchvision

import backends
from insights.workloads import SCORE
from insights.workloads.language.decoder import LlamaDecoder
from insights.workloads.language.gpt2 import Gpt2, Gpt2Network
from insights.workloads.language.kernels.gpt2.passes import FusedGpt2
from insights.workloads.language.kernels.llama.decode import FusedDecoding
from insights.workloads.language.model import Llama
from insights.workloads.language.shape import GENERATED
from insights.workloads.language.specs import GPT2, LLAMA_1B
from insights.workloads.language.weights import WholeWeights
from insights.workloads.network import optimizers
from insights.workloads.network.network import Batch, Network
from insights.workloads.network.specs import LEARNING_RATES
from insights.workloads.network.step import LOSS_SCALE, Step
from insights.workloads.vision.classifiers import resnet50
from insights.workloads.vision.kernels.trunk import FusedResNet

BACKEND = backends.load("cuda")
BATCHES = {"resnet50": 256, "torchvision:resnet50": 256, "gpt2": 16}  # of the models that train
POOL = 8  # batches


def early() -> bool:
    return BACKEND.devices()[0].dependent_launch


def training(model: str, seed: int = 0, peak: bool = True) -> tuple[Step, list[Batch]]:
    """In the model's default precision, with some batches. The seed chooses those, and a ResNet's weights."""
    device = BACKEND.activate(0)
    torch.manual_seed(seed)
    layout = torch.channels_last if peak and model != "gpt2" else torch.contiguous_format
    if model == "gpt2":
        spec, dtype, fuse, shape = GPT2, torch.bfloat16, FusedGpt2, GPT2.shape
        network = Gpt2Network(Gpt2(shape), shape, shape.context)
    else:
        spec, dtype, fuse = SCORE, torch.float16, FusedResNet
        module, side = (resnet50(10), 32) if model == "resnet50" else (torchvision.models.resnet50(), 224)
        network = Network(module.to(memory_format=layout), (3, side, side), module.fc.out_features)
    network.place(device)
    step = Step(network, fuse(network.module, dtype, early()) if peak else network.module, device, dtype)
    weights, rates = list(step.module.parameters()), (LEARNING_RATES[spec.optimizer], 0.0)
    if isinstance(step.module, optimizers.HasSGD):
        optimizer: torch.optim.Optimizer = step.module.sgd(*rates)
    else:
        optimizer = optimizers.make(spec.optimizer, weights, *rates, fused=True, replayed=True)
    step.learn(optimizer, BACKEND.scaler(init_scale=LOSS_SCALE) if dtype == torch.float16 else None)
    pool = (network.noise(BATCHES[model], device) for _ in range(POOL))
    return step, [batch.map_inputs(lambda x: x.contiguous(memory_format=layout)) for batch in pool]


def replayed_training(model: str, overlap: bool) -> Callable[[], object]:
    step, (batch, *_) = training(model)
    if not overlap:
        step.module.launch.overlap = step.module.launch.early = False
    step(batch)
    step.capture(BACKEND, batch)
    return lambda: step(batch)


@torch.no_grad()
def replayed_decoding(overlap: bool) -> Callable[[], object]:
    model = Llama(WholeWeights(LLAMA_1B.shape, torch.bfloat16), BACKEND.activate(0), adds_masks=True)
    decoder = LlamaDecoder(model, 1, LLAMA_1B.length)
    decoder.prefill()
    decode = FusedDecoding(decoder, early=overlap and early())
    replay, _ = BACKEND.capture(decode)
    tokens = itertools.count()

    def step(_alive: object = decode) -> None:  # the graph reads the tensors that it holds
        if next(tokens) % GENERATED == 0:
            decoder.rewind()
        replay()

    return step
