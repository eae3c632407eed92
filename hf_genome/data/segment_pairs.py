"""Pairs of segments for the distal objective: is the second the one that follows the first?"""

import abc
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import numpy as np

from hf_genome.data.corpus import Corpus, Stretches
from hf_genome.dna import encode
from hf_genome.errors import InputError
from hf_genome.io.intervals import IntervalTable
from hf_genome.io.tables import Text

SHORTEST_SEGMENT = 8
FEWEST_PLACES = 8  # To draw from. With fewer there is hardly a choice of false neighbours.
MOST_TRIES = 200


class Pairs(NamedTuple):
    """Each is [2, rows]: the first segments, then the second."""

    contig: np.ndarray
    start: np.ndarray
    stop: np.ndarray
    is_reverse: np.ndarray

    @property
    def splits(self) -> np.ndarray:
        return self.stop[0] - self.start[0]


class PairSource(abc.ABC):
    """A true pair lies on the two sides of one junction. A false pair takes a side from each of two."""

    def __init__(self, stretches: Stretches) -> None:
        self.stretches = stretches
        self._chromosomes = np.unique([own.chromosome for own in stretches.contigs], return_inverse=True)[1]

    @abc.abstractmethod
    def places(self, bases: int) -> int:
        """How many there are with room for a pair of this length."""

    @abc.abstractmethod
    def _junctions(
        self, random: np.random.Generator, is_next: np.ndarray, is_reverse: np.ndarray, sizes: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each of [2, rows] segments: its junction's contig and position, and its final size."""

    def draw(self, random: np.random.Generator, is_next: np.ndarray, bases: int) -> Pairs:
        """Each row has `bases` in all. The segments of a false pair neither overlap nor touch."""
        pairs, rows = self._propose(random, is_next, bases), np.flatnonzero(~is_next)
        for _ in range(MOST_TRIES):
            first, second = self._chromosomes[pairs.contig[:, rows]]
            rows = rows[(first == second) & (pairs.start[:, rows].max(0) <= pairs.stop[:, rows].min(0))]
            if not len(rows):
                return pairs
            for column, again in zip(pairs, self._propose(random, is_next[rows], bases), strict=True):
                column[:, rows] = again
        raise InputError("--genome: its stretches all overlap, so no two segments lie apart.")

    def codes(self, pairs: Pairs) -> np.ndarray:
        """[rows, bases]: the two segments end to end."""
        segments = map(self.stretches.fetch, *(column.T.ravel().tolist() for column in pairs))
        return encode("".join(segments)).reshape(pairs.start.shape[1], -1)

    def _propose(self, random: np.random.Generator, is_next: np.ndarray, bases: int) -> Pairs:
        least = max(bases // 8, SHORTEST_SEGMENT)
        splits = random.integers(least, bases - least + 1, len(is_next))
        is_reverse = _alike(is_next, random.random((2, len(is_next))) < 0.5)
        contig, junction, sizes = self._junctions(
            random, is_next, is_reverse, np.stack([splits, bases - splits])
        )
        start = junction - sizes * (is_reverse == [[False], [True]])
        return Pairs(contig, start, start + sizes, is_reverse)


def _alike(is_next: np.ndarray, values: np.ndarray) -> np.ndarray:
    """A true pair's second segment takes the first one's value."""
    return np.where(is_next, values[0], values)


class ChunkPairs(PairSource):
    """Junctions at any offset. The thesis's fixed offsets and its moved-back last segment are among them."""

    def __init__(self, stretches: Stretches) -> None:
        super().__init__(stretches)
        self._ends: dict[int, np.ndarray] = {}

    def places(self, bases: int) -> int:
        return int((self.stretches.sizes - bases + 1).clip(0).sum())

    def _junctions(
        self, random: np.random.Generator, is_next: np.ndarray, is_reverse: np.ndarray, sizes: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        stretches, bases = self.stretches, int(sizes[:, 0].sum())
        if bases not in self._ends:
            self._ends[bases] = np.cumsum(stretches.sizes * (stretches.sizes >= bases))
        ends = self._ends[bases]
        chosen = _alike(is_next, ends.searchsorted(random.integers(ends[-1], size=sizes.shape), "right"))
        start = _alike(is_next, random.integers(stretches.start[chosen], stretches.stop[chosen] - bases + 1))
        return stretches.contig[chosen], start + np.where(is_reverse, sizes[1], sizes[0]), sizes


class PeakPairs(PairSource):
    """Upstream and peak, or peak and downstream. A false pair has the same roles, from two peaks."""

    def __init__(self, stretches: Stretches, peaks: np.ndarray) -> None:
        """peaks: [n, 3] from `read_peaks`. Those that lie within `stretches` are taken."""
        super().__init__(stretches)
        contig, start, stop = peaks.T
        holder = ((stretches.contig << 40) + stretches.start).searchsorted(
            (contig << 40) + start, "right"
        ) - 1
        room = np.minimum(start - stretches.start[holder], stretches.stop[holder] - stop)
        room[stretches.contig[holder] != contig] = -1
        order = np.argsort(-room, kind="stable")
        self._peaks, self._room = peaks[order], room[order]

    def places(self, bases: int) -> int:
        return int((self._room >= bases).sum())

    def _junctions(
        self, random: np.random.Generator, is_next: np.ndarray, is_reverse: np.ndarray, sizes: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        bases, rows = int(sizes[:, 0].sum()), len(is_next)
        count = self.places(bases)
        first = random.integers(count, size=rows)
        chosen = _alike(is_next, np.stack([first, (first + random.integers(1, count, rows)) % count]))
        contig, start, stop = np.moveaxis(self._peaks[chosen], 2, 0)
        is_peak = np.arange(2)[:, None] == random.integers(2, size=rows)
        peak_bases = (np.minimum(sizes, stop - start) * is_peak).sum(
            0
        )  # The flank makes up for a narrow one.
        junction = np.where(is_peak[0] != is_reverse, stop, start)
        return contig, junction, np.where(is_peak, peak_bases, bases - peak_bases)


def read_peaks(path: Path, corpus: Corpus) -> tuple[np.ndarray, Counter[str]]:
    """[n, 3] contigs, starts and stops, with peaks that overlap merged, and counts of what became of them.

    A name that several FASTA files have means the first one's contig.
    """
    numbers = {contig.name: number for number, contig in reversed(list(enumerate(corpus.contigs)))}
    lengths = {name: corpus.contigs[number].genome.lengths[name] for name, number in numbers.items()}
    table = IntervalTable(Text(path), lengths, skip_absent=True)
    found = sorted((numbers[peak.contig], peak.start, peak.stop) for peak in table)
    counts, merged = Counter({"on contigs that the genome lacks": table.absent}), list[list[int]]()
    for contig, start, stop in found:
        start, stop = (place + corpus.contigs[contig].origin for place in (start, stop))
        if stop - start < SHORTEST_SEGMENT:
            counts[f"narrower than {SHORTEST_SEGMENT} bases"] += 1
        elif merged and merged[-1][0] == contig and start < merged[-1][2]:
            merged[-1][2] = max(stop, merged[-1][2])
            counts["merged with another"] += 1
        else:
            merged.append([contig, start, stop])
    return np.array(merged, np.int64).reshape(-1, 3), counts
