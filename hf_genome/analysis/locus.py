"""The reads at a locus and their methylation, by barcode, phase block and haplotype."""

import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pysam

from hf_genome.analysis.methylation.calls import CallReader, ReadCalls
from hf_genome.analysis.pileup.projection import CERTAIN
from hf_genome.analysis.pileup.records import NO_BARCODE, RecordCounts
from hf_genome.errors import InputError
from hf_genome.io.alignments import optional_tag
from hf_genome.io.genome import Genome
from hf_genome.io.modbam import AlignedModBam
from hf_genome.io.output import naming_write_errors
from hf_genome.io.region import Region

LONGEST_LOCUS, MOST_GROUPS = 200_000, 24

_SCATTER = 0x5851F42D4C957F2D  # Names that differ only at the end have hashes that lie close together.
_FIELDS = ["start", "stop", "haplotype", "phase_block", "duplex"]


class Group(NamedTuple):
    """Haplotype 1 is the same chromosome only within a phase block. 0 stands for none."""

    barcode: str
    is_unphased: bool
    phase_block: int
    haplotype: int

    def __str__(self) -> str:
        block = f", block {self.phase_block}" if self.phase_block else ""
        name = "unphased" if self.is_unphased else f"haplotype {self.haplotype}{block}"
        return name if self.barcode == NO_BARCODE else f"{self.barcode}, {name}"


class LocusRead(NamedTuple):
    """`rank` is a hash of the name, by which reads are drawn. Positions are of each CpG's plus-strand C."""

    rank: int
    start: int
    stop: int
    positions: np.ndarray
    probabilities: np.ndarray


@dataclass
class GroupCalls:
    """The counts are of all reads, and `shown` is a sample of them."""

    reads: int = 0
    calls: Counter[int] = field(default_factory=Counter)
    methylated: Counter[int] = field(default_factory=Counter)
    shown: list[LocusRead] = field(default_factory=list)

    def add(self, read: LocusRead, most_shown: int) -> None:
        self.reads += 1
        self.calls.update(read.positions.tolist())
        self.methylated.update(read.positions[read.probabilities > 0.5].tolist())
        self.shown = sorted([*self.shown, read], key=lambda own: own.rank)[:most_shown]


class Locus:
    """Sites are the CpGs of `reference`, or without it each read's own. Both strands count together."""

    def __init__(self, modbam: Path, region: str, reference: Path | None, max_reads: int) -> None:
        source, genome = AlignedModBam(modbam), None if reference is None else Genome(reference)
        self.region = Region.parse(region, dict(source.contigs), modbam)
        if self.region.stop - self.region.start > LONGEST_LOCUS:
            raise InputError(
                f"--region {region} is too long to show reads. Give at most {LONGEST_LOCUS:,} bases."
            )
        groups, counts = defaultdict[Group, GroupCalls](GroupCalls), RecordCounts()
        records = self.region.records(modbam)
        for group, read in region_reads(CallReader(source, genome), self.region, records, counts):
            groups[group].add(read, max_reads)
        self.groups, self.skipped = dict(sorted(groups.items())), dict(counts.skipped.most_common())
        if not groups:
            reasons = "".join(f" {count:,} records skipped: {why}." for why, count in self.skipped.items())
            raise InputError(f"{modbam}: no read has a 5mC call at a CpG in {region}.{reasons}")
        if len(groups) > MOST_GROUPS:
            raise InputError(
                f"{modbam}: has {len(groups):,} barcodes and haplotypes in {region}, too many to show. "
                "Give a shorter region, or take out a barcode with `samtools view -b -d BC:NAME`."
            )


def region_reads(
    reader: CallReader, region: Region, records: Iterable[pysam.AlignedSegment], counts: RecordCounts
) -> Iterator[tuple[Group, LocusRead]]:
    """Those of the `records` that have a call in the region. Adds to `counts`.

    The decoder reads BAM's bytes, so the records are copied to a file of their own.
    """
    with naming_write_errors(Path(tempfile.gettempdir())), tempfile.TemporaryDirectory() as folder:
        copy, has_duplex_calls = Path(folder) / "locus.bam", False
        with pysam.AlignmentFile(str(copy), "wb0", header=reader.modbam.header) as copied:
            for record in records:
                copied.write(record)
                has_duplex_calls |= optional_tag(record, "dx") == 1 and record.has_tag("MM")
        for calls in map(reader.read, reader.modbam.batches(copy)):
            counts += calls.counts
            yield from _reads(calls, region, skip_duplex_parents=has_duplex_calls)


def _reads(calls: ReadCalls, region: Region, skip_duplex_parents: bool) -> Iterator[tuple[Group, LocusRead]]:
    positions, ranks = calls.site // 2, calls.reads * _SCATTER
    inside = np.flatnonzero((positions >= region.start) & (positions < region.stop))
    for own in np.split(inside, np.flatnonzero(np.diff(calls.owner[inside])) + 1) if len(inside) else []:
        index = calls.owner[own[0]]
        start, stop, haplotype, block, duplex = calls.records[index][_FIELDS].item()
        if not (skip_duplex_parents and duplex == -1):
            group = Group(calls.barcodes[index], not haplotype, block if haplotype else 0, haplotype)
            yield (
                group,
                LocusRead(ranks[index], start, stop, positions[own], calls.probability[own] / CERTAIN),
            )
