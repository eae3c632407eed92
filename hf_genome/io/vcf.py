"""Reads variants from VCF, compressed or not, and BCF."""

import contextlib
import gzip
import itertools
import os
import re
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import pysam

from hf_genome.errors import InputError, brief_cause
from hf_genome.io.alignments import damaged_file, silence_htslib
from hf_genome.io.bgzf import END_OF_FILE
from hf_genome.io.sequences import TITLE_LINES
from hf_genome.io.tables import SEPARATORS, SPACES, list_columns, plain_name, shortened, split_line
from hf_genome.io.text import read_lines

COLUMNS = "#CHROM", "POS", "ID", "REF", "ALT", "QUAL", "FILTER", "INFO"
ALLELE_COLUMNS = 5

_CONTIG_LINE = re.compile(r"##contig=<ID=([^,>]+)(?:,.*)?,length=(\d+)")


class Record(NamedTuple):
    """`where` is as in "calls.vcf: line 3". `position` counts from 1. `cells` has the whole row."""

    where: str
    contig: str
    position: int
    id: str
    ref: str
    alts: list[str]
    cells: list[str]

    def carried_alts(self) -> list[str]:
        """Empty if it failed a filter. With genotypes, those that some sample has."""
        _, verdict, _, keys, *samples = self.cells[ALLELE_COLUMNS:] + [""] * 4
        if verdict.upper() not in ("PASS", ".", ""):
            return []
        numbers = {number for sample in samples for number in re.split("[/|]", sample.partition(":")[0])}
        return [alt for at, alt in enumerate(self.alts, 1) if str(at) in numbers or not keys.startswith("GT")]


def parse_record(cells: list[str], where: str) -> Record:
    contig, position, name, ref, alts = cells[:ALLELE_COLUMNS]
    if not re.fullmatch(r"[0-9]{1,18}", position):
        raise InputError(f"{where} has {shortened(position)} for POS. Write the position in plain digits.")
    alleles = [allele.strip() or "." for allele in alts.split(",")]
    alleles = [allele.upper() if allele.isalpha() else allele for allele in alleles]
    return Record(where, contig, int(position), name or ".", ref.upper() or ".", alleles, cells)


class Vcf:
    """Reads the header at once, and then iterates once. Text may come from a pipe.

    htslib reads only BCF here, as it refuses a byte-order mark, and ends a file quietly at some bad lines.
    """

    def __init__(self, path: Path) -> None:
        self.path, self.meta = path, list[str]()
        is_bcf = path.is_file() and _is_bcf(path)
        self._lines = _bcf_lines(path) if is_bcf else read_lines(path, keep_indent=True)
        self._unit = "record" if is_bcf else "line"
        self._separator, self.headings = self._read_header()
        declared = filter(None, map(_CONTIG_LINE.match, self.meta))
        self.lengths = {match[1]: int(match[2]) for match in declared}

    def __iter__(self) -> Iterator[Record]:
        fewest, count = min(len(self.headings), ALLELE_COLUMNS + 1), 0  # A cut ALT has no cell after it.
        for number, line in self._lines:
            cells, where = split_line(line, self._separator), f"{self.path}: {self._unit} {number}"
            if not cells or cells[0].startswith("#") or cells == self.headings:
                continue
            if not fewest <= len(cells) <= max(len(self.headings), len(COLUMNS)):
                raise InputError(
                    f"{where} has {len(cells)} columns, but the header has {len(self.headings)}. "
                    "Separate them with tabs, and check that the file is whole."
                )
            count += 1
            yield parse_record(cells, where)
        if not count:
            raise InputError(f"{self.path}: has a header, but no variants.")

    def _read_header(self) -> tuple[str, list[str]]:
        wanted, titles = list(map(plain_name, COLUMNS[:ALLELE_COLUMNS])), 0
        for _, line in self._lines:
            if line.startswith(("##", '"##')):  # A spreadsheet quotes a line that has commas.
                self.meta.append(split_line(line, "\t")[0] if line[0] == '"' else line)
                continue
            splits = {separator: split_line(line, separator) for separator in (*SEPARATORS, SPACES)}
            for separator, cells in splits.items():
                if list(map(plain_name, cells[:ALLELE_COLUMNS])) == wanted:
                    return separator, cells
            if plain_name(line).startswith("chrompos"):
                raise InputError(
                    f"{self.path}: has the columns {list_columns(max(splits.values(), key=len))}, "
                    f"but a VCF's begin with {' '.join(COLUMNS[:ALLELE_COLUMNS])}."
                )
            if (titles := titles + (line[0] != "#")) > TITLE_LINES:
                break
        raise InputError(f"{self.path}: is not VCF. It has no header line `{' '.join(COLUMNS)}`.")


def _is_bcf(path: Path) -> bool:
    """Also refuses bgzip that was cut between two blocks, which would read as a shorter file."""
    # Whatever cannot be read here, `read_lines` names.
    with contextlib.suppress(OSError, EOFError, zlib.error), path.open("rb") as file:
        start = file.read(len(END_OF_FILE))
        if start[:4] == END_OF_FILE[:4] and start[12:14] == END_OF_FILE[12:14]:
            file.seek(-len(END_OF_FILE), os.SEEK_END)
            if file.read() != END_OF_FILE:
                raise damaged_file(path, "it has no end-of-file marker")
        file.seek(0)
        return start.startswith(b"BCF\2") or gzip.GzipFile(fileobj=file).read(4) == b"BCF\2"
    return False


def _bcf_lines(path: Path) -> Iterator[tuple[int, str]]:
    silence_htslib()
    try:
        with pysam.VariantFile(str(path)) as variants:
            yield from zip(itertools.repeat(0), str(variants.header).splitlines())
            yield from enumerate((str(record).rstrip() for record in variants), 1)
    except (OSError, ValueError) as error:
        raise damaged_file(path, brief_cause(error)) from error
