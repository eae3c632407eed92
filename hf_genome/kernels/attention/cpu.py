"""Attention over short packed sequences on one CPU core, forward only.

Each lane of a register holds a different query, so the softmax needs no sums across lanes.
"""

import numba
import numpy as np
import torch
from torch import Tensor

from hf_genome.kernels.attention.packing import Packing
from hf_genome.kernels.cpu.buffers import as_array
from hf_genome.kernels.cpu.simd import (
    LANES,
    aligned_zeros,
    load,
    maximum,
    multiply_add,
    splat,
    store,
    transpose,
)

ROWS = 8  # Sums that are kept in registers at once. Head sizes are multiples of it.
LOWEST_EXPONENT = -30.0

_compiled = numba.njit(cache=True, nogil=True, error_model="numpy")
_inlined = numba.njit(forceinline=True, error_model="numpy")


def cpu_attention(
    query: Tensor, key: Tensor, value: Tensor, queries: Packing, keys: Packing, scale: float
) -> Tensor:
    _, heads, head_size = query.shape
    out = torch.empty(queries.rows, heads * head_size, dtype=query.dtype)
    layout = queries.offsets.numpy(), keys.offsets.numpy(), keys.lengths.numpy()
    inputs = *flat_rows(query), *flat_rows(key), *flat_rows(value)
    _attend(*inputs, as_array(out), *layout, head_size, scale)
    return out.view(query.shape)


def flat_rows(tensor: Tensor) -> tuple[np.ndarray, int]:
    """The memory from the tensor's first element to its last, and the distance between rows."""
    if not tensor[0].is_contiguous():
        tensor = tensor.contiguous()
    size = (len(tensor) - 1) * tensor.stride(0) + tensor.shape[1] * tensor.shape[2]
    return as_array(tensor.detach().as_strided((size,), (1,))), tensor.stride(0)


@_inlined
def _widen(source: np.ndarray, pitch: int, first: int, count: int, width: int, target: np.ndarray) -> None:
    """Copy `count` rows into float32."""
    for row in range(count):
        for column in range(0, width, LANES):
            store(target, row * target.shape[1] + column, load(source, (first + row) * pitch + column))


@_inlined
def _multiply(
    left: np.ndarray,
    at: int,
    row_step: int,
    step: int,
    right: np.ndarray,
    terms: int,
    out: np.ndarray,
    row: int,
) -> None:
    """out[row + i] = the sum over j of left[at + i * row_step + j * step] * right[j], for i below ROWS."""
    s0 = s1 = s2 = s3 = s4 = s5 = s6 = s7 = splat(0)
    for term in range(terms):
        factor = load(right, term * LANES)
        s0 = multiply_add(splat(left[np.uintp(at)]), factor, s0)
        s1 = multiply_add(splat(left[np.uintp(at + row_step)]), factor, s1)
        s2 = multiply_add(splat(left[np.uintp(at + 2 * row_step)]), factor, s2)
        s3 = multiply_add(splat(left[np.uintp(at + 3 * row_step)]), factor, s3)
        s4 = multiply_add(splat(left[np.uintp(at + 4 * row_step)]), factor, s4)
        s5 = multiply_add(splat(left[np.uintp(at + 5 * row_step)]), factor, s5)
        s6 = multiply_add(splat(left[np.uintp(at + 6 * row_step)]), factor, s6)
        s7 = multiply_add(splat(left[np.uintp(at + 7 * row_step)]), factor, s7)
        at += step
    for offset, total in enumerate((s0, s1, s2, s3, s4, s5, s6, s7)):
        store(out, (row + offset) * LANES, total)


@_inlined
def _exponentiate(scores: np.ndarray, keys: int, scale: float, totals: np.ndarray) -> None:
    """Replace each score with exp(scale * (score - its lane's largest)), and add each lane up."""
    largest, one, zero = load(scores, 0), splat(1), splat(0)
    for key in range(keys):
        largest = maximum(largest, load(scores, key * LANES))
    # exp(x) is the 32nd power of exp(x / 32), for which a short series is enough.
    factor, total = splat(scale / 32), zero
    shift = multiply_add(largest, splat(-scale / 32), zero)
    for key in range(keys):
        x = maximum(splat(LOWEST_EXPONENT / 32), multiply_add(load(scores, key * LANES), factor, shift))
        power = multiply_add(x, splat(1 / 120), splat(1 / 24))
        power = multiply_add(x, multiply_add(x, power, splat(1 / 6)), splat(1 / 2))
        power = multiply_add(x, multiply_add(x, power, one), one)
        for _ in range(5):
            power = multiply_add(power, power, zero)
        store(scores, key * LANES, power)
        total = multiply_add(power, one, total)
    store(totals, 0, total)


@_compiled
def _attend(
    query: np.ndarray, query_pitch: int, key: np.ndarray, key_pitch: int, value: np.ndarray, value_pitch: int,
    out: np.ndarray, query_offsets: np.ndarray, key_offsets: np.ndarray, key_lengths: np.ndarray,
    head_size: int, scale: float,
) -> None:  # fmt: skip
    width, most_keys = out.shape[1], key_lengths.max() + ROWS
    pitch = width + LANES  # At a power of two, a column would fall into few cache sets.
    keys, values = aligned_zeros(most_keys, pitch), aligned_zeros(most_keys, pitch)
    flat_keys, flat_values, rows = keys.ravel(), values.ravel(), aligned_zeros(LANES, width)
    lanes, results = aligned_zeros(width, LANES), aligned_zeros(width, LANES)
    scores, totals = aligned_zeros(most_keys, LANES), aligned_zeros(1, LANES)

    for sequence, length in enumerate(key_lengths):
        _widen(key, key_pitch, key_offsets[sequence], length, width, keys)
        _widen(value, value_pitch, key_offsets[sequence], length, width, values)
        for first in range(query_offsets[sequence], query_offsets[sequence + 1], LANES):
            count = min(LANES, query_offsets[sequence + 1] - first)
            _widen(query, query_pitch, first, count, width, rows)
            for column in range(0, width, LANES):
                transpose(rows, column, width, lanes, column * LANES, LANES)
            for start in range(0, width, head_size):
                for row in range(0, length, ROWS):
                    _multiply(flat_keys, row * pitch + start, pitch, 1, lanes[start:], head_size, scores, row)
                _exponentiate(scores, length, scale, totals)
                for row in range(start, start + head_size, ROWS):
                    _multiply(flat_values, row, 1, pitch, scores, length, results, row)
                for lane in range(LANES):
                    totals[0, lane] = 1 / totals[0, lane]
                for row in range(start, start + head_size):
                    weighted = multiply_add(load(results, row * LANES), load(totals, 0), splat(0))
                    store(results, row * LANES, weighted)
            for column in range(0, width, LANES):
                transpose(results, column * LANES, LANES, rows, column, width)
                for lane in range(count):
                    store(out, (first + lane) * width + column, load(rows, lane * width + column))
