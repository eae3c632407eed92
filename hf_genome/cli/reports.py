"""Writes a report as aligned text or as JSON."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from hf_genome.io.dorado_tags import printable
from hf_genome.io.output import text_writer


def write_report(report: dict[str, Any], output: Path | None, as_json: bool) -> None:
    as_json = as_json or (output is not None and output.suffix.lower() == ".json")
    with text_writer(output) as write:
        write((json.dumps(report, indent=2) if as_json else "\n".join(_lines(report))) + "\n")


def _lines(report: dict[str, Any]) -> Iterator[str]:
    """A list of rows is shown as a table if it is narrow, and otherwise row by row."""
    tables = {
        key: rows
        for key, rows in report.items()
        if isinstance(rows, list) and rows and isinstance(rows[0], dict)
    }
    yield from _aligned([[_label(key), _cell(value)] for key, value in report.items() if key not in tables])
    for key, rows in tables.items():
        table = list(
            _aligned([list(map(_label, rows[0])), *(list(map(_cell, row.values())) for row in rows)])
        )
        if max(map(len, table)) <= 100:
            yield from ["", _label(key), *table]
        else:
            for row in rows:
                yield from ["", *_lines(row)]


def _aligned(rows: list[list[str]]) -> Iterator[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def _label(key: str) -> str:
    return key.replace("_", " ")


def _cell(value: Any) -> str:
    match value:
        case bool():
            return "yes" if value else "no"
        case int():
            return f"{value:,}"
        case float() if 0.999 < value < 1:  # A consensus differs from the next only after the nines.
            return f"{value:.6f}"
        case float():
            return f"{value:.4f}" if abs(value) < 2 else f"{value:.1f}"
        case dict():
            return _cell([f"{count:,} {name}" for name, count in value.items()])
        case list():
            return _cell(", ".join(map(str, value)))
    return printable(value or "-")
