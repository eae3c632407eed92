"""Markov models of DNA, of every order up to one limit, as baselines for a hidden base."""

from collections.abc import Iterable, Iterator

import numpy as np

from hf_genome.data.genomes import opposite_strand
from hf_genome.signals.kmer_table import kmer_indices

_BLOCK = 1 << 22


def count_kmers(sequences: Iterable[np.ndarray], k: int) -> np.ndarray:
    """[4 ** k], on both strands of gap-free sequences."""
    counts = np.zeros(4**k, np.int64)
    for strand in (strand for codes in sequences for strand in (codes, opposite_strand(codes))):
        for first in range(0, len(strand) - k + 1, _BLOCK):
            block = strand[first : first + _BLOCK + k - 1]
            np.add.at(counts, kmer_indices(block, k, 0)[: len(block) - k + 1], 1)
    return counts


class MarkovModels:
    def __init__(self, sequences: Iterable[np.ndarray], highest_order: int) -> None:
        self.counts = [count_kmers(sequences, highest_order + 1)]
        while len(self.counts[0]) > 4:
            self.counts.insert(0, self.counts[0].reshape(4, -1).sum(0))
        self.totals = [counts.reshape(-1, 4).sum(1) for counts in self.counts]

    def bits(self, contexts: np.ndarray, prior: float) -> Iterator[np.ndarray]:
        """For each order, [2, sites]: the centre base's bits given the left flank, and given both.

        contexts: [sites, 2 * highest order + 1]. An order's prior is the one below, worth `prior` counts.
        """
        reach = len(self.counts) - 1
        candidates = np.repeat(contexts[:, None], 4, 1)
        candidates[:, :, reach] = np.arange(4)
        # The words that end at the centre and at each base after it.
        words = np.lib.stride_tricks.sliding_window_view(candidates, reach + 1, 2) @ 4 ** np.arange(
            reach, -1, -1
        )
        chances = np.full(words.shape, 0.25)
        for order, (counts, totals) in enumerate(zip(self.counts, self.totals, strict=True)):
            own = words % len(counts)
            chances = (counts[own] + prior * chances) / (totals[own // 4] + prior)
            weights = np.stack([chances[:, :, 0], chances[:, :, : order + 1].prod(2)])
            yield -np.log2(weights[:, np.arange(len(contexts)), contexts[:, reach]] / weights.sum(2))
