"""Reads BED and narrowPeak, and tables with such columns."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from hf_genome.errors import InputError
from hf_genome.io.contigs import absent_contig, other_spelling
from hf_genome.io.tables import SEPARATORS, SPACES, Layout, Text, find_column, shortened, split_line

BED_COLUMNS = "chrom", "start", "end", "name", "score", "strand"
NARROW_PEAK_COLUMNS = *BED_COLUMNS, "signalValue", "pValue", "qValue", "peak"
COLUMN_NAMES = {
    "contig": ("chrom", "chr", "chromosome", "contig", "seqnames", "seqname", "genoName"),
    "start": ("start", "chromStart", "begin", "genoStart"),
    "stop": ("end", "chromEnd", "stop", "genoEnd"),
    "name": ("name", "id"),
    "strand": ("strand",),
    "summit": ("peak", "summit"),
    "width": ("width", "length"),
}

# R writes 100000 as 1e+05. A spreadsheet's 3.21E+07 has lost digits, so it is not taken.
_POSITION = re.compile(
    r"-?(\d{1,18}(\.0|,0)?|\d{1,3}(([,' \xa0]\d{3}){1,5}|(\.\d{3}){2,5})|\d(\.\d+)?e\+[01]\d)", re.ASCII
)


class Interval(NamedTuple):
    """0-based and half-open, as is `summit`, which counts from the contig's start.

    `name` is empty if there is none, and `strand` is "+", "-" or ".". `cells` has the whole row, under the
    header's names, or else under BED's and narrowPeak's, and then numbers.
    """

    line: int
    contig: str
    start: int
    stop: int
    name: str
    strand: str
    summit: int | None
    cells: dict[str, str]

    def centred(self, size: int) -> tuple[str, int, int]:
        """A window on the summit, or on the middle if there is none. It may run off the contig."""
        start = ((self.start + self.stop) // 2 if self.summit is None else self.summit) - size // 2
        return self.contig, start, start + size


def read_intervals(path: Path, lengths: Mapping[str, int], skip_absent: bool = False) -> Iterator[Interval]:
    """`skip_absent` passes over contigs that are not in `lengths`, unless only their spelling differs."""
    return iter(IntervalTable(Text(path), lengths, skip_absent))


def interval_layout(text: Text, lengths: Mapping[str, int]) -> Layout | None:
    for place, (_, line) in enumerate(text.head):
        for separator in *SEPARATORS, SPACES:
            cells = split_line(line, separator)
            if headings := _ucsc_headings(cells, lengths):
                return Layout(separator, headings, place)
            if all(
                find_column(cells, COLUMN_NAMES[role]) is not None for role in ("contig", "start", "stop")
            ):
                return Layout(separator, cells, place + 1)
            cells = [cell for cell in cells if cell]
            # A damaged first row must not pass for a title.
            is_row = len(cells) > 1 and cells[0] in lengths and separator != SPACES
            if is_row or (len(cells) > 2 and line[0] != "#" and None not in map(parse_position, cells[1:3])):
                return Layout(separator, [], place)
    return None


def _ucsc_headings(cells: list[str], lengths: Mapping[str, int]) -> list[str] | None:
    """UCSC's downloads have no header, and numbers before the contig: a bin, and in rmsk four scores."""
    first = next((at for at, cell in enumerate(cells) if not cell.isdecimal()), 0)
    if not first or cells[0] in lengths or not cells[first].startswith("chr") or len(cells) < first + 3:
        return None
    if None in map(parse_position, cells[first + 1 : first + 3]):
        return None
    numbers = [str(number + 1) for number in range(len(cells))]
    return [*numbers[:first], *BED_COLUMNS, *numbers[first + len(BED_COLUMNS) :]][: len(cells)]


class IntervalTable:
    """Iterates once. `absent` then counts the rows that were passed over."""

    def __init__(self, text: Text, lengths: Mapping[str, int], skip_absent: bool = False) -> None:
        if (layout := interval_layout(text, lengths)) is None:
            raise InputError(
                f"{text.path}: holds no intervals. A BED file has a contig, a start and an end on each line."
            )
        self.text, self.layout, self.lengths, self.skip_absent = text, layout, lengths, skip_absent
        self.headings, self.absent = layout.headings, 0
        if not self.headings:
            first = split_line(text.head[layout.skipped][1], layout.separator)
            names = NARROW_PEAK_COLUMNS if len(first) == len(NARROW_PEAK_COLUMNS) else BED_COLUMNS
            self.headings = [*names, *map(str, range(len(names) + 1, len(first) + 1))][: max(len(first), 3)]
        self._columns = {role: find_column(self.headings, names) for role, names in COLUMN_NAMES.items()}

    def __iter__(self) -> Iterator[Interval]:
        path, refusal, count = self.text.path, None, 0
        for number, cells in self.layout.rows(self.text):
            if cells[0].partition(" ")[0] in ("track", "browser") or cells[0].startswith("#"):
                continue
            interval = self._parse(number, cells + [""] * (len(self.headings) - len(cells)))
            contig, where = interval.contig, f"{path}: line {number}"
            if contig not in self.lengths:
                if not self.skip_absent or other_spelling(contig, self.lengths):
                    raise absent_contig(contig, self.lengths, where)
                refusal = refusal or absent_contig(contig, self.lengths, where)
                self.absent += 1
                continue
            if interval.stop > self.lengths[contig]:
                raise InputError(
                    f"{where} ends at {interval.stop:,}, past the end of {contig}, which has "
                    f"{self.lengths[contig]:,} bases. Give the genome that the intervals were made on."
                )
            count += 1
            yield interval
        if not count:
            raise refusal or InputError(f"{path}: has a header, but no intervals.")

    def _parse(self, number: int, cells: list[str]) -> Interval:
        own = {role: "" if column is None else cells[column] for role, column in self._columns.items()}
        where = f"{self.text.path}: line {number}"
        start, stop, offset = map(parse_position, (own["start"], own["stop"], own["summit"]))
        if start is None or stop is None:
            role, cell = ("start", own["start"]) if start is None else ("end", own["stop"])
            raise InputError(f"{where} has {shortened(cell)} for its {role}. Write the position in full.")
        if start > 0 and parse_position(own["width"]) == stop - start + 1:
            start -= 1  # R's GRanges and MACS's tables count from 1, and include the end.
        if not 0 <= start < stop:
            raise InputError(
                f"{where} runs from {start:,} to {stop:,} on {own['contig']}. A start must be 0 or more, "
                "and below the end, which is left out."
            )
        summit = start + offset if offset is not None and 0 <= offset < stop - start else None
        strand = {"+": "+", "-": "-", "\N{MINUS SIGN}": "-", "-1": "-"}.get(own["strand"], ".")
        name = "" if own["name"] == "." else own["name"]
        row = dict(zip(self.headings, map(self.layout.with_decimal_point, cells), strict=False))
        return Interval(number, own["contig"], start, stop, name, strand, summit, row)


def parse_position(cell: str) -> int | None:
    if not _POSITION.fullmatch(cell):
        return None
    return round(float(cell)) if "e" in cell else int(re.sub(r"[.,]0$|[^-\d]", "", cell))
