"""Batches of labelled sequences for DNABERT. Each is cut from one array, with no Python for each row."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch

from hf_genome.data.batches import POOL_BATCHES, Batch, shuffled_rows
from hf_genome.data.sequence_sets import SequenceSet
from hf_genome.data.tasks import UNLABELLED
from hf_genome.dna import BASES, UNKNOWN_CODE, encode
from hf_genome.models.dnabert.kmers import MASK, PAD, SEP, UNK, centre_kmers, input_ids
from hf_genome.models.dnabert.tiling import tile_shares, tile_starts

WIDTH_STEP = 32  # Batches are padded to a multiple of this many tokens, as each new shape is compiled anew.
_COMPLEMENTS = np.array([3, 2, 1, 0, UNKNOWN_CODE], np.uint8)


class Augmentation(NamedTuple):
    """Shares: of the rows to turn to the other strand, and of the bases to change and to hide.

    If `is_stranded`, turned rows have token type 1. They still teach the motifs that both strands share, and
    the model can tell them from the rows that it will be asked about.
    """

    reverse: float = 0.0
    mutate: float = 0.0
    mask: float = 0.0
    is_stranded: bool = False


class TaskBatches:
    """An example is a sequence with all its tiles, or with per-base labels a single tile.

    A batch has `input_ids` [tiles, tokens], with `attention_mask` if any are padded, `examples` and `labels`.
    If a sequence has several tiles, `owners` gives each tile's place among the examples.
    Per-base `labels` are [tiles, bases], and `tokens` gives the token that stands for each base.
    """

    def __init__(self, rows: SequenceSet, k: int, window: int) -> None:
        self.k, self.is_per_base = k, rows.targets.dtype == object
        self._codes = encode("".join(rows.sequences))
        self._targets = np.concatenate(list(rows.targets)) if self.is_per_base else rows.targets
        lengths = np.fromiter(map(len, rows.sequences), np.int64)
        tilings = {bases: tile_starts(bases, window) for bases in np.unique(lengths).tolist()}
        tiles = [tilings[bases] for bases in lengths.tolist()]
        counts = np.fromiter(map(len, tiles), np.int64)
        self._starts = np.concatenate(tiles) + np.repeat(lengths.cumsum() - lengths, counts)
        self._sizes = np.repeat(lengths.clip(max=window), counts)
        if self.is_per_base:
            shares = {bases: tile_shares(starts, min(bases, window)) for bases, starts in tilings.items()}
            self._shares = np.concatenate([shares[bases] for bases in lengths.tolist()])
            counts = np.ones(len(self._starts), np.int64)
        self._counts, self._first_tiles = counts, counts.cumsum() - counts
        padded = -(-(self._sizes - k + 3) // WIDTH_STEP) * WIDTH_STEP + k - 3
        self._widths = padded.clip(max=self._sizes.max())[self._first_tiles]

    def __len__(self) -> int:
        return len(self._counts)

    def in_order(self, size: int, process: int = 0, processes: int = 1) -> Iterator[Batch]:
        """One process's share of the examples, each once, the longest first."""
        order = (-self._widths).argsort(kind="stable")
        for first in range(process * size, len(order), processes * size):
            yield self.batch(order[first : first + size])

    def pool(
        self, size: int, augmentation: Augmentation, seed: int, number: int, random: np.random.Generator
    ) -> list[Batch]:
        """For `Batches`. Examples of like length go together."""
        examples = shuffled_rows(number * POOL_BATCHES * size, POOL_BATCHES * size, len(self), seed)
        examples = examples[self._widths[examples].argsort(kind="stable")].reshape(POOL_BATCHES, size)
        return [self.batch(own, augmentation, random) for own in random.permutation(examples)]

    def batch(
        self,
        examples: np.ndarray,
        augmentation: Augmentation | None = None,
        random: np.random.Generator | None = None,
    ) -> Batch:
        counts, k = self._counts[examples], self.k
        owners = np.repeat(np.arange(len(examples)), counts)
        tiles = (self._first_tiles[examples] - counts.cumsum() + counts)[owners] + np.arange(len(owners))
        sizes, columns = self._sizes[tiles, None], np.arange(self._widths[examples].max())
        reverse, mutate, mask, is_stranded = augmentation or Augmentation()
        is_turned = (random.random(len(examples)) < reverse)[owners, None] if random else np.False_
        places = np.where(is_turned, sizes - 1 - columns, columns)
        sources = self._starts[tiles, None] + places
        codes = self._codes.take(sources, mode="clip")
        codes = np.where(is_turned, _COMPLEMENTS[codes], codes)
        if random and mutate:
            is_changed = (random.random(codes.shape) < mutate) & (codes != UNKNOWN_CODE)
            codes[is_changed] = (codes[is_changed] + random.integers(1, 4, is_changed.sum())) % len(BASES)
        ids = input_ids(codes, k)
        if random and mask:  # Every k-mer that holds a hidden base is masked.
            ids[input_ids((random.random(codes.shape) < mask) * UNKNOWN_CODE, k) == UNK] = MASK
        batch = {"input_ids": ids, "examples": examples}
        if is_stranded and is_turned.any():
            batch["token_type_ids"] = is_turned * np.ones_like(ids)
        if sizes.min() < len(columns):
            np.put_along_axis(ids, sizes - k + 2, SEP, 1)
            batch["attention_mask"] = np.arange(ids.shape[1]) <= sizes - k + 2
            ids[~batch["attention_mask"]] = PAD
        if self.is_per_base:
            is_scored = (places >= self._shares[tiles, :1]) & (places < self._shares[tiles, 1:])
            labels = np.where(is_scored, self._targets.take(sources, mode="clip"), UNLABELLED)
            batch["labels"] = labels.astype(np.int64)
            batch["tokens"] = 1 + np.minimum(centre_kmers(len(columns), k), sizes - k)
        else:
            batch["labels"] = self._targets[examples]
        if len(owners) > len(examples):
            batch["owners"] = owners
        return {name: torch.from_numpy(values) for name, values in batch.items()}
