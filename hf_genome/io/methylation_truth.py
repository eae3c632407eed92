"""Known methylation per site, checked against the reference while it is read."""

import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from hf_genome.dna import IUPAC, reverse_complement
from hf_genome.errors import InputError
from hf_genome.io.bedmethyl import BOTH_STRANDS, MINUS, PLUS
from hf_genome.io.contigs import other_spelling
from hf_genome.io.genome import Genome
from hf_genome.io.methylation_counts import UNKNOWN_STRAND, CountsTable, SiteCounts

FIRST_SAMPLE, LATER_SAMPLES = 500, 20  # Rows of a block that are looked up in the reference.
LEAST_ON_BASE = 0.9  # Variants put a few rows on another base.
CLEAR_LEAD = 0.2
# The Rockfish paper calls a site partly methylated if its frequency is between 1% and 99%.
PURE_PERCENT = 1


def is_pure(modified: np.ndarray, coverage: np.ndarray | int) -> np.ndarray:
    return 100 * np.minimum(modified, coverage - modified) <= PURE_PERCENT * coverage


class TrueSites(NamedTuple):
    """Sites of one contig. `position` is the modified base's own, from 0, and so implies the strand."""

    contig: str
    position: np.ndarray
    modified: np.ndarray
    coverage: np.ndarray


