"""A plot of the signal under one call."""

import os
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from hf_genome.analysis.called_signal import CalledSignal
from hf_genome.analysis.report.charts import COLOURS, GREY, literal
from hf_genome.analysis.report.page import Page, Section
from hf_genome.io.signal_files import Paths

FLANK = 15
BASE_COLOURS = {"A": "#109648", "C": "#255c99", "G": "#b97d00", "T": "#d62839"}


def signal_page(
    reads: Paths,
    bam: str | os.PathLike,
    read_id: str,
    position: str | None = None,
    read_pos: int | None = None,
    flank: int = FLANK,
) -> Page:
    """The base at `position`, CONTIG:N from 1, or at `read_pos`, from 0, with `flank` bases on each side."""
    called = CalledSignal(reads, Path(bam), read_id, position, read_pos, flank)
    note = "Bases are as sequenced, and each one's samples are spread over the same width."
    section = Section("Signal and bases", note, called.rows, lambda _: _draw(called), is_wide=True)
    return Page(f"Signal of {read_id}", [section], facts={"file": str(bam)})


def _draw(called: CalledSignal) -> Figure:
    """Each base gets the same width, so that a stall cannot crowd out the letters."""
    rows, record = called.rows, called.record
    figure = Figure((11, 3.8), layout="constrained")
    axes = figure.subplots()
    times = [row["read_pos"] - 0.5 + (np.arange(row["samples"]) + 0.5) / row["samples"] for row in rows]
    axes.plot(np.concatenate(times), called.signal, ".-", color=GREY, linewidth=0.6, markersize=2)
    places = np.array([row["read_pos"] for row in rows])
    axes.hlines(
        [row["mean_current"] for row in rows], places - 0.5, places + 0.5, color=COLOURS[0], linewidth=2
    )
    across = axes.get_xaxis_transform()
    axes.vlines(places[1:] - 0.5, 0, 1, transform=across, color="#e8e8e8", linewidth=0.8, zorder=0)
    axes.axvspan(called.read_pos - 0.5, called.read_pos + 0.5, color="#ffe9b8", zorder=0)
    centred: dict[str, Any] = {"transform": across, "ha": "center"}
    for row in rows:
        colour = BASE_COLOURS.get(row["base"], GREY)
        axes.text(row["read_pos"], 1.02, row["base"], color=colour, weight="bold", size=11, **centred)
        if row["probability"] is not None:
            axes.text(row["read_pos"], 1.09, f"{row['probability']:.2f}", size=8, **centred)

    middle = rows[called.read_pos - places[0]]
    title = f"{literal(record.query_name, 50)}, base {called.read_pos:,}"
    if middle["position"]:
        strand = "minus" if record.is_reverse else "plus"
        title += f", at {literal(record.reference_name)}:{middle['position']:,} on the {strand} strand"
    figure.suptitle(title, size=10)
    axes.set(xlim=(places[0] - 0.5, places[-1] + 0.5), ylabel="current (pA)")
    axes.set_xlabel(
        "place in the read. Dots are samples, bars are means, and numbers are probabilities of 5mC."
    )
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.xaxis.set_major_formatter("{x:,.0f}")
    return figure
