"""A residual addition and the layer norm after it, in one Triton kernel."""

import torch
import triton
import triton.language as tl
from torch import Tensor

VALUES_PER_PROGRAM = 2048


def add_norm(
    stream: Tensor, update: Tensor, weight: Tensor, bias: Tensor, eps: float, post_norm: bool = False
) -> Tensor:
    rows, width = stream.shape
    out, columns = torch.empty_like(update), triton.next_power_of_2(width)
    block = max(1, VALUES_PER_PROGRAM // columns)
    with torch.cuda.device_of(stream):
        _add_norm[(triton.cdiv(rows, block),)](
            stream, update, weight, bias, out, rows, eps, width, block, columns, post_norm
        )
    return out


@triton.jit(do_not_specialize=["rows"])
def _add_norm(  # type: ignore[no-untyped-def]
    stream,
    update,
    weight,
    bias,
    out,
    rows,
    eps,
    WIDTH: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
    POST_NORM: tl.constexpr,
):
    row = (tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS))[:, None]
    column = tl.arange(0, COLUMNS)[None, :]
    at, inside = row * WIDTH + column, (row < rows) & (column < WIDTH)
    x = tl.load(stream + at, inside, 0.0) + tl.load(update + at, inside, 0.0).to(tl.float32)
    if not POST_NORM:
        tl.store(stream + at, x, inside)
    x = tl.where(inside, x - tl.sum(x, 1)[:, None] / WIDTH, 0.0)
    x *= tl.rsqrt(tl.sum(x * x, 1)[:, None] / WIDTH + eps)
    x = x * tl.load(weight + column, column < WIDTH) + tl.load(bias + column, column < WIDTH)
    tl.store(out + at, x, inside)
    if POST_NORM:
        tl.store(stream + at, x, inside)
