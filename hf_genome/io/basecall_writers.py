"""Writes basecalls as FASTQ, FASTA, SAM or BAM."""

import array
import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
import pysam

from hf_genome.dna import reverse_complement
from hf_genome.errors import InputError
from hf_genome.io.dorado_tags import Provenance, read_name
from hf_genome.io.output import is_stream, text_writer
from hf_genome.io.record_writer import record_writer
from hf_genome.io.reference import Hit
from hf_genome.signals.basecall import Basecall

Writer = Callable[[Basecall, Sequence[Hit]], None]

_ENDINGS = {
    "fastq": (".fastq", ".fq", ".fastq.gz", ".fq.gz"),
    "fasta": (".fasta", ".fa", ".fasta.gz", ".fa.gz"),
    "sam": (".sam",),
    "bam": (".bam",),
}


def output_format(path: Path | None, aligned: bool) -> str:
    """By the file's name. Standard output, a pipe or a device gets FASTQ, or SAM if the reads are aligned."""
    ending = "" if path is None else path.name.lower()
    found = next((name for name, endings in _ENDINGS.items() if ending.endswith(endings)), None)
    if found is None and is_stream(path):
        return "sam" if aligned else "fastq"
    if found is None:
        raise InputError(f"{path}: the name must end in .fastq[.gz], .fasta[.gz], .sam or .bam.")
    if aligned and found not in ("sam", "bam"):
        raise InputError(
            f"{path}: {found.upper()} cannot hold alignments. Write .bam, or leave out --reference."
        )
    return found


def output_kind(path: Path | None, aligned: bool) -> str:
    """The format, and .gz if it is compressed."""
    return output_format(path, aligned) + ".gz" * (path is not None and path.suffix.lower() == ".gz")


def basecall_writer(
    path: Path | None, provenance: Provenance, contigs: Mapping[str, int]
) -> contextlib.AbstractContextManager[Writer]:
    """`contigs` are the reference's names and lengths, and empty if there is none."""
    kind = output_format(path, aligned=bool(contigs))
    if kind in ("sam", "bam"):
        return _alignment_writer(path, provenance, contigs)
    return _sequence_writer(path, kind == "fastq", provenance)


@contextlib.contextmanager
def _sequence_writer(path: Path | None, with_qualities: bool, provenance: Provenance) -> Iterator[Writer]:
    with text_writer(path) as write_text:

        def write(call: Basecall, hits: Sequence[Hit]) -> None:
            # SAM syntax, so that `minimap2 -y` and `samtools import -T` carry the tags over.
            tags = [
                f"{name}:{kind}:{value:.7g}" if kind == "f" else f"{name}:{kind}:{value}"
                for name, value, kind in provenance.tags(call)
            ]
            record = "\t".join([read_name(call.info.read_id), *tags]) + f"\n{call.sequence}\n"
            write_text(f"@{record}+\n{call.quality_string}\n" if with_qualities else f">{record}")

        yield write


@contextlib.contextmanager
def _alignment_writer(
    path: Path | None, provenance: Provenance, contigs: Mapping[str, int]
) -> Iterator[Writer]:
    header = pysam.AlignmentHeader.from_text(provenance.header(contigs))
    with record_writer(path, header) as write_record:

        def write(call: Basecall, hits: Sequence[Hit]) -> None:
            for record in basecall_records(header, provenance, call, hits):
                write_record(record)

        yield write


def basecall_records(
    header: pysam.AlignmentHeader, provenance: Provenance, call: Basecall, hits: Sequence[Hit]
) -> Iterator[pysam.AlignedSegment]:
    """A read's primary or unmapped record, and then its supplementary ones."""
    moves = array.array("b", [call.stride])
    moves.frombytes(call.moves.tobytes())
    tags = provenance.tags(call)
    name = read_name(call.info.read_id)
    for record, alignment_tags in aligned_records(header, name, call.sequence, call.qualities, hits):
        record.set_tags([*alignment_tags, *tags])
        record.set_tag("mv", moves)  # `set_tags` would convert it flag by flag.
        yield record


def aligned_records(
    header: pysam.AlignmentHeader, name: str, sequence: str, qualities: np.ndarray | None, hits: Sequence[Hit]
) -> Iterator[tuple[pysam.AlignedSegment, list]]:
    """Each with its alignment's tags. All are soft-clipped, so that moves and MM fit every one of them."""
    length = len(sequence)
    for hit in hits or [None]:
        record = pysam.AlignedSegment(header)
        record.query_name = name
        is_reverse = hit is not None and hit.strand < 0
        record.query_sequence = reverse_complement(sequence) if is_reverse else sequence
        if qualities is not None:
            record.query_qualities = array.array("B", qualities[:: -1 if is_reverse else 1].tobytes())
        if hit is None:
            record.is_unmapped = True
            yield record, []
            continue
        record.is_reverse, record.is_supplementary = is_reverse, hit is not hits[0]
        record.reference_name, record.reference_start = hit.ctg, hit.r_st
        record.mapping_quality, record.cigarstring = hit.mapq, _cigar(hit, length)
        others = "".join(_chimeric_part(other, length) for other in hits if other is not hit)
        yield record, [("NM", hit.NM, "i"), ("MD", hit.MD, "Z"), *([("SA", others, "Z")] if others else [])]


def _chimeric_part(hit: Hit, length: int) -> str:
    return f"{hit.ctg},{hit.r_st + 1},{'+-'[hit.strand < 0]},{_cigar(hit, length)},{hit.mapq},{hit.NM};"


def _cigar(hit: Hit, length: int) -> str:
    left, right = (f"{clip}S" if clip else "" for clip in (hit.q_st, length - hit.q_en)[:: hit.strand])
    return left + hit.cigar_str + right
