"""How a sequence that is longer than the model's window is cut up, in training as in prediction."""

import numpy as np

from hf_genome.models.dnabert.kmers import KMER_SIZES

OVERLAP_SHARE = 0.25  # Of a window, the least that it shares with the next.


def tile_starts(bases: int, window: int) -> np.ndarray:
    """The first base of each tile: [0] if the sequence fits, and otherwise from 0 to `bases - window`.

    The tiles are evenly spread, and overlap by enough that every k-mer lies whole in one of them. They are
    symmetric, so the other strand is cut in the same places.
    """
    if bases <= window:
        return np.zeros(1, np.int64)
    longest_step = max(1, window - max(int(window * OVERLAP_SHARE), KMER_SIZES[-1] - 1))
    last = bases - window
    steps = -(-last // longest_step)
    steps += last % 2 == 1 and steps % 2 == 0  # A middle tile could not lie exactly in the middle.
    index = np.arange(steps + 1, dtype=np.int64)
    starts = (2 * index * last + steps) // (2 * steps)
    return np.where(2 * index <= steps, starts, last - starts[::-1])


def tile_shares(starts: np.ndarray, size: int) -> np.ndarray:
    """[tiles, 2]: from where to where, among its `size` bases or k-mers, a tile is the one that speaks.

    Each overlap is divided in the middle, so that every place has the most context that it can.
    """
    edges = np.concatenate([[0], (starts[:-1] + size + starts[1:]) // 2, [starts[-1] + size]])
    return np.stack([edges[:-1], edges[1:]], 1) - starts[:, None]
