"""A residual addition and the layer norm after it, in one pass on one CPU core."""

import numba
import numpy as np
import torch
from torch import Tensor

from hf_genome.kernels.cpu.buffers import as_array
from hf_genome.kernels.cpu.simd import LANES, load, multiply_add, splat, store


def add_norm(
    stream: Tensor, update: Tensor, weight: Tensor, bias: Tensor, eps: float, post_norm: bool = False
) -> Tensor:
    out = torch.empty_like(update)
    _add_norm(stream.numpy(), as_array(update), weight.numpy(), bias.numpy(), eps, post_norm, as_array(out))
    return out


@numba.njit(cache=True, nogil=True, fastmath={"reassoc", "contract"}, error_model="numpy")
def _add_norm(
    stream: np.ndarray, update: np.ndarray, weight: np.ndarray, bias: np.ndarray, eps: float,
    post_norm: bool, out: np.ndarray,
) -> None:  # fmt: skip
    rows, width = stream.shape
    for row in range(rows):
        for at in range(row * width, (row + 1) * width, LANES):
            store(stream, at, multiply_add(load(update, at), splat(1), load(stream, at)))
        total = squares = np.float32(0)
        for column in range(width):
            total += stream[row, column]
        mean = total / np.float32(width)
        for column in range(width):
            squares += (stream[row, column] - mean) * (stream[row, column] - mean)
        inverse = np.float32(1) / np.sqrt(squares / np.float32(width) + np.float32(eps))
        for column in range(0, width, LANES):
            at = row * width + column
            standard = multiply_add(load(stream, at), splat(inverse), splat(-mean * inverse))
            normed = multiply_add(standard, load(weight, column), load(bias, column))
            store(out, at, normed)
            if post_norm:
                store(stream, at, normed)
