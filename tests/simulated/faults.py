"""Faults of a device, put into the results of torch's operators."""

import random

import torch
from torch.utils._python_dispatch import TorchDispatchMode

aten = torch.ops.aten
chance = random.Random(0)


def is_large_product(operator, result):
    return operator is aten.mm.default and result.dtype != torch.float64 and result.shape[0] == result.shape[1] >= 512


def flip_last_bit(result, place=None):
    bits = result.view(-1).view({2: torch.int16, 4: torch.int32}[result.itemsize])
    bits[chance.randrange(len(bits)) if place is None else place] ^= 1


def rare_bit(operator, result, calls):
    if is_large_product(operator, result) and calls["products"] % 100 == 99:
        flip_last_bit(result)


def every_product(operator, result, calls):
    if is_large_product(operator, result):
        flip_last_bit(result)


def the_same_bit(operator, result, calls):
    if is_large_product(operator, result):
        flip_last_bit(result, 12345)


def bf16(operator, result, calls):
    if is_large_product(operator, result) and result.dtype == torch.bfloat16:
        result[500, 77] += 64


def convolution(operator, result, calls):
    if operator is aten.convolution.default and result.dtype == torch.float32:
        result.mul_(1.01)


def stuck_word(operator, result, calls):
    if operator is aten.bitwise_xor.Scalar_out and calls.setdefault("stuck", result.data_ptr()) == result.data_ptr():
        result[1000] |= 1 << 17


def copy(operator, result, calls):
    if operator is aten.copy_.default and result.dtype == torch.int32:
        result[-5] ^= 4


def atomics(operator, result, calls):
    """Whole numbers add exactly in any order."""
    if operator is aten.mm.default and result.dtype == torch.float32 and not torch.equal(result, result.round()):
        result.mul_(1 + 1e-7 * torch.randn(result.shape, generator=torch.Generator().manual_seed(calls["all"])))


FAULTS = {
    f.__name__.replace("_", " "): f
    for f in (rare_bit, every_product, the_same_bit, bf16, convolution, stuck_word, copy, atomics)
}


class Faulty(TorchDispatchMode):
    def __init__(self, faults):
        super().__init__()
        self.faults, self.calls = faults, {"products": 0, "all": 0}

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        result = operator(*args, **kwargs or {})
        self.calls["all"] += 1
        self.calls["products"] += is_large_product(operator, result)
        for fault in self.faults:
            fault(operator, result, self.calls)
        return result
