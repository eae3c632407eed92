"""DNABERT's pre-training batches. Each has rows of one length, so it needs no padding."""

import numpy as np
import torch

from hf_genome.data.batches import POOL_BATCHES, Batch
from hf_genome.data.masking import Masking, pair_bases
from hf_genome.data.segment_pairs import FEWEST_PLACES, PairSource

SHORTEST_ROW = 64
LONGEST_FAVOURED = 128  # Above this, a row of twice the length is drawn half as often.


def length_shares(window: int, full_window_share: float) -> dict[int, float]:
    """By tokens in a row, the share of batches. Short rows are cheaper, but leave positions untrained."""
    shorter = [SHORTEST_ROW << n for n in range(window.bit_length()) if SHORTEST_ROW << n < window]
    if not shorter:
        return {window: 1.0}
    weights = {tokens: min(LONGEST_FAVOURED / tokens, 1) for tokens in shorter}
    scale = (1 - full_window_share) / sum(weights.values())
    shares = {tokens: weight * scale for tokens, weight in weights.items()} | {window: full_window_share}
    return {tokens: share for tokens, share in shares.items() if share}


class PairBatches:
    """Makes the pools of `Batches`, with `tokens` in a batch, at the lengths that `source` has room for."""

    def __init__(self, source: PairSource, masking: Masking, shares: dict[int, float], tokens: int) -> None:
        self.source, self.masking, self.tokens = source, masking, tokens
        self.lengths = [own for own in shares if source.places(pair_bases(own, masking.k)) >= FEWEST_PLACES]
        self._shares = np.array([shares[length] for length in self.lengths])

    def __call__(self, number: int, random: np.random.Generator) -> list[Batch]:
        lengths = random.choice(self.lengths, POOL_BATCHES, p=self._shares / self._shares.sum())
        return [self.batch(random, length) for length in lengths.tolist()]

    def batch(self, random: np.random.Generator, length: int) -> Batch:
        is_next = (np.arange(self.tokens // length) + random.integers(2)) % 2 == 0
        pairs = self.source.draw(random, is_next, pair_bases(length, self.masking.k))
        arrays = self.masking(random, self.source.codes(pairs), pairs.splits)
        arrays["next_sentence_label"] = (~is_next).astype(np.int64)
        return {name: torch.from_numpy(array) for name, array in arrays.items()}
