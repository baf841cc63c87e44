"""Fills the matrices that the large products read: with the adapters, and with weights that were quantised."""

import triton
import triton.language as tl
from torch import Tensor

from backends.quantised.matrix import GROUP, DequantisedFp8, DequantisedInt4
from insights.workloads.kernels.launch import Launcher, at, release, wait
from insights.workloads.language.kernels.llama.codes import top_fp8
from insights.workloads.language.linear import Linear
from insights.workloads.language.lora.adapters import Adapters

from .thin import RANK

CAST_LINES = 128
DEQUANTISED_GROUPS = 64  # by one program
_GROUP = tl.constexpr(GROUP)


@triton.jit
def _address(entry, dtype: tl.constexpr):
    return tl.load(entry).to(tl.pointer_type(dtype))


@triton.jit
def _cast(table, like, BN: tl.constexpr, EARLY: tl.constexpr):
    wait(EARLY)
    entry, first = table + 9 * tl.program_id(1), tl.program_id(0) * BN
    down, up = _address(entry, tl.float32), _address(entry + 1, tl.float32)
    down_edge, up_edge = _address(entry + 2, like.dtype.element_ty), _address(entry + 3, like.dtype.element_ty)
    rows, columns, stride = tl.load(entry + 4), tl.load(entry + 5), tl.load(entry + 6)
    ranks, lines = tl.arange(0, RANK), first + tl.arange(0, BN)
    if first < columns:
        inside = (lines < columns)[None, :]
        tl.store(at(down_edge, 0, ranks, lines, stride), tl.load(at(down, 0, ranks, lines, columns), inside), inside)
    if first < rows:
        there = (lines < rows)[:, None]
        values = tl.load(at(up, 0, lines, ranks, RANK), there)
        for part in range(tl.load(entry + 8)):  # joined adapters' ups lie along a diagonal
            own = tl.where(part == tl.load(entry + 7), values, 0.0)
            tl.store(at(up_edge + part * RANK, 0, lines, ranks, stride), own, there)


@triton.jit
def _as_float(codes):
    """Without a conversion, which is slow: the code becomes the last bits of 2^23."""
    return (codes | 0x4B000000).to(tl.float32, bitcast=True) - 2.0**23


@triton.jit(do_not_specialize=["N"])
def _dequantise(
    codes, scales, lowest, out, N, K: tl.constexpr, BYTES: tl.constexpr, STRIDE: tl.constexpr, BM: tl.constexpr,
    EARLY: tl.constexpr,
):  # fmt: skip
    """`BM` groups of a `DequantisedInt4`, or without `lowest` as many weights of a `DequantisedFp8`."""
    release(EARLY)
    wait(EARLY)
    HALF: tl.constexpr = _GROUP // 2
    GROUPS: tl.constexpr = (K + _GROUP - 1) // _GROUP
    groups = tl.program_id(0) * BM + tl.arange(0, BM)
    places = tl.max_contiguous(tl.arange(0, HALF), 8)[None, :]  # a thread loads the very codes that it stores
    valid = groups // GROUPS < N
    rows, columns = (groups // GROUPS).to(tl.int64)[:, None], groups[:, None] % GROUPS * _GROUP + places
    there = valid[:, None]
    early, late = there & (columns < K), there & (columns + HALF < K)
    if lowest is not None:
        both = tl.load(codes + groups.to(tl.int64)[:, None] * HALF + places, there, 0).to(tl.int32)
        scale = tl.load(scales + groups, valid).to(tl.float32)[:, None]
        offset = tl.load(lowest + groups, valid).to(tl.float32)[:, None]
        first, second = _as_float(both & 15) * scale + offset, _as_float(both >> 4) * scale + offset
    else:
        scale = tl.load(scales + groups // GROUPS, valid)[:, None]
        first = top_fp8(tl.load(codes + rows * BYTES + columns, early, 0).to(tl.int32) << 24) * scale
        second = top_fp8(tl.load(codes + rows * BYTES + columns + HALF, late, 0).to(tl.int32) << 24) * scale
    tl.store(out + rows * STRIDE + columns, first, early)
    tl.store(out + rows * STRIDE + columns + HALF, second, late)


def entries(adapters: Adapters, downs: Tensor, ups: Tensor) -> list[list[int]]:
    """For `cast`'s table: where each of these joined adapters is, where it goes, and its sizes."""
    found, top = [], 0
    for part, (down, up) in enumerate(zip(adapters.downs, adapters.ups, strict=True)):
        addresses = (each.data_ptr() for each in (down, up, downs[part * len(down) :], ups[top:]))
        found.append([*addresses, len(up), down.shape[1], ups.stride(0), part, len(adapters.ups)])
        top += len(up)
    return found


def cast(launch: Launcher, table: Tensor, longest: int) -> None:
    """Any number of adapters, in one launch. None has more than `longest` rows or columns."""
    launch(_cast, (triton.cdiv(longest, CAST_LINES), len(table)), table, launch.empty(1), BN=CAST_LINES)


def dequantise(launch: Launcher, linear: Linear, out: Tensor, top: int = 0) -> None:
    """As many rows from the `top` one on as `out` has."""
    matrix = linear.matrix
    stored: tuple[Tensor, Tensor, Tensor | None]
    if isinstance(matrix, DequantisedInt4):
        stored = matrix.packed[top:], matrix.scales[top:], matrix.lowest[top:]
    else:
        assert isinstance(matrix, DequantisedFp8)
        stored = matrix.codes[top:], matrix.scales[top:], None
    programs = triton.cdiv(len(out) * triton.cdiv(linear.columns, GROUP), DEQUANTISED_GROUPS)
    sizes = {"K": linear.columns, "BYTES": stored[0].shape[1], "STRIDE": out.stride(0), "BM": DEQUANTISED_GROUPS}
    launch(_dequantise, (programs,), *stored, out, len(out), **sizes)
