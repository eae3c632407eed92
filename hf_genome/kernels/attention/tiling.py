"""The kernels' launch configurations, chosen to fit the sequences and the registers but not by timing."""

import bisect
from typing import NamedTuple

import torch


class Tiling(NamedTuple):
    queries: int
    keys: int
    warps: int
    stages: int


class Tilings(NamedTuple):
    forward: Tiling
    query_backward: Tiling
    key_value_backward: Tiling


def _tilings(*rows: tuple[int, ...]) -> Tilings:
    return Tilings(*(Tiling(*row) for row in rows))


_QUERY_COUNT_BOUNDS = (32, 128)
# For each tile width: at most 32 queries a sequence on average, at most 128, and more.
_HALF_PRECISION = {
    16: [
        _tilings((32, 32, 1, 2), (32, 32, 1, 2), (32, 32, 2, 2)),
        _tilings((32, 32, 1, 2), (32, 32, 1, 2), (32, 32, 2, 2)),
        _tilings((64, 64, 4, 2), (64, 32, 4, 2), (32, 64, 4, 2)),
    ],
    32: [
        _tilings((32, 32, 2, 2), (32, 32, 2, 2), (32, 32, 2, 1)),
        _tilings((32, 32, 2, 2), (32, 32, 2, 2), (32, 32, 2, 2)),
        _tilings((64, 64, 4, 2), (64, 32, 4, 2), (32, 64, 4, 2)),
    ],
    64: [
        _tilings((32, 32, 2, 2), (32, 32, 2, 2), (16, 32, 2, 2)),
        _tilings((64, 32, 4, 2), (64, 32, 4, 2), (32, 64, 4, 2)),
        _tilings((64, 64, 4, 2), (64, 32, 4, 2), (32, 64, 4, 2)),
    ],
}
_SINGLE_PRECISION = {
    16: _tilings((32, 16, 2, 1), (32, 16, 2, 1), (16, 32, 2, 1)),
    32: _tilings((32, 16, 2, 1), (32, 16, 2, 1), (16, 32, 2, 1)),
    64: _tilings((16, 16, 4, 1), (16, 16, 4, 1), (16, 16, 4, 1)),
}


def tile_width(head_size: int) -> int:
    """Triton multiplies tiles whose sides are powers of two, from 16 up."""
    return max(16, 1 << (head_size - 1).bit_length())


def choose_tilings(dtype: torch.dtype, head_size: int, mean_queries: float) -> Tilings:
    if dtype == torch.float32:
        return _SINGLE_PRECISION[tile_width(head_size)]
    return _HALF_PRECISION[tile_width(head_size)][bisect.bisect_left(_QUERY_COUNT_BOUNDS, mean_queries)]
