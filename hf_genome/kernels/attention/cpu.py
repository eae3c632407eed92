"""Attention over short packed sequences on one CPU core, forward only.

Each lane of a register holds a different query, so the softmax needs no sums across lanes.
"""

from collections.abc import Callable
from typing import Any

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

BLOCK = 16  # Queries at a time: one register, or with AVX2 two, which then share the loads of a row.
REGISTERS = BLOCK // LANES
ROWS = 8 // REGISTERS  # Eight sums are kept in registers at once. Head sizes are multiples of this.
LOWEST_EXPONENT = -30.0

_compiled = numba.njit(cache=True, nogil=True, error_model="numpy")
_inlined = numba.njit(forceinline=True, error_model="numpy")


def cpu_attention(
    query: Tensor, key: Tensor, value: Tensor, queries: Packing, keys: Packing, scale: float
) -> Tensor:
    return launch(_attend, query, key, value, queries, keys, scale)


def launch(
    kernel: Callable, query: Tensor, key: Tensor, value: Tensor, queries: Packing, keys: Packing, scale: float
) -> Tensor:
    _, heads, head_size = query.shape
    out = torch.empty(queries.rows, heads * head_size, dtype=query.dtype)
    layout = queries.offsets.numpy(), keys.offsets.numpy(), keys.lengths.numpy()
    inputs = *_flat_rows(query), *_flat_rows(key), *_flat_rows(value)
    kernel(*inputs, as_array(out), *layout, head_size, scale)
    return out.view(query.shape)


def _flat_rows(tensor: Tensor) -> tuple[np.ndarray, int]:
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
    left: np.ndarray, at: int, row_step: int, step: int, right: np.ndarray, terms: int, out: np.ndarray,
    row: int,
) -> None:  # fmt: skip
    """out[row + i] = the sum over j of left[at + i * row_step + j * step] * right[j], for i below ROWS."""

    def add(number: int, at: int, term: int, total: Any) -> Any:
        factor = splat(left[np.uintp(at + number // REGISTERS * row_step)])
        return multiply_add(factor, load(right, term * BLOCK + number % REGISTERS * LANES), total)

    s0 = s1 = s2 = s3 = s4 = s5 = s6 = s7 = splat(0)
    for term in range(terms):
        s0, s1 = add(0, at, term, s0), add(1, at, term, s1)
        s2, s3 = add(2, at, term, s2), add(3, at, term, s3)
        s4, s5 = add(4, at, term, s4), add(5, at, term, s5)
        s6, s7 = add(6, at, term, s6), add(7, at, term, s7)
        at += step
    for number, total in enumerate((s0, s1, s2, s3, s4, s5, s6, s7)):
        store(out, row * BLOCK + number * LANES, total)


@_inlined
def _exponentiate(scores: np.ndarray, keys: int, scale: float, totals: np.ndarray) -> None:
    """Replace each score with exp(scale * (score - its lane's largest)), and add each lane up."""
    one, zero, factor = splat(1), splat(0), splat(scale / 32)
    for lane in range(0, BLOCK, LANES):
        largest, total = load(scores, lane), zero
        for key in range(keys):
            largest = maximum(largest, load(scores, key * BLOCK + lane))
        # exp(x) is the 32nd power of exp(x / 32), for which a short series is enough.
        shift = multiply_add(largest, splat(-scale / 32), zero)
        for key in range(keys):
            at = key * BLOCK + lane
            x = maximum(splat(LOWEST_EXPONENT / 32), multiply_add(load(scores, at), factor, shift))
            power = multiply_add(x, splat(1 / 120), splat(1 / 24))
            power = multiply_add(x, multiply_add(x, power, splat(1 / 6)), splat(1 / 2))
            power = multiply_add(x, multiply_add(x, power, one), one)
            for _ in range(5):
                power = multiply_add(power, power, zero)
            store(scores, at, power)
            total = multiply_add(power, one, total)
        store(totals, lane, total)


@_compiled
def _attend(
    query: np.ndarray, query_pitch: int, key: np.ndarray, key_pitch: int, value: np.ndarray, value_pitch: int,
    out: np.ndarray, query_offsets: np.ndarray, key_offsets: np.ndarray, key_lengths: np.ndarray,
    head_size: int, scale: float,
) -> None:  # fmt: skip
    width, most_keys = out.shape[1], key_lengths.max() + ROWS
    pitch = width + LANES  # At a power of two, a column would fall into few cache sets.
    keys, values = aligned_zeros(most_keys, pitch), aligned_zeros(most_keys, pitch)
    flat_keys, flat_values, rows = keys.ravel(), values.ravel(), aligned_zeros(BLOCK, width)
    lanes, results = aligned_zeros(width, BLOCK), aligned_zeros(width, BLOCK)
    scores, totals = aligned_zeros(most_keys, BLOCK), aligned_zeros(1, BLOCK)

    for sequence, length in enumerate(key_lengths):
        _widen(key, key_pitch, key_offsets[sequence], length, width, keys)
        _widen(value, value_pitch, key_offsets[sequence], length, width, values)
        for first in range(query_offsets[sequence], query_offsets[sequence + 1], BLOCK):
            count = min(BLOCK, query_offsets[sequence + 1] - first)
            _widen(query, query_pitch, first, count, width, rows)
            for lane in range(0, count, LANES):
                for column in range(0, width, LANES):
                    transpose(rows, lane * width + column, width, lanes, column * BLOCK + lane, BLOCK)
            for start in range(0, width, head_size):
                for row in range(0, length, ROWS):
                    _multiply(flat_keys, row * pitch + start, pitch, 1, lanes[start:], head_size, scores, row)
                _exponentiate(scores, length, scale, totals)
                for row in range(start, start + head_size, ROWS):
                    _multiply(flat_values, row, 1, pitch, scores, length, results, row)
                for lane in range(BLOCK):
                    totals[0, lane] = 1 / totals[0, lane]
                for at in range(start * BLOCK, (start + head_size) * BLOCK, LANES):
                    store(results, at, multiply_add(load(results, at), load(totals, at % BLOCK), splat(0)))
            for lane in range(0, count, LANES):
                for column in range(0, width, LANES):
                    transpose(results, column * BLOCK + lane, BLOCK, rows, lane * width + column, width)
            for at in range(0, count * width, LANES):
                store(out, first * width + at, load(rows, at))
