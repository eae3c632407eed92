"""Reads methylation counts per site: Bismark's coverage files and cytosine reports, and bedMethyl."""

import contextlib
import itertools
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from hf_genome.errors import InputError
from hf_genome.io.bedmethyl import BOTH_STRANDS, MINUS, PLUS
from hf_genome.io.intervals import parse_position
from hf_genome.io.text import read_lines

UNKNOWN_STRAND = BOTH_STRANDS + 1
COVERAGE, REPORT, BEDMETHYL, ENCODE = "Bismark coverage", "cytosine report", "bedMethyl", "ENCODE bedMethyl"
BLOCK_ROWS = 50_000
MOST_TITLE_LINES = 100

# What a row looks like once single spaces separate its cells, and the columns that are used.
_BED = r"\S+ \d+ \d+ \S+ \d+ [-+.] \d+ \d+ \d+(?:[, ]\d+[, ]\d+)? \d+ [\d.,]+"
_LAYOUTS = {
    COVERAGE: (r"\S+ \d+ \d+ [\d.,eE+-]+ \d+ \d+", {"start": 1, "end": 2, "modified": 4, "unmodified": 5}),
    REPORT: (
        r"\S+ \d+ [-+] \d+ \d+ [A-Za-z]+ \S+",
        {"start": 1, "strand": 2, "modified": 3, "unmodified": 4, "context": 5},
    ),
    BEDMETHYL: (
        _BED + r"(?: \d+){7}",
        {"start": 1, "code": 3, "strand": 5, "coverage": 9, "modified": 11, "other": 13},
    ),
    ENCODE: (_BED + r"(?: [A-Za-z]\S* .*)?", {"start": 1, "strand": 5, "coverage": 9, "percent": 10}),
}
_TYPES = {"contig": object, "code": object, "strand": "U2", "context": "U3", "percent": float}


class SiteCounts(NamedTuple):
    """An entry for each row. Positions are 0-based, and on the plus strand for a row that combines both."""

    contig: np.ndarray
    position: np.ndarray
    strand: np.ndarray
    modified: np.ndarray
    coverage: np.ndarray

    def select(self, rows: np.ndarray) -> "SiteCounts":
        return SiteCounts(*(column[rows] for column in self))


