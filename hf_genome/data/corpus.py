"""The gap-free stretches of some FASTA files, with whole regions held out. The bases stay on disk."""

import dataclasses
import hashlib
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from hf_genome.data.genomes import SHORTEST_STRETCH
from hf_genome.data.traces import true_runs
from hf_genome.dna import UNKNOWN_CODE, encode, reverse_complement
from hf_genome.errors import InputError
from hf_genome.io.genome import Genome

HELD_OUT_SHARE = 0.02
HELD_OUT_REGIONS = 16  # Regions are sized for about this many, within the limits below.
REGION_BASES = 1 << 10, 1 << 17
LARGEST_UNPACKED = 200_000_000  # Bytes. A larger bgzip file is read in place, which is slower.
SCAN_BASES = 1 << 22

_EXCERPT_NAME = re.compile(r"(.+):(\d+)-(\d+)")

_Region = tuple[str, int]


class Contig(NamedTuple):
    """An excerpt named as by samtools or bedtools, such as chr1:5000-6000, starts at `origin` on chr1."""

    genome: Genome
    name: str
    chromosome: str
    origin: int


@dataclasses.dataclass(frozen=True)
class Stretches:
    """In the order of their contigs and starts. Positions are on each contig's chromosome."""

    contigs: Sequence[Contig]
    contig: np.ndarray
    start: np.ndarray
    stop: np.ndarray

    def __len__(self) -> int:
        return len(self.start)

    @property
    def sizes(self) -> np.ndarray:
        return self.stop - self.start

    def fetch(self, contig: int, start: int, stop: int, is_reverse: bool = False) -> str:
        genome, name, _, origin = self.contigs[contig]
        bases = genome.fetch(name, start - origin, stop - origin)
        return reverse_complement(bases) if is_reverse else bases

    def sequences(self) -> Iterator[str]:
        return map(self.fetch, self.contig.tolist(), self.start.tolist(), self.stop.tolist())


class Corpus:
    """Regions are held out by position, so excerpts that overlap agree on the side of each base."""

    def __init__(self, paths: Sequence[Path]) -> None:
        self.contigs: list[Contig] = []
        runs: list[tuple[int, int, int]] = []
        for path in paths:
            genome = Genome(path, unpack=path.is_file() and path.stat().st_size <= LARGEST_UNPACKED)
            before = len(runs)
            for name in genome.lengths:
                contig = _contig(genome, name)
                runs.extend((len(self.contigs), start, stop) for start, stop in _gap_free(contig))
                self.contigs.append(contig)
            if len(runs) == before:
                raise InputError(f"{path}: has no stretch of {SHORTEST_STRETCH} bases of A, C, G and T.")
        wanted = HELD_OUT_SHARE * sum(stop - start for _, start, stop in runs)
        self.region_bases = int(np.clip(2 ** np.floor(np.log2(wanted / HELD_OUT_REGIONS)), *REGION_BASES))
        sizes = Counter[_Region]()
        for region, start, stop in (piece for run in runs for piece in self._pieces(*run)):
            if stop - start >= SHORTEST_STRETCH:
                sizes[region] += stop - start
        if len(sizes) < 2:
            raise InputError(f"{', '.join(map(str, paths))}: too little sequence to hold any out.")
        order = sorted(sizes, key=lambda region: hashlib.sha256(repr(region).encode()).digest())
        count = np.cumsum([sizes[region] for region in order[:-1]]).searchsorted(wanted) + 1
        held_out = set(order[:-1][:count])
        self.training, self.held_out = (self._side(runs, held_out, side) for side in (False, True))

    def _pieces(self, contig: int, start: int, stop: int) -> Iterator[tuple[_Region, int, int]]:
        size, chromosome = self.region_bases, self.contigs[contig].chromosome
        for number in range(start // size, (stop - 1) // size + 1):
            yield (chromosome, number), max(start, number * size), min(stop, (number + 1) * size)

    def _side(self, runs: list[tuple[int, int, int]], held_out: set[_Region], is_held_out: bool) -> Stretches:
        rows: list[list[int]] = []
        for contig, first, last in runs:
            for region, start, stop in self._pieces(contig, first, last):
                if (region in held_out) != is_held_out:
                    continue
                if rows and (rows[-1][0], rows[-1][2]) == (contig, start):
                    rows[-1][2] = stop
                else:
                    rows.append([contig, start, stop])
        table = np.array(rows)
        return Stretches(self.contigs, *table[table[:, 2] - table[:, 1] >= SHORTEST_STRETCH].T)


def _contig(genome: Genome, name: str) -> Contig:
    if excerpt := _EXCERPT_NAME.fullmatch(name):
        origin = int(excerpt[3]) - genome.lengths[name]
        if int(excerpt[2]) - origin in (0, 1):  # bedtools counts from 0, and samtools from 1.
            return Contig(genome, name, excerpt[1], origin)
    return Contig(genome, name, name, 0)


def _gap_free(contig: Contig) -> list[list[int]]:
    runs: list[list[int]] = []
    for first in range(0, contig.genome.lengths[contig.name], SCAN_BASES):
        is_known = encode(contig.genome.fetch(contig.name, first, first + SCAN_BASES)) != UNKNOWN_CODE
        found = (true_runs(is_known) + first + contig.origin).tolist()
        if runs and found and runs[-1][1] == found[0][0]:
            runs[-1][1] = found.pop(0)[1]
        runs += found
    return [run for run in runs if run[1] - run[0] >= SHORTEST_STRETCH]
