"""What a masked model expects at each base of a stretch, when that base is hidden from it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import log_softmax

from hf_genome.dna import BASES, encode, opposite_strand
from hf_genome.inference.sequence_scoring import SequenceScorer
from hf_genome.models.dnabert.kmers import MASK, input_ids, kmer_ids

HIDDEN_APART = 32  # Bases this far apart are hidden in the same pass, which bounds a long allele's cost.


class Stretch(NamedTuple):
    """The bases from `start` up to `stop` of a `context` that is all A, C, G and T."""

    context: str
    start: int
    stop: int


class _Pass(NamedTuple):
    """tokens: [hidden, k], the masked places. candidates: [hidden, k, 4], their k-mers with each base."""

    ids: np.ndarray
    tokens: np.ndarray
    candidates: np.ndarray
    totals: np.ndarray

    def masked(self) -> np.ndarray:
        ids = self.ids.copy()
        ids[self.tokens] = MASK
        return ids


def base_log_probabilities(
    scorer: SequenceScorer, stretches: Sequence[Stretch], both_strands: bool
) -> list[np.ndarray]:
    """[bases, 4] for each, in the order ACGT.

    Each of a base's k masked k-mers has four spellings that agree with the visible bases. Their
    log-probabilities are averaged over the k-mers and the strands, and normalised over the four.
    """
    k, passes = scorer.kmer_size, []
    totals = [np.zeros((own.stop - own.start, len(BASES))) for own in stretches]
    for (context, start, stop), total in zip(stretches, totals, strict=True):
        codes, places = encode(context), np.arange(start, stop)
        passes += _passes(codes, places, total, k)
        if both_strands:
            passes += _passes(opposite_strand(codes), len(codes) - 1 - places, total[:, ::-1], k)
    outputs = scorer.log_probabilities(map(_Pass.masked, passes), (own.tokens for own in passes))
    for own, values in zip(passes, outputs, strict=True):
        chosen = np.take_along_axis(values.reshape(*own.tokens.shape, -1), own.candidates, 2)
        own.totals[:] += chosen.mean(1)
    return [log_softmax(total / (1 + both_strands), 1) for total in totals]


def _passes(codes: np.ndarray, places: np.ndarray, totals: np.ndarray, k: int) -> list[_Pass]:
    """Near an end, the outermost k-mer stands in for those that do not exist."""
    starts = (places[:, None] - np.arange(k)).clip(0, len(codes) - k)
    covered = starts[:, :, None, None] + np.arange(k)
    spellings = np.where(
        covered == places.reshape(-1, 1, 1, 1), np.arange(len(BASES))[:, None], codes[covered]
    )
    ids, candidates = input_ids(codes, k), kmer_ids(spellings, k)[..., 0]
    groups = (slice(first, None, HIDDEN_APART) for first in range(min(len(places), HIDDEN_APART)))
    return [_Pass(ids, starts[group] + 1, candidates[group], totals[group]) for group in groups]