class CountsTable:
    """Iterates once over blocks of rows, so a pipe will do. The format is told from the first row.

    Of bedMethyl, the rows with `code` are read. For "m", other modifications of C count as methylated, since
    bisulfite does not tell 5hmC from 5mC. With `only_cpg`, a cytosine report's other contexts are left out.
    """

    def __init__(self, path: Path, code: str = "m", only_cpg: bool = True) -> None:
        self.path, self._code, self._only_cpg = path, code, only_cpg
        lines, above, self.title = read_lines(path), list[tuple[int, str]](), list[str]()
        for first in itertools.islice(lines, MOST_TITLE_LINES):
            if layout := _recognise(first[1]):
                break
            above.append(first)
            self.title.append(first[1][:120])
        else:
            found = f" It starts with {self.title[0]!r}." if self.title else ""
            raise InputError(
                f"{path}: has no row of Bismark coverage (6 columns), a cytosine report (7) or bedMethyl "
                f"(11 or 18).{found} A bedGraph will not do, as it lacks the coverage."
            )
        self.format, self._separator = layout
        self._columns = {"contig": 0, **_LAYOUTS[self.format][1]}
        self._lines: Iterator[tuple[int, str]] = itertools.chain([first], lines)
        if self._separator:  # A spreadsheet's empty row.
            self._lines = (line for line in self._lines if line[1].strip(self._separator))
        cells = _plain_cells(first[1], self._separator)
        for line in above:
            if (
                _plain_cells(line[1], self._separator)[0] == cells[0]
            ):  # A damaged row must not pass for a title.
                raise self._wrong_line(line, f"is not a row of {self.format}")
        # Bismark writes such rows both for one base counted from 0 and for a merged CpG counted from 1.
        self.may_be_merged = self.format == COVERAGE and int(cells[2]) - int(cells[1]) == 1

    def __iter__(self) -> Iterator[SiteCounts]:
        codes: set[str] = set()
        while lines := list(itertools.islice(self._lines, BLOCK_ROWS)):
            rows = self._parse(lines)
            counts = self._counts(rows)
            is_wrong = (counts.position < 0) | (counts.modified < 0) | (counts.modified > counts.coverage)
            if is_wrong.any():
                raise self._wrong_line(lines[is_wrong.argmax()], "has an impossible position or count")
            if self.format == COVERAGE:
                self._check_percentages(lines, counts)
            elif self.format == REPORT and self._only_cpg:
                counts = counts.select(np.isin(rows["context"], ["CG", "cg", "CpG"]))
            elif self.format == BEDMETHYL:
                # With several motifs, modkit writes the code as in "m,CG,0".
                names = {name: name.partition(",")[0] for name in set(rows["code"])}
                codes.update(names.values())
                counts = counts.select(np.isin(rows["code"], [n for n in names if names[n] == self._code]))
            yield counts
        if codes and self._code not in codes:
            raise InputError(
                f"{self.path}: has no row with the code {self._code!r}, only {', '.join(sorted(codes)[:5])}."
            )

    def _parse(self, lines: list[tuple[int, str]]) -> np.ndarray:
        """Plain digits are quick. R's 1e+05, pandas' 12.0 and grouped digits take a slower parser."""
        whole_numbers = [column for name, column in self._columns.items() if name not in _TYPES]
        slower: Any = dict.fromkeys(whole_numbers, parse_position)
        for converters in None, slower:
            with contextlib.suppress(ValueError):
                return np.loadtxt(
                    [text for _, text in lines],
                    [(name, _TYPES.get(name, np.int64)) for name in self._columns],
                    comments=None,
                    delimiter=self._separator,
                    converters=converters,
                    usecols=list(self._columns.values()),
                    ndmin=1,
                    quotechar='"',
                )
        if len(lines) == 1:
            raise self._wrong_line(lines[0], f"is not a row of {self.format}")
        middle = len(lines) // 2  # Halving finds the line at fault.
        return np.concatenate([self._parse(lines[:middle]), self._parse(lines[middle:])])

    def _counts(self, rows: np.ndarray) -> SiteCounts:
        if self.format == COVERAGE:
            width = rows["end"] - rows["start"]
            position = np.where((width < 0) | (width > 2), -1, rows["start"] - (width == 0))
            strand = np.where(width == 2, BOTH_STRANDS, UNKNOWN_STRAND)
        else:
            position = rows["start"] - (self.format == REPORT)
            strand = np.select([rows["strand"] == "+", rows["strand"] == "-"], [PLUS, MINUS], BOTH_STRANDS)
        if self.format == BEDMETHYL:
            modified, coverage = rows["modified"] + rows["other"] * (self._code == "m"), rows["coverage"]
        elif self.format == ENCODE:
            coverage = rows["coverage"]
            modified = np.rint(np.nan_to_num(rows["percent"], nan=-100) * coverage / 100).astype(np.int64)
        else:
            modified, coverage = rows["modified"], rows["modified"] + rows["unmodified"]
        return SiteCounts(rows["contig"], position, strand, modified, coverage)

    def _check_percentages(self, lines: list[tuple[int, str]], counts: SiteCounts) -> None:
        """Other tools' six columns end in the coverage, or have the counts the other way round."""
        for line, modified, coverage in zip(lines[:20], counts.modified, counts.coverage, strict=False):
            percent = _cells(line[1], self._separator)[3].replace(",", ".")
            is_stated = coverage and re.fullmatch(r"\d+(\.\d*)?", percent)
            if is_stated and abs(float(percent) - 100 * modified / coverage) > 1:
                fault = "does not have the percent methylated, then methylated and unmethylated counts"
                raise self._wrong_line(line, fault)

    def _wrong_line(self, line: tuple[int, str], fault: str) -> InputError:
        return InputError(f"{self.path}: line {line[0]:,} {fault}: {line[1][:120]!r}. Mend or remove it.")


def _cells(line: str, separator: str | None) -> list[str]:
    return [cell.strip('" ') for cell in line.split(separator)]


def _plain_cells(line: str, separator: str | None) -> list[str]:
    """With whole numbers in plain digits."""
    return [
        str(number) if (number := parse_position(cell)) is not None else cell
        for cell in _cells(line, separator)
    ]


def _recognise(line: str) -> tuple[str, str | None] | None:
    for separator, (name, (pattern, _)) in itertools.product([None, ";", ","], _LAYOUTS.items()):
        if line[0] != "#" and re.fullmatch(pattern, " ".join(_plain_cells(line, separator)).strip()):
            return name, separator
    return None
