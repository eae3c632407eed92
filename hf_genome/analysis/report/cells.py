"""How a report's keys and values read, in a terminal and in a page."""

from typing import Any


def heading(key: str) -> str:
    return key.replace("_", " ")


def cell(value: Any) -> str:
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
            return cell([f"{count:,} {name}" for name, count in value.items()])
        case list():
            return cell(", ".join(map(str, value)))
    return str(value or "-")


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
