"""The CPU kernel for processors that multiply pairs of bfloat16 in one instruction. Sums are in float32.

As in its float32 sibling, each lane holds a different query. Here the float32 scratch mostly holds pairs: of
neighbouring channels for queries and keys, and of neighbouring rows for weights and values.
"""

import math
from typing import Any

import numba
import numpy as np
import torch
from torch import Tensor

from hf_genome.kernels.attention.cpu import launch
from hf_genome.kernels.attention.packing import Packing
from hf_genome.kernels.cpu.simd import (
    LANES,
    MULTIPLIES_PAIRS,
    aligned_zeros,
    load,
    maximum,
    multiply_add,
    multiply_add_pairs,
    pair,
    rough_exp2,
    splat,
    store,
    transpose,
)

ROWS = 8
BLOCK = 2 * LANES  # Queries at a time. The instruction is slow to finish, so it needs sixteen separate sums.
LOWEST_EXPONENT = -60.0
TRUNCATION_LOSS = 0.004  # The mean, in powers of two. With it added beforehand, weights are nearly rounded.

_compiled = numba.njit(cache=True, nogil=True, error_model="numpy")
_inlined = numba.njit(forceinline=True, error_model="numpy")


def suits_pairs(query: Tensor) -> bool:
    return MULTIPLIES_PAIRS and query.dtype == torch.bfloat16 and query.shape[2] % (2 * LANES) == 0


def bfloat16_attention(
    query: Tensor, key: Tensor, value: Tensor, queries: Packing, keys: Packing, scale: float
) -> Tensor:
    return launch(_attend, query, key, value, queries, keys, scale * math.log2(math.e))


@_inlined
def _copy_pairs(source: np.ndarray, at: int, pitch: int, count: int, target: np.ndarray) -> None:
    """`count` rows of one head, bit for bit."""
    halves, size = target.view(np.uint16), 2 * target.shape[1]
    for row in range(count):
        for column in range(0, size, LANES):
            store(halves, row * size + column, load(source, at + row * pitch + column))


@_inlined
def _add_products(left: np.ndarray, at: int, right: Any, sums: Any) -> Any:
    factor = splat(left[np.uintp(at)])
    return multiply_add_pairs(factor, right[0], sums[0]), multiply_add_pairs(factor, right[1], sums[1])


@_inlined
def _multiply(
    left: np.ndarray, at: int, row_step: int, step: int, right: np.ndarray, terms: int, out: np.ndarray,
    row: int,
) -> None:  # fmt: skip
    """out[row + i] = the sum over j of left[at + i * row_step + j * step] . right[j], for i below ROWS."""
    s0 = s1 = s2 = s3 = s4 = s5 = s6 = s7 = splat(0), splat(0)
    for term in range(terms):
        factors = load(right, term * BLOCK), load(right, term * BLOCK + LANES)
        s0 = _add_products(left, at, factors, s0)
        s1 = _add_products(left, at + row_step, factors, s1)
        s2 = _add_products(left, at + 2 * row_step, factors, s2)
        s3 = _add_products(left, at + 3 * row_step, factors, s3)
        s4 = _add_products(left, at + 4 * row_step, factors, s4)
        s5 = _add_products(left, at + 5 * row_step, factors, s5)
        s6 = _add_products(left, at + 6 * row_step, factors, s6)
        s7 = _add_products(left, at + 7 * row_step, factors, s7)
        at += step
    for offset, sums in enumerate((s0, s1, s2, s3, s4, s5, s6, s7)):
        store(out, (row + offset) * BLOCK, sums[0])
        store(out, (row + offset) * BLOCK + LANES, sums[1])


