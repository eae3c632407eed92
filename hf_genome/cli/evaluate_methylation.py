"""`hf-genome evaluate methylation`."""

import logging
from pathlib import Path
from typing import Annotated

import typer

from hf_genome.cli import options
from hf_genome.cli.evaluation_output import EvaluationOutput, ReportFiles

logger = logging.getLogger(__name__)

CONTROL = "Instead of --truth: the modBAM of a control with {}. Once for each caller."


def methylation(
    reference: Annotated[Path, typer.Option(help="The FASTA that the reads are aligned to.")],
    modbams: Annotated[
        list[Path] | None, typer.Argument(help="One sample's aligned modBAM from each caller, in any order.")
    ] = None,
    truth: Annotated[
        Path | None, typer.Option(help="Bismark coverage, a cytosine report or bedMethyl.")
    ] = None,
    methylated: Annotated[
        list[Path] | None, typer.Option(help=CONTROL.format("every CpG methylated"))
    ] = None,
    unmethylated: Annotated[list[Path] | None, typer.Option(help=CONTROL.format("no methylation"))] = None,
    name: Annotated[
        list[str] | None, typer.Option(help="Once for each caller. [default: its file's]")
    ] = None,
    outputs: ReportFiles = None,
    as_json: options.Json = False,
    plots: options.Plots = None,
    min_coverage: Annotated[int, typer.Option(min=1, help="Calls that a site needs to be judged.")] = 5,
    min_truth_coverage: Annotated[int, typer.Option(min=1, help="Coverage that it needs in the truth.")] = 5,
    paper_filters: Annotated[
        bool,
        typer.Option(
            "--paper-filters", help="Also bound the truth's coverage by its 5th and 95th percentiles."
        ),
    ] = False,
    all_calls: Annotated[
        bool,
        typer.Option("--all-calls", help="Judge each caller on all its calls, not only the shared ones."),
    ] = False,
    threshold: Annotated[
        float | None, typer.Option(min=0, max=1, help="Leave out calls that are less probable than this.")
    ] = None,
    combine_strands: Annotated[
        bool, typer.Option("--combine-strands", help="Count both strands of a CpG as one site.")
    ] = False,
    contigs: Annotated[str | None, typer.Option(metavar="A,B,...", help="Use only these contigs.")] = None,
    barcode: Annotated[str | None, typer.Option(help="Use only this barcode's reads.")] = None,
    pool_barcodes: Annotated[
        bool, typer.Option("--pool-barcodes", help="Count all barcodes together.")
    ] = False,
    genes: Annotated[
        Path | None, typer.Option(help="GTF or GFF3, for promoters, exons, introns and a TSS profile.")
    ] = None,
    islands: Annotated[
        Path | None, typer.Option(help="BED of CpG islands, to add shores and shelves.")
    ] = None,
    repeats: Annotated[Path | None, typer.Option(help="BED of repeats, or UCSC's rmsk table.")] = None,
    regions: Annotated[
        list[Path] | None, typer.Option(help="Any BED, for inside and outside. Repeatable.")
    ] = None,
    tss: Annotated[
        Path | None, typer.Option(help="BED of transcripts or their starts, for the profile.")
    ] = None,
    peaks: Annotated[
        list[Path] | None, typer.Option(help="BED or narrowPeak, for a profile. Repeatable.")
    ] = None,
    threads: options.Threads = None,
) -> None:
    """Report callers' accuracy at read and site level, against bisulfite sequencing or controls."""
    from hf_genome.analysis.methylation.comparison import Filters
    from hf_genome.inference.evaluation_input import Annotations, Samples
    from hf_genome.inference.methylation_evaluation import EvaluationOptions, MethylationEvaluation
    from hf_genome.io.signal_files.workers import usable_cores

    samples = Samples(modbams or (), truth, methylated or (), unmethylated or (), name or ())
    annotations = Annotations(genes, islands, repeats, regions or (), tss, peaks or ())
    files = [path for _, paths in samples.each for path in paths]
    output = EvaluationOutput(outputs, as_json, plots, files, [reference, truth, *annotations.paths])
    chosen = EvaluationOptions(
        Filters(min_coverage, min_truth_coverage, shared=not all_calls, threshold=threshold),
        paper_filters,
        combine_strands,
        [contig.strip() for contig in contigs.split(",")] if contigs else (),
        barcode,
        pool_barcodes,
        threads or usable_cores(),
    )
    report = MethylationEvaluation(samples, reference, annotations, chosen).run()
    output.write(report, "methylation")
    for warning in report["warnings"]:
        logger.warning(warning)
