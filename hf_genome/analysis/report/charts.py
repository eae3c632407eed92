"""Plots of a table's rows. Every name that may be a user's goes through `literal`."""

import contextlib
import io
import warnings
from collections.abc import Iterator, Sequence
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, FuncFormatter, LogLocator, MaxNLocator, NullLocator

from hf_genome.analysis.report.cells import heading, visible

Rows = Sequence[dict[str, Any]]

# Okabe and Ito's colours, which colour-blind readers can tell apart.
COLOURS = "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#6b4c9a", "#8c6d31"
GREY, LONGEST_LABEL, WIDTH, HEIGHT = "#555555", 36, 6.4, 3.1

_STYLE = {
    "font.size": 9,
    "font.sans-serif": ["DejaVu Sans", "Verdana", "Helvetica", "Arial"],
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#888888",
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "axes.titlesize": 9,
    "grid.color": "#e8e8e8",
    "legend.frameon": False,
    "svg.fonttype": "none",  # Text stays text, and the browser finds a font for any script.
    "svg.hashsalt": "hf-genome",
}


@contextlib.contextmanager
def house_style() -> Iterator[None]:
    """Also sets aside the user's matplotlibrc, which may ask for TeX."""
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        yield


def image(figure: Figure, kind: str) -> bytes:
    """`kind` is svg, png or pdf. The same plot gives the same SVG."""
    buffer = io.BytesIO()
    with house_style():
        figure.savefig(buffer, format=kind, dpi=150, metadata={"Date": None} if kind == "svg" else None)
    return buffer.getvalue()


def literal(name: object, longest: int = LONGEST_LABEL) -> str:
    """Between two dollar signs, matplotlib would read mathematics. The table has a long name in full."""
    text = visible(str(name))
    if len(text) > longest:
        text = f"{text[: longest // 2 - 1]}…{text[-longest // 2 :]}"
    return text.replace("$", r"\$")


def lines(
    rows: Rows,
    x: str,
    y: str,
    series: Sequence[str] = (),
    diagonal: bool = False,
    marker: str = "",
    **settings: Any,
) -> Figure:
    """The first of the `series` columns sets a line's colour, and a second its dashes."""
    figure, axes = _figure()
    drawn, parts = dict[str, Artist](), split([row for row in rows if row[y] is not None], series)
    firsts, seconds = list(split(rows, series[:1])), list(split(rows, series[1:]))
    for name, own in parts.items():
        [first], [second] = split(own, series[:1]), split(own, series[1:])
        colour = _colours(firsts)[firsts.index(first)]
        style = "--" if name == "truth" or seconds.index(second) else "-"
        points = [row[x] for row in own], [row[y] for row in own]
        [drawn[name]] = axes.plot(*points, style, color=colour, marker=marker or "." * (len(own) == 1))
    if diagonal:
        axes.axline((0, 0), slope=1, color=GREY, linewidth=0.8, linestyle=":")
    _finish(axes, x, y, rows, drawn, settings)
    return figure


def histogram(rows: Rows, low: str, high: str, y: str, **settings: Any) -> Figure:
    """Each row is a bin, and they leave no gaps."""
    figure, axes = _figure()
    edges = [rows[0][low], *(row[high] for row in rows)]
    axes.stairs([row[y] for row in rows], edges, fill=True, color=COLOURS[0])
    _finish(axes, low, y, rows, {}, settings)
    return figure


def bars(rows: Rows, category: str, value: str, series: Sequence[str] = (), **settings: Any) -> Figure:
    """Horizontal, so that names have room."""
    categories, parts = list(dict.fromkeys(row[category] for row in rows)), split(rows, series)
    figure, axes = _figure(0.8 + 0.2 * (len(parts) > 1) + len(categories) * (0.12 + 0.14 * len(parts)))
    drawn, thickness = dict[str, Any](), 0.75 / len(parts)
    for (name, own), colour in zip(parts.items(), _colours(list(parts)), strict=True):
        shift = (len(drawn) - (len(parts) - 1) / 2) * thickness
        places = [categories.index(row[category]) + shift for row in own]
        drawn[name] = axes.barh(places, [row[value] or 0 for row in own], thickness, color=colour)
    axes.set_yticks(range(len(categories)), map(literal, categories))
    _finish(axes, value, "", rows, drawn, {"ylim": (len(categories) - 0.5, -0.5)} | settings)
    axes.grid(False, axis="y")
    axes.tick_params(axis="y", length=0)
    return figure


