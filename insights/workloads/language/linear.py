"""One linear layer, whose weights are in the precision that it computes in, in 4 bits, or in FP8."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional

from backends.quantised.matrix import Matrix
from insights.workloads.language.weights import SeededMatrix

ROW_MULTIPLE = 16  # as the vendors' products need


def frozen(values: Tensor) -> nn.Parameter:
    return nn.Parameter(values, requires_grad=False)


class Linear(nn.Module):
    """It has either a `weight` or a quantised `matrix`. Nothing in it is trained.

    A vendor's quantised product has no gradient. To get one for the input, multiply by `dequantised()`.
    """

    def __init__(self, rows: int, columns: int, stored: Tensor | Matrix, bias: Tensor | None = None) -> None:
        super().__init__()
        self.rows, self.columns = rows, columns
        self.weight = None if isinstance(stored, Matrix) else frozen(stored)
        self.matrix = stored if isinstance(stored, Matrix) else None
        self.bias = None if bias is None else frozen(bias)

    def forward(self, inputs: Tensor) -> Tensor:
        if self.matrix is None:
            assert self.weight is not None
            return functional.linear(inputs, self.weight, self.bias)
        outputs = self.product(inputs.reshape(-1, self.columns))[:, : self.rows].unflatten(0, inputs.shape[:-1])
        return outputs if self.bias is None else outputs + self.bias

    def product(self, inputs: Tensor) -> Tensor:
        """With the quantised matrix, from [tokens, columns] to [tokens, at least the rows], without the bias."""
        assert self.matrix is not None  # torch 2.4 cannot compile the truth of an object
        if self.matrix.columns > self.columns:
            inputs = functional.pad(inputs, (0, self.matrix.columns - self.columns))
        return self.matrix.times(inputs)

    def dequantised(self) -> Tensor:
        """[rows, columns] in the precision that it computes in, without the bias. A quantised one is made anew."""
        if self.matrix is None:
            assert self.weight is not None
            return self.weight
        return self.matrix.dequantised()[: self.rows, : self.columns]


Multiply = Callable[[Linear, Tensor], Tensor]


def place(source: SeededMatrix, device: torch.device, dtype: torch.dtype, kind: type[Matrix] | None) -> Tensor | Matrix:
    """Only the bank crosses to the device, which gathers the rows itself."""
    bank, order = source.bank, source.order
    if bank.codes is None:
        assert bank.values is not None
        is_whole = torch.equal(order, torch.arange(len(bank.values)))
        values = bank.values.to(device, copy=True)
        return values if is_whole else values.index_select(0, order.to(device))
    assert kind
    order = functional.pad(order, (0, -len(order) % ROW_MULTIPLE))
    return kind(bank.codes.to(device).take(order.to(device)), dtype)
