"""A plot of the reads at a locus, by haplotype."""

import os
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PathCollection
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from hf_genome.analysis.locus import GroupCalls, Locus
from hf_genome.analysis.report.charts import COLOURS, legend, literal
from hf_genome.analysis.report.page import Page, Section

MAX_READS = 30
SMOOTHING = 40  # The top panel's bins across the locus.
READ_HEIGHT = 0.085


def locus_page(
    modbam: str | os.PathLike,
    region: str,
    reference: str | os.PathLike | None = None,
    max_reads: int = MAX_READS,
) -> Page:
    """`region` is CONTIG:START-END, from 1. Up to `max_reads` are drawn in a group, and all are counted."""
    locus = Locus(Path(modbam), region, None if reference is None else Path(reference), max_reads)
    sites = [
        {
            "group": str(group),
            "position": at + 1,
            "calls": calls,
            "methylated_share": own.methylated[at] / calls,
        }
        for group, own in locus.groups.items()
        for at, calls in sorted(own.calls.items())
    ]
    totals = [
        {"group": str(group), "reads": own.reads, "reads_drawn": len(own.shown), "calls": own.calls.total()}
        | {"methylated_share": own.methylated.total() / own.calls.total()}
        for group, own in locus.groups.items()
    ]
    note = "Each line is a read, and each dot its call at a CpG. Positions count from 1, on the plus strand."
    sections = [
        Section("Reads by haplotype", note, sites, lambda _: _draw(locus), is_wide=True),
        Section("Groups", "By barcode, phase block (PS) and haplotype (HP).", totals),
    ]
    facts = {"file": str(modbam), "reference": reference and str(reference), "records_skipped": locus.skipped}
    return Page(f"Methylation at {region}", sections, facts=facts)


def _draw(locus: Locus) -> Figure:
    contig, start, stop = locus.region
    heights = [1.5, *(READ_HEIGHT * (len(own.shown) + 1) for own in locus.groups.values())]
    figure = Figure((11, sum(heights) + 0.33 * len(heights) + 0.6), layout="constrained")
    top, *panels = figure.subplots(len(heights), sharex=True, height_ratios=heights)
    edges, drawn = np.linspace(start, stop, SMOOTHING + 1), {}
    for index, (axes, (group, own)) in enumerate(zip(panels, locus.groups.items(), strict=True)):
        positions, counts = np.array(list(own.calls.items())).T
        calls, methylated, places = (
            np.histogram(positions, edges, weights=weights)[0]
            for weights in (counts, [own.methylated[at] for at in own.calls], counts * (positions + 1.0))
        )
        colour = "#888888" if group.is_unphased else COLOURS[index % len(COLOURS)]
        points = np.stack([places, methylated]) / np.where(calls, calls, np.nan)  # An empty bin is a gap.
        [drawn[str(group)]] = top.plot(*points, marker=".", color=colour)
        dots = _draw_reads(axes, own)
        count = f"{len(own.shown)} of {own.reads:,}" if len(own.shown) < own.reads else f"{own.reads:,}"
        axes.set_title(f"{literal(group, 80)}: {count} read{'s' * (own.reads > 1)}", loc="left", pad=2)
    top.set(ylim=(-0.05, 1.05), xlim=(start + 0.5, stop + 0.5), ylabel="methylated share")
    top.grid(True)
    panels[-1].set_xlabel(f"position on {literal(contig, 80)}")
    panels[-1].xaxis.set_major_locator(MaxNLocator(7, integer=True))
    panels[-1].xaxis.set_major_formatter("{x:,.0f}")
    figure.colorbar(dots, ax=top, label="a dot's probability", pad=0.01, aspect=12)
    legend(figure, drawn)
    return figure


def _draw_reads(axes: Axes, own: GroupCalls) -> PathCollection:
    reads = sorted(own.shown, key=lambda read: read.start)
    starts, stops = np.array([(read.start, read.stop) for read in reads]).T + 0.5
    axes.hlines(range(len(reads)), starts, stops, color="#c8c8c8", linewidth=0.8, zorder=1)
    positions = np.concatenate([read.positions for read in reads]) + 1
    rows = np.repeat(range(len(reads)), [len(read.positions) for read in reads])
    probabilities = np.concatenate([read.probabilities for read in reads])
    axes.set(ylim=(len(reads), -1), yticks=[])
    axes.spines["left"].set_visible(False)
    style = {"cmap": "coolwarm", "vmin": 0, "vmax": 1, "linewidths": 0, "rasterized": len(positions) > 2000}
    return axes.scatter(positions, rows, 18 if len(own.calls) < 300 else 8, probabilities, **style)  # type: ignore[arg-type]
