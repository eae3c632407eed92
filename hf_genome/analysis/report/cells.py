"""How a report's keys and values read, in a terminal and in a page."""

import csv
import io
from collections.abc import Sequence
from typing import Any


def heading(key: str) -> str:
    return key.replace("_", " ")


def cell(value: Any, is_large: bool = False) -> str:
    match value:
        case bool():
            return "yes" if value else "no"
        case int():
            return f"{value:,}"
        case float() if 0.999 < value < 1 and not is_large:  # Consensuses differ only after the nines.
            return f"{value:.6f}"
        case float():
            return f"{value:.2f}" if is_large or abs(value) >= 2 else f"{value:.4f}"
        case dict():
            return cell([f"{count:,} {name}" for name, count in value.items()])
        case list():
            return cell(", ".join(map(str, value)))
    return str(value or "-")


def table_cells(rows: Sequence[dict[str, Any]]) -> list[list[str]]:
    """A column of floats has the same decimals throughout."""
    cells = [pair for row in rows for pair in row.items()]
    large = {key for key, value in cells if isinstance(value, float) and abs(value) >= 2}
    large -= {key for key, value in cells if isinstance(value, int)}
    return [[cell(value, key in large) for key, value in row.items()] for row in rows]


def tsv(rows: Sequence[dict[str, Any]]) -> str:
    text = io.StringIO()
    writer = csv.writer(text, delimiter="\t", lineterminator="\n")
    writer.writerow(rows[0])
    writer.writerows(
        ["." if value is None else visible(str(value)) for value in row.values()] for row in rows
    )
    return text.getvalue()


def visible(text: str) -> str:
    """Spells out control characters and undecodable bytes, which neither UTF-8 nor SVG can hold."""
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def percent(share: float | None, decimals: int = 1) -> str | None:
    return None if share is None else f"{share:.{decimals}%}"


def facts_of(report: dict[str, Any]) -> dict[str, Any]:
    """What is neither a table nor among the curves, which are only for plotting."""
    return {key: value for key, value in report.items() if key != "curves" and not is_table(value)}


def is_table(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and isinstance(value[0], dict)
