"""Lists of read ids."""

import re
from collections.abc import Iterable
from pathlib import Path

from hf_genome.errors import InputError
from hf_genome.io.text import read_lines

_HEADING = re.compile(r"read[ _-]?(id|name)s?")


def read_id_list(path: Path) -> set[str]:
    """Lower-case ids from a plain list, or from a table's read_id column or else its first."""
    ids: set[str] = set()
    column, separator = 0, r"[\s,;]"
    has_header = False
    for _, line in read_lines(path, keep_indent=True):
        line = line.lower()
        if not has_header and _HEADING.search(line):
            own_separator = next((mark for mark in "\t;," if mark in line), r"\s+")
            cells = _cells(line, own_separator)
            headings = [index for index, cell in enumerate(cells) if _HEADING.fullmatch(cell)]
            if headings:
                ids.clear()  # Whatever stood above the header was a title.
                column, separator, has_header = headings[0], own_separator, True
                continue
        cells = _cells(line, separator)
        ids.update(
            filter(None, cells[column : column + 1] if has_header else [next(filter(None, cells), "")])
        )
    if not ids:
        raise InputError(
            f"{path}: holds no read ids. Give one on each line, or a table with a read_id column."
        )
    return ids


def lower_case_ids(read_ids: Iterable[object] | None) -> set[str] | None:
    if read_ids is None:
        return None
    return {str(name).lower() for name in ([read_ids] if isinstance(read_ids, str) else read_ids)}


def _cells(line: str, separator: str) -> list[str]:
    return [cell.strip("\"' #@>") for cell in re.split(separator, line)]
