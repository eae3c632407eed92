"""Compares two haplotypes' methylation in regions. The CpGs of a read go together, so reads are the units."""

import contextlib
import logging
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pysam
from scipy import stats
from tqdm import tqdm

from hf_genome.analysis.alleles import MISMATCH_SHARE, changed_span, check_records, unscorable
from hf_genome.analysis.locus import Group, LocusRead, region_reads
from hf_genome.analysis.methylation.calls import CallReader
from hf_genome.analysis.methylation.contexts import Stretches
from hf_genome.analysis.pileup.records import NO_BARCODE, RecordCounts
from hf_genome.dna import encode, find_motif
from hf_genome.errors import InputError
from hf_genome.io.alignments import open_alignments
from hf_genome.io.contigs import absent_contig, other_spelling
from hf_genome.io.genome import Genome
from hf_genome.io.intervals import read_intervals
from hf_genome.io.modbam import AlignedModBam
from hf_genome.io.region import Region, has_current_index
from hf_genome.io.sorting import sorted_copy
from hf_genome.io.vcf import Record, Vcf

logger = logging.getLogger(__name__)

Row = dict[str, Any]


def compare_haplotypes(
    modbam: Path, regions: Path, reference: Path, vcf: Path | None = None, min_reads: int = 5
) -> list[Row]:
    """A row for each region, barcode and phase block, and one for a region that has no phased read."""
    source, genome = AlignedModBam(modbam), Genome(reference)
    lengths = dict(source.contigs)
    intervals = list(read_intervals(regions, lengths))
    wanted = {own.contig: lengths[own.contig] for own in intervals}
    genome.check_contigs(wanted, modbam)
    altered = Stretches(() if vcf is None else _altered_cpgs(_on_genome(vcf, genome, wanted), genome))
    reader, counts, rows = CallReader(source, genome), RecordCounts(), list[Row]()
    with _indexed(modbam) as alignments:
        for interval in tqdm(intervals, unit=" regions", disable=None, leave=False):
            contig, start, stop = region = Region(interval.contig, interval.start, interval.stop)
            cpgs = start + find_motif(encode(genome.fetch(contig, start, stop + 1)), "CG")
            lost = cpgs[altered.contain(contig, cpgs)]
            place: Row = {"contig": contig, "start": start, "end": stop, "name": interval.name or None}
            sites = {"cpgs": len(cpgs) - len(lost), "variant_cpgs": ",".join(map(str, lost)) or None}
            reads = region_reads(reader, region, region.fetch(alignments, modbam), counts)
            rows += (place | row | sites for row in _compare_blocks(reads, lost, min_reads))
    if not any(row["hp1_reads"] or row["hp2_reads"] for row in rows):
        skips = "".join(f" {count:,} skipped: {why}." for why, count in counts.skipped.most_common())
        raise InputError(
            f"{modbam}: no read in the regions has both a 5mC call and an HP tag of 1 or 2. "
            f"{counts.counted:,} have calls.{skips} `whatshap haplotag` or LongPhase adds the tag."
        )
    if tested := [row for row in rows if row["p_value"] is not None]:
        q_values = stats.false_discovery_control([row["p_value"] for row in tested])
        for row, q_value in zip(tested, q_values.tolist(), strict=True):
            row["q_value"] = q_value
    return rows


def _altered_cpgs(records: Iterable[Record], genome: Genome) -> Iterator[tuple[str, tuple[int, int]]]:
    """For each variant, the positions of the C at which it would change, delete or part a CpG."""
    for record, mismatch in check_records(records, genome, MISMATCH_SHARE):
        for alt in () if mismatch else record.carried_alts():
            if not unscorable(record.ref, alt):
                start, stop = changed_span(record, alt)
                yield record.contig, (start - 1, stop)


def _on_genome(vcf: Path, genome: Genome, wanted: Collection[str]) -> Iterator[Record]:
    """The FASTA may hold only the `wanted` contigs. If they have no record, the VCF names them otherwise."""
    stray, has_wanted = None, False
    for record in Vcf(vcf):
        has_wanted |= record.contig in wanted
        if record.contig in genome.lengths or other_spelling(record.contig, genome.lengths):
            yield record
        else:
            stray = stray or record
    if stray and not has_wanted:
        raise absent_contig(stray.contig, genome.lengths, stray.where)


@contextlib.contextmanager
def _indexed(modbam: Path) -> Iterator[pysam.AlignmentFile]:
    with contextlib.ExitStack() as stack:
        alignments = stack.enter_context(contextlib.closing(open_alignments(modbam)))
        if not has_current_index(alignments, modbam):
            logger.warning("%s has no current index, so a temporary copy is sorted first.", modbam)
            copy = stack.enter_context(sorted_copy(modbam, 1))
            pysam.index("-c", str(copy))
            alignments = stack.enter_context(contextlib.closing(open_alignments(copy)))
        yield alignments


def _compare_blocks(
    reads: Iterable[tuple[Group, LocusRead]], lost: np.ndarray, min_reads: int
) -> Iterator[Row]:
    blocks = defaultdict[tuple[str, int], tuple[list[float], list[float]]](lambda: ([], []))
    for group, read in reads:
        probabilities = read.probabilities[~np.isin(read.positions, lost)]
        if group.haplotype in (1, 2) and len(probabilities):
            blocks[group.barcode, group.phase_block][group.haplotype - 1].append((probabilities > 0.5).mean())
    for (barcode, block), (first, second) in sorted(blocks.items()) or [((NO_BARCODE, 0), ([], []))]:
        means = [float(np.mean(shares)) if shares else None for shares in (first, second)]
        yield {
            "barcode": None if barcode == NO_BARCODE else barcode,
            "phase_block": block or None,
            "hp1_reads": len(first),
            "hp2_reads": len(second),
            "hp1_methylation": means[0],
            "hp2_methylation": means[1],
            "difference": None if means[0] is None or means[1] is None else means[0] - means[1],
            "p_value": _p_value(first, second) if min(len(first), len(second)) >= min_reads else None,
            "q_value": None,
        }


def _p_value(first: list[float], second: list[float]) -> float:
    return float(stats.mannwhitneyu(first, second).pvalue) if len({*first, *second}) > 1 else 1.0
