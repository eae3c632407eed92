"""Tables as people and spreadsheets save them: any separator, quotes, blank rows and a title on top."""

import csv
import functools
import itertools
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from hf_genome.errors import InputError
from hf_genome.io.text import read_lines

SEPARATORS = "\t", ";", ",", "|"
SPACES = " "  # As a separator, any run of white space.
HEAD_LINES = 50  # The header, or else the first row, is among these.
COLUMNS_SHOWN = 8

csv.field_size_limit(2**31 - 1)  # A cell can hold a chromosome.
_DECIMAL_COMMA = re.compile(r"[-+\N{MINUS SIGN}]?(\d*|\d{1,3}([.\s]\d{3})+),\d+([eE][-+]?\d+)?")


class Text:
    """A file's first lines, to tell its layout from, and one pass over all of it. It may be a pipe."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._lines = read_lines(path, keep_indent=True)
        self.head = list(itertools.islice(self._lines, HEAD_LINES))

    def lines(self, skipped: int = 0) -> Iterator[tuple[int, str]]:
        return itertools.chain(self.head[skipped:], self._lines)


class Layout(NamedTuple):
    """`headings` is empty without a header. `skipped` counts the lines of the head above the first row."""

    separator: str
    headings: list[str]
    skipped: int

    def rows(self, text: Text) -> Iterator[tuple[int, list[str]]]:
        """Each row's line number and cells: at least one for each heading, and no empty ones beyond that."""
        for number, cells in self._split(text):
            cells = _trimmed(cells)
            is_comment = len(cells) == 1 and cells[0].startswith("#")
            if cells and not is_comment and cells != self.headings:  # Joined files repeat the header.
                if len(cells) > len(self.headings) > 0:
                    raise InputError(
                        f"{text.path}: line {number} has {len(cells)} cells, but the header has "
                        f"{len(self.headings)}. Name each column, and quote cells that hold the separator."
                    )
                yield number, cells + [""] * (len(self.headings) - len(cells))

    def with_decimal_point(self, cell: str) -> str:
        """Only semicolons show that a comma is a decimal one. Elsewhere, 1,2 can be a list."""
        is_decimal = self.separator == ";" and _DECIMAL_COMMA.fullmatch(cell)
        return re.sub(r"[.\s]", "", cell).replace(",", ".") if is_decimal else cell

    def _split(self, text: Text) -> Iterator[tuple[int, list[str]]]:
        lines = text.lines(self.skipped)
        for number, line in lines:
            if self.separator == SPACES or '"' not in line:
                yield number, split_line(line, self.separator)
                continue
            # A quoted cell can go on over the next lines.
            rest = (f"{following}\n" for _, following in itertools.chain([(number, line)], lines))
            try:
                cells = next(csv.reader(rest, delimiter=self.separator, skipinitialspace=True, strict=True))
            except csv.Error as error:
                raise InputError(f"{text.path}: line {number} has a quote that ends no cell.") from error
            yield number, cells


def split_line(line: str, separator: str) -> list[str]:
    """The stripped cells, up to the last that is not empty."""
    if separator == SPACES:
        return [cell.strip('"') for cell in line.split()]
    if '"' in line:
        return _trimmed(next(csv.reader([line], delimiter=separator, skipinitialspace=True)))
    return _trimmed(line.split(separator))


def plain_name(heading: str) -> str:
    """Without case, spaces and punctuation, which vary with who typed it."""
    return re.sub(r"[\W_]", "", heading.casefold())


def as_number(text: str) -> float | None:
    try:
        value = float(text.replace("\N{MINUS SIGN}", "-").replace("_", " "))
    except ValueError:
        return None
    return value if math.isfinite(value) else None


@functools.lru_cache(maxsize=4096)
def class_name(text: str) -> str:
    """1.0 is 1, and a spreadsheet's TRUE is Python's True."""
    if (value := as_number(text)) is not None:
        return f"{value:.15g}"
    return text.capitalize() if text.lower() in ("true", "false") else text


def find_column(headings: Sequence[str], names: Iterable[str]) -> int | None:
    """Where the first of the `names` that is among the headings stands."""
    plain = list(map(plain_name, headings))
    return next((plain.index(name) for name in map(plain_name, names) if name and name in plain), None)


def require_column(headings: Sequence[str], name: str, source: object) -> int:
    if headings.count(name) > 1:
        raise InputError(f"{source}: has two columns named {name!r}. Rename one.")
    # CD4+ and CD4- have the same plain name.
    if (column := headings.index(name) if name in headings else find_column(headings, [name])) is None:
        raise InputError(f"{source}: has no column {name!r}. Its columns are {list_columns(headings)}.")
    return column


def list_columns(headings: Sequence[str]) -> str:
    names = [heading for heading in headings if heading]
    more = f" and {len(names) - COLUMNS_SHOWN:,} more" if len(names) > COLUMNS_SHOWN else ""
    return ", ".join(map(shortened, names[:COLUMNS_SHOWN])) + more


def shortened(cell: str) -> str:
    return repr(cell if len(cell) <= 24 else f"{cell[:21]}...")


def _trimmed(cells: list[str]) -> list[str]:
    cells = [cell.strip() for cell in cells]
    while cells and not cells[-1]:
        cells.pop()
    return cells
