"""How a sequence that is longer than the model's window is cut up, in training as in prediction."""

import numpy as np

from hf_genome.models.dnabert.kmers import KMER_SIZES

OVERLAP_SHARE = 0.25  # Of a window, the least that it shares with the next.


def tile_starts(bases: int, window: int) -> np.ndarray:
    """The first base of each tile: [0] if the sequence fits, and otherwise from 0 to `bases - window`.

    The tiles are evenly spread, and overlap by enough that every k-mer lies whole in one of them.
    """
    if bases <= window:
        return np.zeros(1, np.int64)
    longest_step = max(1, window - max(int(window * OVERLAP_SHARE), KMER_SIZES[-1] - 1))
    steps = -(-(bases - window) // longest_step)
    return np.arange(steps + 1, dtype=np.int64) * (bases - window) // steps
