"""The size of a model of transformers, and its work as counted on a copy without weights."""

import copy
from contextlib import nullcontext
from typing import Any
from unittest import mock

import torch
from torch.utils.flop_counter import FlopCounterMode

from insights.workloads.language.hf.specs import Counts, LibraryShape
from insights.workloads.language.shape import Shape

TOKENS = 8  # of the shorter of two trial passes


def shape_of(config: Any, model: Any) -> Shape:
    """Where layers differ, the widths are the first's. They only serve the estimate of memory."""
    layer = config.per_layer_config[0] if getattr(config, "is_heterogeneous", False) else config

    def number(*names: str, otherwise: int, of: Any = layer) -> int:
        return next((value for name in names if type(value := getattr(of, name, None)) is int and value > 0), otherwise)

    width, heads = number("hidden_size", otherwise=1), number("num_attention_heads", otherwise=0)
    counts = _count(model) if heads and layer is config and _is_dense(config, model) else None
    return LibraryShape(
        layers=number("num_hidden_layers", otherwise=1, of=config),
        width=width,
        heads=heads,
        kv_heads=number("num_key_value_heads", otherwise=1 if getattr(layer, "multi_query", False) else heads),
        head=number("head_dim", otherwise=width // max(1, heads)),
        hidden=2 * number("intermediate_size", otherwise=2 * width),
        vocabulary=config.vocab_size,
        context=number("max_position_embeddings", "max_seq_len", otherwise=2**24),
        parameters=sum(weight.numel() for weight in model.parameters()),
        body=counts.body if counts else None,
        counts=counts,
    )


def _is_dense(config: Any, model: Any) -> bool:
    """Whether every token meets every matrix, and attends to all before it: no experts, windows or recurrence."""
    sparse = any("expert" in name or weight.dim() > 2 for name, weight in model.named_parameters())
    kinds = {*(getattr(config, "layer_types", None) or getattr(config, "attention_layers", None) or ())}
    windowed = getattr(config, "sliding_window", None) or kinds - {"full_attention", "global"}
    return not (sparse or windowed or getattr(config, "kv_lora_rank", None))


@torch.no_grad()
def _count(model: Any) -> Counts | None:
    """n tokens take 2n(body + logits) + 4n²(mixed) operations, so two passes tell the terms apart."""
    flops = []
    try:
        # Without data, transformers 4 can neither choose the mask for fused attention nor turn autocast off.
        model = copy.deepcopy(model)
        model.config._attn_implementation = "eager"
        for tokens in (TOKENS, 2 * TOKENS):
            with FlopCounterMode(display=False) as counter, mock.patch("torch.autocast", return_value=nullcontext()):
                output = model(input_ids=torch.zeros(1, tokens, dtype=torch.long, device="meta"), use_cache=True)
            flops.append(counter.get_total_flops())
        cache = getattr(output.past_key_values, "self_attention_cache", output.past_key_values)
        cached = sum(layer.keys.numel() + layer.values.numel() for layer in cache.layers) // tokens
        logits = model.get_output_embeddings().weight.numel()
    except Exception:  # its code looks at values, which this copy lacks. Then it gets no count
        return None
    mixed = (flops[1] - 2 * flops[0]) // (8 * TOKENS**2)
    return Counts(flops[0] // (2 * TOKENS) - 2 * TOKENS * mixed - logits, logits, mixed, cached)
