"""`hf-genome plot`."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from hf_genome.cli import options

if TYPE_CHECKING:
    from hf_genome.analysis.report.page import Page

app = typer.Typer(no_args_is_help=True, help="Draw a run's report, the reads at a locus, or a call's signal.")

Outputs = Annotated[
    list[Path],
    typer.Option(
        "--output", "-o", help="A .png, .svg or .pdf plot, a .tsv table, or .html for both. Repeatable."
    ),
]


@app.command()
def run(
    folder: Annotated[Path, typer.Argument(help="The results of `hf-genome run`.")],
    plots: options.Plots = None,
) -> None:
    """Draw the folder's report.html again."""
    from hf_genome.inference.run_report import write_run_report

    write_run_report(folder, plots)


@app.command()
def locus(
    modbam: Annotated[
        Path, typer.Argument(help="Aligned BAM or SAM with MM and ML tags, and perhaps HP and PS.")
    ],
    region: Annotated[str, typer.Option(help="CONTIG:START-END, from 1, of up to 200,000 bases.")],
    outputs: Outputs,
    reference: Annotated[
        Path | None, typer.Option(help="Show this FASTA's CpGs. [default: each read's own]")
    ] = None,
    max_reads: Annotated[int, typer.Option(min=1, max=200, help="Reads to draw in each group.")] = 30,
) -> None:
    """Draw each read's methylation, grouped by haplotype."""
    from hf_genome.analysis.report.locus_page import locus_page

    _save(lambda: locus_page(modbam, region, reference, max_reads), outputs, [modbam, reference])


@app.command()
def signal(
    reads: options.Reads,
    bam: Annotated[Path, typer.Option(help="The reads' calls, with move tables.")],
    read_id: Annotated[str, typer.Option(help="The read's name in the BAM.")],
    outputs: Outputs,
    position: Annotated[str | None, typer.Option(help="The base on the reference: CONTIG:N, from 1.")] = None,
    read_pos: Annotated[
        int | None, typer.Option(help="Or the base in the read as sequenced, from 0.")
    ] = None,
    flank: Annotated[int, typer.Option(min=1, max=40, help="Bases to show on each side.")] = 15,
) -> None:
    """Draw the raw signal under one call."""
    from hf_genome.analysis.report.signal_page import signal_page

    _save(lambda: signal_page(reads, bam, read_id, position, read_pos, flank), outputs, [bam, *reads])


def _save(make: Callable[[], "Page"], outputs: list[Path], inputs: list[Path | None]) -> None:
    from hf_genome.analysis.report.page import check_plot_name
    from hf_genome.io.output import refuse_overwriting

    refuse_overwriting(outputs, inputs)
    for output in outputs:
        check_plot_name(output)
    page = make()
    for output in outputs:
        page.save(output)
