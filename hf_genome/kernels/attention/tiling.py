"""Launch configurations, chosen by a sweep on an H100."""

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


def choose_tilings(dtype: torch.dtype, head_size: int, mean_queries: float) -> Tilings:
    if dtype == torch.float32:
        return Tilings(Tiling(32, 16, 2, 1), Tiling(32, 16, 2, 1), Tiling(16, 32, 2, 1))
    return Tilings(Tiling(32, 32, 2, 2), Tiling(32, 32, 2, 2), Tiling(32, 32, 2, 2))
