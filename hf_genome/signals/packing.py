"""Lays reads end to end for a convolutional network, and cuts what is too long into overlapping windows.

Reads are separated by masked gaps that are as wide as any one layer can see. Each then gets the result that
it would get alone, and no work goes on padding short reads to the length of long ones.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

# In frames. Starting every read and window on this grid keeps sums in the same order on tensor cores.
ALIGNMENT = 16


class Window(NamedTuple):
    """Run the network on samples `start:stop`; its result is right for `keep_start:keep_stop`."""

    start: int
    stop: int
    keep_start: int
    keep_stop: int


@dataclass(frozen=True)
class Geometry:
    """In samples: a network's stride, the farthest that one layer looks, and the farthest that all do."""

    stride: int
    layer_reach: int
    reach: int

    def round_up(self, samples: int) -> int:
        grid = ALIGNMENT * self.stride
        return -(-samples // grid) * grid

    def footprint(self, samples: int) -> int:
        """The room that a read takes, with the gap after it."""
        return self.round_up(samples + self.layer_reach)

    def lay_out(self, lengths: Sequence[int]) -> tuple[np.ndarray, int]:
        """Each read's [start, stop) in samples, and the length of the whole."""
        starts = np.cumsum([self.footprint(0), *map(self.footprint, lengths)])
        return np.stack([starts[:-1], starts[:-1] + np.asarray(lengths, np.int64)], axis=1), int(starts[-1])

    def windows(self, start: int, stop: int, size: int, length: int) -> list[Window]:
        """Equal windows that each keep about `size` or fewer of samples `start:stop`, out of `length`."""
        count = -((start - stop) // size)
        step, margin = self.round_up(-((start - stop) // count)), self.round_up(self.reach)
        kept = [(first, min(first + step, stop)) for first in range(start, stop, step)]
        return [
            Window(max(first - margin, 0), min(last + margin, length), first, last) for first, last in kept
        ]