def density(rows: Rows, x: str, y: str, value: str, panel: str, bins: int) -> Figure:
    """A heat map for each value of the `panel` column. `x` and `y` are the middles of bins from 0 to 1."""
    parts = split(rows, [panel])
    columns = min(len(parts), 3)
    height = min(HEIGHT, WIDTH / columns) * -(-len(parts) // columns)
    figure = Figure((WIDTH, height), layout="compressed")
    norm = LogNorm(1, max(10, *(row[value] for row in rows)))
    for place, (name, own) in enumerate(parts.items(), 1):
        counts = np.full((bins, bins), np.nan)
        for row in own:
            counts[int(row[y] * bins), int(row[x] * bins)] = row[value]
        axes = figure.add_subplot(-(-len(parts) // columns), columns, place)
        shown = axes.imshow(counts, origin="lower", extent=(0, 1, 0, 1), norm=norm, interpolation="none")
        axes.set(title=literal(name, 60 // columns), xlabel=heading(x), ylabel=heading(y))
        axes.label_outer()
    scale = figure.colorbar(shown, ax=figure.axes, label=value, format=EngFormatter(sep=""), shrink=0.85)
    scale.minorticks_off()
    return figure


def split(rows: Rows, columns: Sequence[str]) -> dict[str, list[dict[str, Any]]]:
    parts: dict[str, list[dict[str, Any]]] = {}
    for row in rows:
        parts.setdefault(", ".join(str(row[column]) for column in columns), []).append(row)
    return parts


def legend(figure: Figure, drawn: dict[str, Any]) -> None:
    """Above the plot, where it hides nothing."""
    names = [literal(name, 64) for name in drawn]
    columns = max(int(11 * figure.get_figwidth()) // (max(map(len, names)) + 6), 1)
    figure.set_figheight(figure.get_figheight() + 0.2 * (-(-len(names) // columns) - 1))
    box = figure.legend(drawn.values(), ["name"] * len(names), loc="outside upper center", ncols=columns)
    for text, name in zip(box.get_texts(), names, strict=True):  # Given at once, "_name" may be left out.
        text.set_text(name)


def _figure(height: float = HEIGHT) -> tuple[Figure, Axes]:
    figure = Figure((WIDTH, height), layout="constrained")
    return figure, figure.subplots()


def _colours(names: list[str]) -> list[str]:
    """A caller keeps its colour whether or not the truth is drawn beside it."""
    others = [name for name in names if name != "truth"]
    return [GREY if name == "truth" else COLOURS[others.index(name) % len(COLOURS)] for name in names]


def _finish(axes: Axes, x: str, y: str, rows: Rows, drawn: dict[str, Any], settings: dict[str, Any]) -> None:
    axes.set(**{"xlabel": heading(x), "ylabel": heading(y)} | settings)
    axes.grid(True)
    for axis, column in (axes.xaxis, x), (axes.yaxis, y):
        if axis.get_scale() == "log":
            decades = np.ptp(np.log10(axis.get_view_interval()))
            axis.set_major_locator(
                LogLocator(subs=range(1, 10) if decades < 1 else (1, 2, 5) if decades < 3 else [1])
            )
            axis.set_minor_locator(NullLocator())
        elif column and isinstance(rows[0][column], int):
            axis.set_major_locator(MaxNLocator(6, integer=True, steps=[1, 2, 5, 10]))
        else:
            continue
        axis.set_major_formatter(FuncFormatter(lambda value, _: EngFormatter(sep="").format_eng(value)))
    if any(drawn) and isinstance(axes.figure, Figure):
        legend(axes.figure, drawn)
