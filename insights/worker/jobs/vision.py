"""Models by name, with seeded random weights. Nothing is downloaded."""

import os
from pathlib import Path
from typing import Any

import torch
import torchvision
from torch import nn

from insights.results.case import INPUTS
from insights.runner.protocol import Task
from insights.worker.failure import Failure
from insights.worker.jobs import custom
from insights.worker.network import Network

SEED = 0


def resnet50(classes: int) -> nn.Module:
    model: nn.Module = torchvision.models.resnet50(num_classes=classes)
    model.conv1 = nn.Conv2d(3, 64, 3, padding=1, bias=False)
    model.maxpool = nn.Identity()
    return model


def cnn(classes: int) -> nn.Module:
    """LeNet-5 for colour images."""
    layers: list[nn.Module] = []
    for before, after in ((3, 6), (6, 16)):
        layers += [nn.Conv2d(before, after, 5), nn.ReLU(), nn.MaxPool2d(2)]
    layers += [nn.Flatten(), nn.Linear(400, 120), nn.ReLU(), nn.Linear(120, 84), nn.ReLU(), nn.Linear(84, classes)]
    return nn.Sequential(*layers)


OURS = {"resnet50": resnet50, "cnn": cnn}


def build(task: Task) -> Network:
    """On the CPU, in FP32."""
    torch.manual_seed(SEED)
    case, dataset = task.case, task.dataset
    size, classes = INPUTS[case.input] if case.input else (None, None)
    if dataset:
        size, classes = size or (32 if dataset.train.pixels else None), len(dataset.classes)
    library, _, name = case.model.partition(":")
    network: Network
    if task.source:
        network = custom.load(Path(os.fsdecode(task.source)), case.model.rpartition(":")[2])
        if dataset:
            custom.require_classifier(network, len(dataset.classes))
    elif library in OURS:
        network = Network(OURS[library](classes or 10), (3, 32, 32), classes or 10)
    else:
        network = (_timm if library == "timm" else _torchvision)(name, size, classes or 1000)
    if case.freeze:
        _freeze(network.module)
    return network


def _torchvision(name: str, size: int | None, classes: int) -> Network:
    size = size or (299 if name == "inception_v3" else 224)
    options: dict[str, Any] = {"image_size": size} if name.startswith("vit_") else {}
    if name in ("googlenet", "inception_v3"):
        options = {"aux_logits": False, "init_weights": False}
    module = torchvision.models.get_model(name, weights=None, num_classes=classes, **options)
    return Network(module, (3, size, size), classes)


def _timm(name: str, size: int | None, classes: int) -> Network:
    import timm

    usual = timm.models.get_pretrained_cfg(name)
    shape = (3, size, size) if size else tuple(usual.input_size) if usual else (3, 224, 224)
    resized = {"img_size": size} if usual and usual.fixed_input_size and shape != tuple(usual.input_size) else {}
    return Network(timm.create_model(name, pretrained=False, num_classes=classes, **resized), shape, classes)


def _freeze(module: nn.Module) -> None:
    """Train only the head: the last layer that has weights, unless the model names it."""
    layers = [layer for layer in module.modules() if next(layer.parameters(recurse=False), None) is not None]
    if not layers:
        raise Failure("error", "The model has no head to train. Leave out --freeze.")
    named = getattr(module, "get_classifier", lambda: None)()
    module.requires_grad_(False)
    (named if isinstance(named, nn.Module) else layers[-1]).requires_grad_(True)
