"""A page of sections, and the files that it can be saved as."""

import base64
import csv
import io
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import jinja2
from matplotlib.figure import Figure

from hf_genome import __version__
from hf_genome.analysis.report.cells import cell, heading, visible
from hf_genome.analysis.report.charts import Rows, house_style, image
from hf_genome.errors import InputError
from hf_genome.io.output import atomic_file

PLOT_FORMATS = ".html", ".png", ".svg", ".pdf", ".tsv"


@dataclass(frozen=True)
class Section:
    """A table, and perhaps a plot of it. One with no rows is left out of its page."""

    title: str
    note: str
    rows: Rows
    chart: Callable[[Rows], Figure] | None = None
    is_wide: bool = False

    def figure(self) -> Figure:
        assert self.chart is not None
        with house_style():
            return self.chart(self.rows)


def plotted(
    title: str, note: str, rows: Rows, chart: Callable[..., Figure], *columns: Any, **settings: Any
) -> Section:
    return Section(title, note, rows, lambda own: chart(own, *columns, **settings))


@dataclass(frozen=True)
class Page:
    title: str
    sections: Sequence[Section]
    headline: Mapping[str, Any] = field(default_factory=dict)
    warnings: Sequence[str] = ()
    facts: Mapping[str, Any] = field(default_factory=dict)

    def html(self) -> str:
        environment = jinja2.Environment(
            loader=jinja2.PackageLoader("hf_genome.analysis.report", "."),
            autoescape=True,
            undefined=jinja2.StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        environment.filters |= {"cell": lambda value: visible(cell(value)), "heading": heading, "svg": _svg}
        return environment.get_template("page.html").render(page=self, version=__version__)

    def save(self, path: Path) -> None:
        """As HTML, or by the name's ending as the first section's image or table."""
        check_plot_name(path)
        kind, first = path.suffix.lower()[1:], self.sections[0]
        if kind in ("html", "tsv"):
            content = (self.html() if kind == "html" else _tsv(first.rows)).encode()
        else:
            content = image(first.figure(), kind)
        with atomic_file(path) as stream:
            stream.write(content)


def check_plot_name(path: Path) -> None:
    if path.suffix.lower() not in PLOT_FORMATS:
        raise InputError(f"{path}: a plot's name must end in one of {', '.join(PLOT_FORMATS)}.")


def _svg(section: Section) -> str:
    """An image's own SVG can neither run a script nor clash with another's ids."""
    return f"data:image/svg+xml;base64,{base64.b64encode(image(section.figure(), 'svg')).decode()}"


def _tsv(rows: Rows) -> str:
    text = io.StringIO()
    writer = csv.writer(text, delimiter="\t", lineterminator="\n")
    writer.writerow(rows[0])
    writer.writerows(
        ["." if value is None else visible(str(value)) for value in row.values()] for row in rows
    )
    return text.getvalue()
