"""Aligns a BAM's reads and keeps their tags, which a trip through FASTQ would drop."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import pysam
from tqdm import tqdm

from hf_genome.analysis.basecall_accuracy import UnmappedError
from hf_genome.errors import InputError
from hf_genome.inference.interrupts import stopping_at_once
from hf_genome.inference.methylation_job import with_program
from hf_genome.inference.stages import Stages
from hf_genome.io.alignments import all_tags, header_text, open_alignments, records_of
from hf_genome.io.basecall_writers import aligned_records
from hf_genome.io.modification_writer import CALL_TAGS, has_calls
from hf_genome.io.output import refuse_overwriting
from hf_genome.io.record_writer import record_kind, record_writer
from hf_genome.io.reference import Hit, Reference
from hf_genome.io.sequences import as_sequenced

SAM_ALIGNMENT_TAGS = {"NM", "MD", "SA", "AS", "XA", "CG"}
MINIMAP2_TAGS = {"ms", "nn", "tp", "cm", "s1", "s2", "de", "dv", "rl", "cs", "zd"}


def align_bam(bam: Path, reference: Path, output: Path | None, threads: int, command: str) -> str:
    """Gives the closing lines."""
    refuse_overwriting([output], [bam, reference])
    record_kind(output)
    source, counts = open_alignments(bam), Counter[str]()
    with stopping_at_once():
        genome = Reference(reference, threads)
    header = with_program(_with_contigs(source.header, genome.contigs), "minimap2, map-ont.", command)
    reads = (own for own in records_of(source, bam) if not (own.is_secondary or own.is_supplementary))
    with record_writer(output, header) as write, Stages() as stages:
        aligned = stages.map(
            lambda own: (own, genome.align(own.get_forward_sequence() or "")), reads, threads
        )
        for read, hits in tqdm(aligned, unit=" reads", disable=None, leave=False):
            for record in _moved(read, hits, header):
                write(record)
            counts.update(
                reads=1, mapped=len(hits[:1]), moves=int(record.has_tag("mv")), calls=int(has_calls(record))
            )
        if not counts["mapped"]:
            raise InputError(f"{bam}: {UnmappedError(counts['reads'], reference)}")
    return (
        f"{counts['reads']:,} reads in, {counts['mapped']:,} mapped. {counts['moves']:,} have move tables "
        f"and {counts['calls']:,} have modification calls."
    )


def _with_contigs(header: pysam.AlignmentHeader, contigs: Mapping[str, int]) -> pysam.AlignmentHeader:
    lines = ["@HD\tVN:1.6\tSO:unknown", *(f"@SQ\tSN:{name}\tLN:{size}" for name, size in contigs.items())]
    lines += (line for line in header_text(header).splitlines() if not line.startswith(("@HD", "@SQ")))
    return pysam.AlignmentHeader.from_text("\n".join(lines) + "\n")


def _moved(
    read: pysam.AlignedSegment, hits: Sequence[Hit], header: pysam.AlignmentHeader
) -> Iterator[pysam.AlignedSegment]:
    dropped = SAM_ALIGNMENT_TAGS | MINIMAP2_TAGS
    # Once a hard clip is gone, nothing would show that calls without MN were made for a longer read.
    if "H" in (read.cigarstring or "") and not read.has_tag("MN"):
        dropped |= CALL_TAGS
    kept: list = [tag for tag in all_tags(read) if tag[0] not in dropped and (tag[0], tag[2]) != ("ts", "A")]
    for record, own in aligned_records(header, *as_sequenced(read), hits):
        record.is_qcfail, record.is_duplicate = read.is_qcfail, read.is_duplicate
        for name, value, kind in *own, *kept:
            record.set_tag(name, value, None if kind in "Bi" else kind)
        if has_calls(record) and not record.has_tag("MN"):
            record.set_tag("MN", record.query_length, "i")
        yield record
