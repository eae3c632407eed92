"""Writes a report as aligned text or as JSON."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from hf_genome.analysis.report.cells import cell, facts_of, heading, is_table
from hf_genome.io.dorado_tags import printable
from hf_genome.io.output import text_writer

WIDEST_TABLE = 180


def write_report(report: dict[str, Any], output: Path | None, as_json: bool) -> None:
    as_json = as_json or (output is not None and output.suffix.lower() == ".json")
    with text_writer(output) as write:
        write((json.dumps(report, indent=2) if as_json else "\n".join(_lines(report))) + "\n")


def _lines(report: dict[str, Any]) -> Iterator[str]:
    """A list of rows is shown as a table if it is narrow, and otherwise row by row."""
    tables = {key: rows for key, rows in report.items() if is_table(rows)}
    yield from _aligned([[heading(key), _cell(value)] for key, value in facts_of(report).items()])
    for key, rows in tables.items():
        table = list(
            _aligned([list(map(heading, rows[0])), *(list(map(_cell, row.values())) for row in rows)])
        )
        if max(map(len, table)) <= WIDEST_TABLE:
            yield from ["", heading(key), *table]
        else:
            for row in rows:
                yield from ["", *_lines(row)]


def _aligned(rows: list[list[str]]) -> Iterator[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def _cell(value: Any) -> str:
    return printable(cell(value))