@_inlined
def _weigh(scores: np.ndarray, keys: int, scale: float, weights: np.ndarray, totals: np.ndarray) -> None:
    """Pairs of 2 ** (scale * (score - its lane's largest)), and each lane's total after their truncation."""
    factor, lowest, ones = splat(scale), splat(LOWEST_EXPONENT), pair(splat(1), splat(1))
    for lane in range(0, BLOCK, LANES):
        store(scores, keys * BLOCK + lane, splat(-np.inf))  # An odd key's partner.
        largest, total = load(scores, lane), splat(0)
        for at in range(lane, keys * BLOCK, 2 * BLOCK):
            largest = maximum(largest, maximum(load(scores, at), load(scores, at + BLOCK)))
        shift = multiply_add(largest, splat(-scale), splat(TRUNCATION_LOSS))
        for row in range((keys + 1) // 2):
            at = 2 * row * BLOCK + lane
            first = rough_exp2(maximum(lowest, multiply_add(load(scores, at), factor, shift)))
            second = rough_exp2(maximum(lowest, multiply_add(load(scores, at + BLOCK), factor, shift)))
            both = pair(first, second)
            store(weights, row * BLOCK + lane, both)
            total = multiply_add(multiply_add_pairs(both, ones, splat(0)), splat(1), total)
        store(totals, lane, total)


@_compiled
def _attend(
    query: np.ndarray, query_pitch: int, key: np.ndarray, key_pitch: int, value: np.ndarray, value_pitch: int,
    out: np.ndarray, query_offsets: np.ndarray, key_offsets: np.ndarray, key_lengths: np.ndarray,
    head_size: int, scale: float,
) -> None:  # fmt: skip
    width, half, most_keys = out.shape[1], head_size // 2, key_lengths.max() + ROWS
    keys, values = aligned_zeros(most_keys, half), aligned_zeros(most_keys // 2, head_size)
    flat_keys, flat_values = keys.ravel(), values.ravel()
    rows, lanes = aligned_zeros(BLOCK, half), aligned_zeros(half, BLOCK)
    scores, weights = aligned_zeros(most_keys, BLOCK), aligned_zeros(most_keys // 2, BLOCK)
    results, totals = aligned_zeros(head_size, BLOCK), aligned_zeros(1, BLOCK)
    square = aligned_zeros(LANES, LANES)

    for sequence, length in enumerate(key_lengths):
        first_key, end, key_pairs = key_offsets[sequence], query_offsets[sequence + 1], (length + 1) // 2
        for start in range(0, width, head_size):
            _copy_pairs(key, first_key * key_pitch + start, key_pitch, length, keys)
            for row in range(key_pairs):
                even = (first_key + 2 * row) * value_pitch + start
                odd = (first_key + min(2 * row + 1, length - 1)) * value_pitch + start
                for column in range(0, head_size, LANES):
                    both = pair(load(value, even + column), load(value, odd + column))
                    store(values, row * head_size + column, both)
            for first in range(query_offsets[sequence], end, BLOCK):
                count = min(BLOCK, end - first)
                _copy_pairs(query, first * query_pitch + start, query_pitch, count, rows)
                for lane in range(0, count, LANES):
                    for column in range(0, half, LANES):
                        transpose(rows, lane * half + column, half, lanes, column * BLOCK + lane, BLOCK)
                for row in range(0, length, ROWS):
                    _multiply(flat_keys, row * half, half, 1, lanes, half, scores, row)
                _weigh(scores, length, scale, weights, totals)
                for row in range(0, head_size, ROWS):
                    _multiply(flat_values, row, 1, head_size, weights, key_pairs, results, row)
                for lane in range(BLOCK):
                    totals[0, lane] = 1 / totals[0, lane]
                for lane in range(0, count, LANES):
                    for column in range(0, head_size, LANES):
                        transpose(results, column * BLOCK + lane, BLOCK, square, 0, LANES)
                        for row in range(lane, min(lane + LANES, count)):
                            result = load(square, (row - lane) * LANES)
                            at = (first + row) * width + start + column
                            store(out, at, multiply_add(result, splat(totals[0, row]), splat(0)))