class MethylationTruth:
    """Iterates once over a table's sites. A contig can come many times, and positions in any order.

    A row that combines strands gives a site on each, or without `mirror` only on the plus strand.
    Afterwards, `rows` and `removed` count the table's rows.
    """

    def __init__(
        self,
        path: Path,
        genome: Genome,
        min_coverage: int,
        motif: str = "CG",
        motif_offset: int = 0,
        code: str = "m",
        mirror: bool = True,
    ) -> None:
        self.table = CountsTable(path, code, only_cpg=motif == "CG")
        self.rows, self.removed = 0, Counter[str]()
        self._path, self._genome, self._min_coverage = path, genome, max(min_coverage, 1)
        self._motif, self._offset, self._mirror = motif, motif_offset, mirror
        self._pattern = re.compile("".join(f"[{IUPAC[letter]}]" for letter in motif))
        self._sampled, self._on_base, self._on_motif = 0, 0, Counter[int]()  # The last is by shift.
        self._is_merged: bool | None = None if self.table.may_be_merged else False

    def __iter__(self) -> Iterator[TrueSites]:
        absent = Counter[str]()
        for counts in self.table:
            self.rows += len(counts.position)
            names = {name: number for number, name in enumerate(dict.fromkeys(counts.contig))}
            numbers = np.fromiter(map(names.__getitem__, counts.contig), np.int32, len(counts.contig))
            lengths = np.array([self._length(name) for name in names], np.int64)[numbers]
            absent.update(counts.contig[lengths == 0])
            if self._is_merged is None and lengths.any():
                self._is_merged = self._seems_merged(counts.select(lengths > 0))
            is_kept = (lengths > 0) & (counts.coverage >= self._min_coverage)
            self.removed[f"coverage under {self._min_coverage}"] += int(((lengths > 0) & ~is_kept).sum())
            if not is_kept.any():
                continue
            counts, numbers = self._checked(counts.select(is_kept), lengths[is_kept]), numbers[is_kept]
            order = numbers.argsort(kind="stable")
            for rows in np.split(order, np.flatnonzero(np.diff(numbers[order])) + 1):
                yield self._on_each_strand(counts.select(rows))
        if absent and absent.total() == self.rows:
            raise self._other_names(next(iter(absent)), next(iter(self._genome.lengths)))
        if absent:
            self.removed[f"contig not in the reference, such as {next(iter(absent))}"] = absent.total()
        self._judge_sample()

    def disagreement(self, contig: str, position: int) -> InputError:
        return InputError(
            f"{self._path}: has rows that disagree about {contig}:{position + 1:,}. "
            "If it joins several samples, add up their counts first."
        )

    def _length(self, contig: str) -> int:
        """0 for a contig that the reference lacks, such as a spike-in."""
        lengths = self._genome.lengths
        if contig not in lengths and (other := other_spelling(contig, lengths)):
            raise self._other_names(contig, other)
        return lengths.get(contig, 0)

    def _other_names(self, own: str, other: str) -> InputError:
        return InputError(
            f"{self._path}: has the contig {own!r} where {self._genome.path} has {other!r}. "
            "Rename its contigs, or give the table that was made on this reference."
        )

    def _seems_merged(self, counts: SiteCounts) -> bool:
        """Taken for single bases counted from 0, merged rows all fall on the G of a CpG."""
        rows = np.random.default_rng(0).permutation(len(counts.position))[:FIRST_SAMPLE]
        hits = [self._is_site(bases) for row in rows for bases in self._strands(counts, row, MINUS)]
        return self._motif == "CG" and sum(hits) >= LEAST_ON_BASE * len(hits)

    def _checked(self, counts: SiteCounts, lengths: np.ndarray) -> SiteCounts:
        if (is_outside := counts.position > lengths).any():
            row = is_outside.argmax()
            raise InputError(
                f"{self._path}: has a site at {counts.contig[row]}:{counts.position[row] + 1:,}, but in "
                f"{self._genome.path} that contig ends at {lengths[row]:,}. "
                "Give a table made on this assembly."
            )
        size = min(LATER_SAMPLES if self._sampled >= FIRST_SAMPLE else FIRST_SAMPLE, len(lengths))
        rows = np.random.default_rng(0).choice(len(lengths), size, replace=False)
        if self._is_merged:
            counts = counts._replace(position=counts.position - 1, strand=np.full(len(lengths), BOTH_STRANDS))
        for row in rows:
            strands = self._strands(counts, row, counts.strand[row])
            self._on_base += any(bases[len(bases) // 2] == self._motif[self._offset] for bases in strands)
            self._on_motif[0] += any(map(self._is_site, strands))
            for shift in -1, 1:
                self._on_motif[shift] += any(
                    map(self._is_site, self._strands(counts, row, counts.strand[row], shift))
                )
        self._sampled += size
        if self._sampled >= FIRST_SAMPLE:
            self._judge_sample()
        return counts

    def _strands(self, counts: SiteCounts, row: int, strand: int, shift: int = 0) -> list[str]:
        """The bases centred on a row's position, as read on each strand that it may mean."""
        reach = len(self._motif)
        start = int(counts.position[row]) + shift - reach
        plus = self._genome.fetch_padded(counts.contig[row], start, start + 2 * reach + 1)
        minus = reverse_complement(plus)
        return {PLUS: [plus], BOTH_STRANDS: [plus], MINUS: [minus], UNKNOWN_STRAND: [plus, minus]}[strand]

    def _is_site(self, bases: str) -> bool:
        return bool(self._pattern.match(bases, len(bases) // 2 - self._offset))

    def _judge_sample(self) -> None:
        if not self._sampled:
            return
        share = {shift: self._on_motif[shift] / self._sampled for shift in (0, -1, 1)}
        best = max(share, key=share.__getitem__)
        if share[best] > max(share[0] + CLEAR_LEAD, 0.5):
            raise InputError(
                f"{self._path}: its positions are off by one: {share[0]:.0%} of those sampled are on "
                f"{self._motif} in {self._genome.path}, and {share[best]:.0%} would be after "
                f"{'adding' if best > 0 else 'subtracting'} 1. Bismark counts from 1, and bedMethyl from 0."
            )
        if self._on_base < LEAST_ON_BASE * self._sampled:
            raise InputError(
                f"{self._path}: only {self._on_base / self._sampled:.0%} of the sampled sites are on a "
                f"{self._motif[self._offset]} of {self._genome.path}. Give a table made on this assembly, "
                "with positions as its tool wrote them."
            )

    def _on_each_strand(self, counts: SiteCounts) -> TrueSites:
        mirrored = counts.select((counts.strand == BOTH_STRANDS) & self._mirror)
        mirrored = mirrored._replace(position=mirrored.position + len(self._motif) - 1 - 2 * self._offset)
        both = SiteCounts(*map(np.concatenate, zip(counts, mirrored, strict=True)))
        return TrueSites(counts.contig[0], both.position, both.modified, both.coverage)
