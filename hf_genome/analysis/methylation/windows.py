"""The CpGs of one window of the reference, with what is known of them."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from hf_genome.analysis.methylation.store import WINDOW, Window
from hf_genome.io.genome import Genome
from hf_genome.io.methylation_truth import MethylationTruth

SINGLETON_REACH = 10
GC_TILE = 5

_MARGIN = SINGLETON_REACH + 2


class Methylation(NamedTuple):
    """An entry for each site of a window."""

    methylated: np.ndarray
    coverage: np.ndarray

    @property
    def frequency(self) -> np.ndarray:
        return self.methylated / np.maximum(self.coverage, 1)


class WindowSites:
    """Sites ascend, and `position` is that of each one's C. With `combine_strands`, a CpG is one site."""

    def __init__(self, genome: Genome, contig: str, window: Window, combine_strands: bool) -> None:
        self.contig, self.window, self.start = contig, window, window.number * WINDOW
        stop = min(self.start + WINDOW, genome.lengths[contig])
        text = genome.fetch_padded(contig, self.start - _MARGIN, stop + _MARGIN)
        self._bases = np.frombuffer(text.encode("ascii", "replace"), np.uint8)
        is_cpg = (self._bases[:-1] == ord("C")) & (self._bases[1:] == ord("G"))
        self._nearby = np.flatnonzero(is_cpg) + self.start - _MARGIN
        self._is_inside = (self._nearby >= self.start) & (self._nearby < stop)
        self._cpgs, self._strands = self._nearby[self._is_inside], 1 if combine_strands else 2
        self._cytosines = (self._cpgs[:, None] + [0, 1]).ravel()
        self.position = self._cpgs if combine_strands else self._cytosines

    def __len__(self) -> int:
        return len(self.position)

    def index(self, sites: np.ndarray) -> np.ndarray:
        """Where stored calls' sites are among these."""
        return self._indexes[sites >> 1] + (sites & self._strands - 1)

    @cached_property
    def _indexes(self) -> np.ndarray:
        indexes = np.empty(len(self._bases), np.int64)
        indexes[self._cpgs - self.start] = np.arange(len(self._cpgs)) * self._strands
        return indexes

    def true_counts(self, rows: np.ndarray, truth: MethylationTruth) -> Methylation:
        """From the store's rows. Those that are not at a CpG are left out."""
        counts = np.zeros((len(self._cytosines), 2), np.int64)
        if len(self):
            places = self._cytosines.searchsorted(rows[:, 0]).clip(max=len(counts) - 1)
            is_site = self._cytosines[places] == rows[:, 0]
            places, rows = places[is_site], rows[is_site]
            counts[places] = rows[:, 1:]
            if (differs := (counts[places] != rows[:, 1:]).any(axis=1)).any():
                raise truth.disagreement(self.contig, rows[differs.argmax(), 0])
        return Methylation(*(counts if self._strands == 2 else counts[::2] + counts[1::2]).T)

    def is_singleton(self) -> np.ndarray:
        """No other CpG starts within SINGLETON_REACH bases."""
        is_far = np.concatenate([[True], np.diff(self._nearby) > SINGLETON_REACH, [True]])
        return (is_far[:-1] & is_far[1:])[self._is_inside].repeat(self._strands)

    def gc_bases(self) -> np.ndarray:
        """The number of G and C in each site's tile. Tiles start at multiples of GC_TILE, as UCSC's do."""
        tiles: np.ndarray = self.position // GC_TILE * GC_TILE - self.start + _MARGIN
        bases = (self._bases[tiles + offset] for offset in range(GC_TILE))
        return np.sum([(base == ord("C")) | (base == ord("G")) for base in bases], axis=0)


def windows_of(genome: Genome, contigs: Iterable[str], combine_strands: bool) -> Iterator[WindowSites]:
    """Those that have a CpG."""
    numbers = {name: number for number, name in enumerate(genome.lengths)}
    for contig in contigs:
        for number in range(-(-genome.lengths[contig] // WINDOW)):
            if sites := WindowSites(genome, contig, Window(numbers[contig], number), combine_strands):
                yield sites
