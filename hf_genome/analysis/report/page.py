"""A page of sections, and the files that it can be saved as."""

import base64
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import jinja2
from matplotlib.figure import Figure

from hf_genome import __version__
from hf_genome.analysis.report.cells import cell, heading, table_cells, tsv, visible
from hf_genome.analysis.report.charts import Rows, house_style, image
from hf_genome.errors import InputError
from hf_genome.io.output import atomic_file, naming_write_errors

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

    def content(self, kind: str) -> bytes:
        return tsv(self.rows).encode() if kind == "tsv" else image(self.figure(), kind)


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
        environment.filters["table_cells"] = table_cells
        return environment.get_template("page.html").render(page=self, version=__version__)

    def save(self, path: Path) -> None:
        """As HTML, or by the name's ending as the first section's image or table."""
        check_plot_name(path)
        kind = path.suffix.lower()[1:]
        _write(path, self.html().encode() if kind == "html" else self.sections[0].content(kind))

    def save_sections(self, folder: Path) -> None:
        """Each table as TSV, and each plot as PNG and SVG, named after its section."""
        with naming_write_errors(folder):
            folder.mkdir(parents=True, exist_ok=True)
        taken: set[str] = set()
        for section in (own for own in self.sections if own.rows):
            name = "-".join(re.findall(r"\w+", section.title.lower()))[:60]
            while name in taken:
                name += "_"
            taken.add(name)
            for kind in ("tsv", "png", "svg") if section.chart else ("tsv",):
                _write(folder / f"{name}.{kind}", section.content(kind))


def _write(path: Path, content: bytes) -> None:
    with atomic_file(path) as stream:
        stream.write(content)


def check_plot_name(path: Path) -> None:
    if path.suffix.lower() not in PLOT_FORMATS:
        raise InputError(f"{path}: a plot's name must end in one of {', '.join(PLOT_FORMATS)}.")


def _svg(section: Section) -> str:
    """An image's own SVG can neither run a script nor clash with another's ids."""
    return f"data:image/svg+xml;base64,{base64.b64encode(section.content('svg')).decode()}"
