"""Draws sequence logos with matplotlib's own font."""

from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.patches import PathPatch
from matplotlib.textpath import TextPath
from matplotlib.transforms import Bbox, BboxTransform

from hf_genome.analysis.motifs.matrices import information
from hf_genome.dna import BASES
from hf_genome.io.motif_files import Motif

COLOURS = "#109648", "#255c99", "#f7b32b", "#d62839"
LETTER_WIDTH = 0.92


def draw_logo(motif: Motif) -> Figure:
    """The motif above its reverse complement, as a database may list either."""
    width, font = len(motif.shares), FontProperties(family="DejaVu Sans", weight="bold")
    letters = [TextPath((0, 0), base, prop=font) for base in BASES]
    boxes = [letter.get_extents() for letter in letters]
    figure = Figure((max(1 + 0.35 * width, 5), 4), layout="constrained")
    figure.suptitle(f"{motif.name}: {len(motif.sites):,} sites, E = {motif.evidence.enrichment_e:.1e}")
    for axes, shares in zip(figure.subplots(2), (motif.shares, motif.shares[::-1, ::-1]), strict=True):
        for column, heights in enumerate(shares * information(shares)[:, None], 1):
            order = heights.argsort()
            for base, top in zip(order, heights[order].cumsum(), strict=True):
                box = Bbox.from_bounds(
                    column - LETTER_WIDTH / 2, top - heights[base], LETTER_WIDTH, heights[base]
                )
                outline = letters[base].transformed(BboxTransform(boxes[base], box))
                axes.add_artist(PathPatch(outline, facecolor=COLOURS[base], linewidth=0))
        axes.set(
            xlim=(0.5, width + 0.5), ylim=(0, 2), xticks=range(1, width + 1), yticks=range(3), ylabel="bits"
        )
        axes.spines[["top", "right"]].set_visible(False)
    return figure


def save_logo(motif: Motif, folder: Path) -> None:
    draw_logo(motif).savefig(folder / f"{motif.name}.png", dpi=120)
