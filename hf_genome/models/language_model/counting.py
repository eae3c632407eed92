"""Counts n-grams on both strands, in memory that grows only with the number of distinct ones."""

from collections.abc import Iterable, Iterator

import numpy as np
import torch

from hf_genome.dna import UNKNOWN_CODE, encode, opposite_strand
from hf_genome.errors import InputError
from hf_genome.models.language_model.configuration import COUNT_TYPES, HIGHEST_ORDER, NgramConfig
from hf_genome.models.language_model.modeling import NgramLanguageModel
from hf_genome.signals.kmer_table import kmer_indices

BLOCK_BASES = 1 << 21
MOST_NGRAMS = 250_000_000  # Distinct, over all orders: one high order of a 125 Mb genome.


def count_ngrams(sequences: Iterable[str], config: NgramConfig, least_count: int = 1) -> NgramLanguageModel:
    """An n-gram with an unknown base is skipped. Contexts seen fewer than `least_count` times are pruned.

    So, as in the paper, are those of the lowest order whose four counts are equal, which changes nothing.
    """
    keys, counts = _tally(_ngram_keys(sequences, config.orders))
    contexts = keys >> 2
    is_first = np.diff(contexts, prepend=0) != 0
    count_type = next(name for name in COUNT_TYPES if counts.max(initial=0) <= np.iinfo(name).max)
    table = np.zeros((np.count_nonzero(is_first), 4), count_type)
    table[np.cumsum(is_first) - 1, keys & 3] = counts
    contexts = contexts[is_first]
    is_chance = (contexts < 4 ** config.orders[0]) & (table == table[:, :1]).all(1)
    kept = (table.sum(1) >= least_count) & ~is_chance

    config.rows, config.count_type = int(kept.sum()), count_type
    model = NgramLanguageModel(config)
    model.contexts.copy_(torch.from_numpy(contexts[kept]))
    model.counts.copy_(torch.from_numpy(table[kept]))
    return model


def _blocks(sequences: Iterable[str]) -> Iterator[np.ndarray]:
    """All sequences, with an N between them. Each block begins with HIGHEST_ORDER bases of the one before."""
    parts, size = ["N" * HIGHEST_ORDER], 0
    for sequence in sequences:
        for start in range(0, len(sequence), BLOCK_BASES):
            parts.append(sequence[start : start + BLOCK_BASES])
            if (size := size + len(parts[-1])) >= BLOCK_BASES:
                block = "".join(parts)
                yield encode(block)
                parts, size = [block[-HIGHEST_ORDER:]], 0
        parts.append("N")
    yield encode("".join(parts))


def _ngram_keys(sequences: Iterable[str], orders: list[int]) -> Iterator[np.ndarray]:
    """Each n-gram as a 1 bit and then its bases, so that no two orders share a key."""
    for block in _blocks(sequences):
        for order in orders:
            codes = block[HIGHEST_ORDER - order + 1 :]
            unknown = np.cumsum(np.append(0, codes == UNKNOWN_CODE))
            is_known = unknown[order:] == unknown[:-order]
            forward = codes % UNKNOWN_CODE
            for strand, known in (forward, is_known), (opposite_strand(forward), is_known[::-1]):
                if known.any():
                    yield kmer_indices(strand, order, 0)[: len(known)][known].astype(np.int64) | 4**order


def _tally(batches: Iterable[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """The distinct keys, ascending, with their counts. Merging waits until it is worth the table's size."""
    keys, counts, waiting = np.empty(0, np.int64), np.empty(0, np.int64), list[np.ndarray]()
    for batch in batches:
        waiting.append(batch)
        if sum(map(len, waiting)) > max(len(keys) // 2, 2 * BLOCK_BASES):
            keys, counts = _merged(keys, counts, waiting)
            waiting = []
    return _merged(keys, counts, waiting) if waiting else (keys, counts)


def _merged(keys: np.ndarray, counts: np.ndarray, batches: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    new_keys, new_counts = np.unique(np.concatenate(batches), return_counts=True)
    if not len(keys):
        return new_keys, new_counts
    places = keys.searchsorted(new_keys)
    is_new = keys.take(places, mode="clip") != new_keys
    counts[places[~is_new]] += new_counts[~is_new]
    if len(keys) + np.count_nonzero(is_new) > MOST_NGRAMS:
        raise InputError(
            f"the sequences pass the limit of {MOST_NGRAMS:,} distinct n-grams. Choose orders up to 13."
        )
    places = places[is_new]
    return np.insert(keys, places, new_keys[is_new]), np.insert(counts, places, new_counts[is_new])
