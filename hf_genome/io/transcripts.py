"""Reads the transcripts of a GTF or GFF3 file."""

import array
import re
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from hf_genome.errors import InputError
from hf_genome.io.contigs import absent_contig, other_spelling
from hf_genome.io.intervals import parse_position
from hf_genome.io.tables import shortened
from hf_genome.io.text import read_lines

_TRANSCRIPT = re.compile(r'transcript_id[ =]+"*([^";]+)|(?:^|;)\s*Parent=([^;]+)')
_OWN_ID = re.compile(r"(?:^|;)\s*ID=([^;]+)")


class Transcript(NamedTuple):
    """`exons` has starts and stops in turn, 0-based and half-open. They may overlap."""

    contig: str
    is_reverse: bool
    exons: array.array

    @property
    def span(self) -> tuple[int, int]:
        return min(self.exons), max(self.exons)

    @property
    def first_base(self) -> int:
        return max(self.exons) - 1 if self.is_reverse else min(self.exons)


def read_transcripts(path: Path, lengths: Mapping[str, int]) -> list[Transcript]:
    """Made from exon and CDS rows, as some files have no others. Contigs not in `lengths` are passed over."""
    transcripts: dict[tuple[str, str, str], Transcript] = {}
    refusal, has_rows = None, False
    for number, line in read_lines(path):
        if line.startswith("##FASTA"):
            break
        cells, where = line.split(None if "\t" not in line else "\t", 8), f"{path}: line {number:,}"
        if line.startswith("#") or (len(cells) < 9 and not has_rows):
            continue
        if len(cells) < 9:
            raise InputError(f"{where} has {len(cells)} of the 9 columns of GTF. Mend or remove it.")
        has_rows = True
        if cells[2].strip('" ').lower() not in ("exon", "cds"):
            continue
        contig, _, _, first, last, _, strand, _, attributes = (cell.strip('" ') for cell in cells)
        if contig not in lengths:
            if other_spelling(contig, lengths):
                raise absent_contig(contig, lengths, where)
            refusal = refusal or absent_contig(contig, lengths, where)
            continue
        start, stop = (parse_position(first) or 0) - 1, parse_position(last) or 0
        if not 0 <= start < stop:
            raise InputError(f"{where} runs from {shortened(first)} to {shortened(last)}. Mend or remove it.")
        if stop > lengths[contig]:
            if cells[2] == "CDS" and start < lengths[contig]:  # Across a circular contig's origin.
                continue
            raise InputError(
                f"{where} ends at {stop:,}, past the end of {contig}. Give genes made on this assembly."
            )
        for name in _transcript_names(attributes, where):
            if (key := (contig, strand, name)) not in transcripts:
                transcripts[key] = Transcript(contig, strand == "-", array.array("q"))
            transcripts[key].exons.extend((start, stop))
    if not transcripts:
        raise refusal or InputError(
            f"{path}: has no exon or CDS row of GTF or GFF3, with tabs between cells."
        )
    return list(transcripts.values())


def _transcript_names(attributes: str, where: str) -> list[str]:
    if not (match := _TRANSCRIPT.search(attributes) or _OWN_ID.search(attributes)):
        raise InputError(f"{where} has no transcript_id, Parent or ID, so its transcript is unknown.")
    return match[match.lastindex or 0].split(",")
