"""Turns peaks into two classes: windows on their summits, and windows of like GC content between them."""

from collections.abc import Sequence

import numpy as np

from hf_genome.data.sequence_sets import Cover, SequenceSet, genome_spans
from hf_genome.data.tasks import BINARY, Task
from hf_genome.dna import BASES, UNKNOWN_CODE, encode, reverse_complement
from hf_genome.errors import InputError
from hf_genome.io.genome import Genome
from hf_genome.io.intervals import Interval

PEAK_TASK = Task(BINARY, ["background", "peak"])
MARGIN_BASES = 200  # Between background and any peak.
REACHES = 200, 2000  # In windows, to either side. The second is tried if the first has no match.
GC_TOLERANCE = 0.02

_Window = tuple[str, int, int]


def gc_share(sequences: Sequence[str]) -> float:
    return sum(bases.count("C") + bases.count("G") for bases in sequences) / sum(map(len, sequences))


class PeakWindows:
    """Background comes from near its peak, so from sequence that the experiment could have seen.

    `peaks` are those of all splits. No window of background is given twice, and none overlaps another.
    """

    def __init__(self, genome: Genome, peaks: Sequence[Interval], size: int, negatives: int) -> None:
        self._genome, self._size, self._negatives = genome, size, negatives
        covered = [*(peak[1:4] for peak in peaks), *(peak.centred(size) for peak in peaks)]
        self._peaks = Cover(genome_spans(covered, genome.lengths) + np.array([-MARGIN_BASES, MARGIN_BASES]))
        firsts = genome_spans(((contig, 0, 0) for contig in genome.lengths), genome.lengths)[:, 0]
        self._origins = dict(zip(genome.lengths, firsts.tolist(), strict=True))
        self._used: set[_Window] = set()
        self._random = np.random.default_rng(0)  # Not the run's seed, so that runs can be compared.

    def labelled(self, source: str, peaks: Sequence[Interval]) -> SequenceSet:
        """A peak is left out if its window is another's, has an unknown base or runs off the contig."""
        windows, sequences, classes = [], [], []
        for window, peak in {peak.centred(self._size): peak for peak in peaks}.items():
            bases = self._genome.fetch(*window)
            if len(bases) < self._size or UNKNOWN_CODE in encode(bases):
                continue
            for number, own in enumerate([window, *self._background(window, gc_share([bases]))]):
                bases = self._genome.fetch(*own)
                windows.append(own)
                sequences.append(reverse_complement(bases) if peak.strand == "-" else bases)
                classes.append(number == 0)
        if not any(classes):
            raise InputError(
                f"{source}: no peak has {self._size} known bases around it in {self._genome.path}."
            )
        if all(classes):
            raise InputError(f"{source}: the peaks leave no room for background in {self._genome.path}.")
        spans = genome_spans(windows, self._genome.lengths)
        return SequenceSet(source, sequences, np.array(classes, np.int64), spans)

    def _background(self, window: _Window, gc: float) -> list[_Window]:
        """Candidates lie on one grid along the contig."""
        (contig, centre, _), size = window, self._size
        for reach in REACHES:
            first = max(centre // size - reach, 0) * size
            codes = encode(self._genome.fetch(contig, first, centre + reach * size))
            codes = codes[: len(codes) // size * size].reshape(-1, size)
            starts = first + size * np.arange(len(codes))
            is_peak = self._peaks.touches(self._origins[contig] + np.stack([starts, starts + size], 1))
            misses = abs(((codes == BASES.index("C")) | (codes == BASES.index("G"))).mean(1) - gc)
            free = self._random.permutation(np.flatnonzero(~is_peak & (codes != UNKNOWN_CODE).all(1)))
            chosen: dict[_Window, float] = {}
            for place in free[misses[free].argsort(kind="stable")]:
                if (own := (contig, int(starts[place]), int(starts[place]) + size)) not in self._used:
                    chosen[own] = misses[place]
                if len(chosen) == self._negatives:
                    break
            if len(chosen) == self._negatives and max(chosen.values()) <= max(GC_TOLERANCE, 1 / size):
                break
        self._used.update(chosen)
        return list(chosen)
