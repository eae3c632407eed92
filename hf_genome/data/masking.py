"""Tokenises pairs of segments, and masks them for the proximal objective."""

import dataclasses
import math

import numpy as np

from hf_genome.dna import BASES
from hf_genome.models.dnabert.kmers import CLS, FIRST_KMER, MASK, SEP, kmer_ids, vocabulary_size

MASKED_SHARE, RANDOM_SHARE = 0.8, 0.1  # Of what is chosen. The rest is left as it is.
IGNORED = -100
SCORED_MULTIPLE = 128  # On the CPU, each new shape costs a compilation.


def pair_bases(tokens: int, k: int) -> int:
    """The bases in two segments that make this many tokens with CLS and two SEP."""
    return tokens - 3 + 2 * (k - 1)


@dataclasses.dataclass(frozen=True)
class Masking:
    """`share` of the tokens are chosen: those over spans of 1 to `span_bases` bases, or with None, any."""

    k: int
    share: float
    span_bases: int | None

    def __call__(
        self, random: np.random.Generator, codes: np.ndarray, splits: np.ndarray
    ) -> dict[str, np.ndarray]:
        """codes: [rows, bases], two segments end to end. splits: [rows], the bases in the first.

        Gives `DnaBertForPreTraining`'s inputs, and `hidden_bases`: [n, 2], for each base that no visible
        k-mer covers, the place of its centre k-mer among the scored tokens, and its own place in that k-mer.
        """
        k, (rows, bases) = self.k, codes.shape
        columns, middle = np.arange(bases - pair_bases(0, k)), splits[:, None] - k + 2
        is_second = columns > middle
        is_kmer = (columns != middle) & (columns > 0) & (columns < columns[-1])
        # The rows are worked on end to end. K-mers that straddle two segments become no token.
        kmers = (np.arange(rows)[:, None] * bases + columns - 1 + is_second * (k - 2))[is_kmer]
        truth = kmer_ids(codes.ravel(), k)
        shown, is_chosen = (
            self._by_spans(random, codes.ravel(), self.span_bases)
            if self.span_bases
            else self._by_tokens(random, truth)
        )
        ids = np.full(is_kmer.shape, SEP)
        ids[:, 0], ids[is_kmer] = CLS, shown[kmers]
        chosen = np.flatnonzero(is_chosen[kmers])
        padding = 0, -len(chosen) % SCORED_MULTIPLE if len(chosen) else SCORED_MULTIPLE
        hidden, centres = self._hidden(kmers[shown[kmers] != MASK], splits, bases)
        return {
            "input_ids": ids,
            "token_type_ids": is_second.astype(np.int64),
            "scored_tokens": np.pad(np.flatnonzero(is_kmer)[chosen], padding),
            "labels": np.pad(truth[kmers[chosen]].astype(np.int64), padding, constant_values=IGNORED),
            "hidden_bases": np.stack([kmers[chosen].searchsorted(centres), hidden - centres], 1),
        }

    def _by_spans(
        self, random: np.random.Generator, codes: np.ndarray, longest: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Spans fall independently, so a token escapes them all with a chance of exp(-rate * reach)."""
        reach = self.k - 1 + (longest + 1) / 2
        count = int(-math.log1p(-self.share) / reach * len(codes) + random.random())
        spans, offsets = np.nonzero(np.arange(longest) <= random.integers(longest, size=(count, 1)))
        places = (random.integers(len(codes), size=count)[spans] + offsets) % len(codes)
        is_masked, is_random = _treatments(random.random(count)[spans])
        changed = codes.copy()
        changed[places[is_random]] = random.integers(len(BASES), size=is_random.sum())
        shown = kmer_ids(changed, self.k)
        shown[self._covering(places[is_masked], len(shown))] = MASK
        is_chosen = np.zeros(len(shown), bool)
        is_chosen[self._covering(places, len(shown))] = True
        return shown, is_chosen

    def _by_tokens(self, random: np.random.Generator, truth: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        is_chosen = random.random(len(truth)) < self.share
        is_masked, is_random = _treatments(np.where(is_chosen, random.random(len(truth)), 1))
        shown = np.where(is_masked, MASK, truth)
        shown[is_random] = random.integers(FIRST_KMER, vocabulary_size(self.k), is_random.sum())
        return shown, is_chosen

    def _covering(self, places: np.ndarray, kmers: int) -> np.ndarray:
        return (places[:, None] - np.arange(self.k)).clip(0, kmers - 1)

    def _hidden(self, visible: np.ndarray, splits: np.ndarray, bases: int) -> tuple[np.ndarray, np.ndarray]:
        """The bases that no `visible` k-mer covers, and the k-mers that `centre_kmers` gives them."""
        is_hidden = np.ones(len(splits) * bases, bool)
        for offset in range(self.k):
            is_hidden[offset:][visible] = False
        hidden = np.flatnonzero(is_hidden)
        firsts = np.arange(len(splits)) * bases
        edges = np.append(np.stack([firsts, firsts + splits], 1), len(is_hidden))
        after = edges.searchsorted(hidden, "right")
        return hidden, (hidden - (self.k - 1) // 2).clip(edges[after - 1], edges[after] - self.k)


def _treatments(draws: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return draws < MASKED_SHARE, (draws >= MASKED_SHARE) & (draws < MASKED_SHARE + RANDOM_SHARE)
