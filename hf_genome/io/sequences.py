"""Reads sequences from FASTA, FASTQ, SAM and BAM."""

import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pysam

from hf_genome.errors import InputError
from hf_genome.io.alignments import read_records
from hf_genome.io.text import read_lines

TITLE_LINES = 10  # This many lines may stand above the first record.
ALIGNMENT_SUFFIXES = ".sam", ".sam.gz", ".bam", ".ubam"


class SequenceRecord(NamedTuple):
    """Upper-case bases as they were sequenced, with Phred scores if the file has them."""

    name: str
    sequence: str
    qualities: np.ndarray | None = None


HeadedRecord = tuple[int, str, SequenceRecord]  # With its header's line number and text.


def read_sequences(path: Path) -> Iterator[SequenceRecord]:
    """Of an aligned file, this gives each read once."""
    if path.name.lower().endswith(ALIGNMENT_SUFFIXES):
        yield from _read_alignments(path)
    else:
        yield from (record for _, _, record in parse_records(path, read_lines(path)))


def write_plain_fasta(path: Path, target: Path) -> None:
    """For htslib and minimap2, which take no title, stray white space or (htslib) lines of unequal length."""
    with target.open("w", encoding="utf-8") as plain:
        for record in read_sequences(path):
            plain.write(f">{record.name}\n{record.sequence}\n")


def parse_records(path: Path, lines: Iterator[tuple[int, str]]) -> Iterator[HeadedRecord]:
    """FASTA or FASTQ."""
    for first in itertools.islice(lines, TITLE_LINES + 1):
        if first[1][0] in ">@":
            read = _read_fasta if first[1][0] == ">" else _read_fastq
            yield from read(path, itertools.chain([first], lines))
            return
    raise InputError(f"{path}: holds no sequences. It is empty, or not FASTA or FASTQ.")


def _name(header: str) -> str:
    return "".join(header[1:].split()[:1])


def _bases(path: Path, number: int, line: str) -> str:
    if not (line.isascii() and line.isalpha()):
        stray = next(character for character in line if not (character.isascii() and character.isalpha()))
        raise InputError(f"{path}: line {number} has {stray!r} among its bases. Remove it.")
    return line.upper()


def _read_fasta(path: Path, lines: Iterator[tuple[int, str]]) -> Iterator[HeadedRecord]:
    (first, header), parts = next(lines), list[str]()
    for number, line in lines:
        if line[0] == ">":
            yield first, header, SequenceRecord(_name(header), "".join(parts))
            first, header, parts = number, line, []
        else:
            parts.append(_bases(path, number, line))
    yield first, header, SequenceRecord(_name(header), "".join(parts))


def _read_fastq(path: Path, lines: Iterator[tuple[int, str]]) -> Iterator[HeadedRecord]:
    for number, header in lines:
        if header[0] != "@":
            raise InputError(f"{path}: line {number} should start a FASTQ record with '@'.")
        sequence, scores, has_scores = "", "", False
        for line_number, line in lines:
            if has_scores := line[0] == "+":
                break
            sequence += _bases(path, line_number, line)
        while len(scores) < len(sequence) and (following := next(lines, None)):
            scores += following[1]
        qualities = np.frombuffer(scores.encode(), np.uint8) - 33
        if not has_scores or len(qualities) != len(sequence) or (qualities > 93).any():
            raise InputError(
                f"{path}: the record at line {number} lacks a quality for each of its {len(sequence)} bases. "
                "The file is truncated or damaged."
            )
        yield number, header, SequenceRecord(_name(header), sequence, qualities)


def _read_alignments(path: Path) -> Iterator[SequenceRecord]:
    for record in read_records(path):
        if not (record.is_secondary or record.is_supplementary):
            yield as_sequenced(record)


def as_sequenced(record: pysam.AlignedSegment) -> SequenceRecord:
    scores = record.get_forward_qualities() if record.query_length else None
    qualities = None if scores is None else np.frombuffer(scores, np.uint8)
    return SequenceRecord(record.query_name or "", record.get_forward_sequence() or "", qualities)
