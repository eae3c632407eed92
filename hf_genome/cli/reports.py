"""Writes a report as aligned text or as JSON."""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from hf_genome import __version__
from hf_genome.analysis.report.cells import cell, facts_of, heading, is_table, table_cells
from hf_genome.cli.options import command_line
from hf_genome.io.dorado_tags import printable
from hf_genome.io.output import text_writer

WIDEST_TABLE = 180


def made_by(inputs: Iterable[Path]) -> dict[str, Any]:
    """What heads a report, so that it can be traced. Only SAM and BAM say where their reads come from."""
    from hf_genome.io.origin import read_origins

    return {"version": __version__, "command": command_line(), **read_origins(inputs)}


def write_report(report: dict[str, Any], output: Path | None, as_json: bool) -> None:
    as_json = as_json or (output is not None and output.suffix.lower() == ".json")
    with text_writer(output) as write:
        write((json.dumps(report, indent=2) if as_json else "\n".join(_lines(report))) + "\n")


def _lines(report: dict[str, Any]) -> Iterator[str]:
    """A list of rows is shown as a table if it is narrow, and otherwise row by row."""
    tables = {key: rows for key, rows in report.items() if is_table(rows)}
    yield from _aligned([[heading(key), printable(cell(value))] for key, value in facts_of(report).items()])
    for key, rows in tables.items():
        cells = (list(map(printable, row)) for row in table_cells(rows))
        table = list(_aligned([list(map(heading, rows[0])), *cells]))
        if max(map(len, table)) <= WIDEST_TABLE:
            yield from ["", heading(key), *table]
        else:
            for row in rows:
                yield from ["", *_lines(row)]


def _aligned(rows: list[list[str]]) -> Iterator[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
