"""`hf-genome pileup`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from hf_genome.cli import options


def pileup(
    modbam: Annotated[Path, typer.Argument(help="Aligned BAM or SAM with MM and ML tags, in any order.")],
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", help="bedMethyl; bgzip if it ends in .gz. [default: standard output]"),
    ] = None,
    reference: Annotated[Path | None, typer.Option(help="The FASTA that the reads are aligned to.")] = None,
    cpg: Annotated[bool, typer.Option("--cpg", help="Only the reference's CpGs.")] = False,
    combine_strands: Annotated[
        bool, typer.Option("--combine-strands", help="One row for both strands of a CpG. Implies --cpg.")
    ] = False,
    threshold: Annotated[
        float | None,
        typer.Option(min=0, max=1, help="Fail calls that are less probable than this. [default: no filter]"),
    ] = None,
    percentile: Annotated[
        float | None,
        typer.Option(min=0, max=100, help="Fail about this percentage of calls, the least confident."),
    ] = None,
    by_haplotype: Annotated[
        bool,
        typer.Option("--by-haplotype", help="Also write a file for each HP tag, and for unphased reads."),
    ] = False,
    pool_barcodes: Annotated[
        bool, typer.Option("--pool-barcodes", help="Count all barcodes together, instead of in a file each.")
    ] = False,
    summary: Annotated[
        Path | None, typer.Option(help="Also write the threshold, counts, models and command here, as JSON.")
    ] = None,
    threads: options.Threads = None,
) -> None:
    """Count modification calls at each position of the reference."""
    from hf_genome.cli.reports import made_by, write_report
    from hf_genome.inference.pileup_job import PileupJob, PileupOptions
    from hf_genome.io.output import refuse_overwriting
    from hf_genome.io.signal_files.workers import usable_cores

    threads = threads or usable_cores()
    chosen = PileupOptions(cpg, combine_strands, threshold, percentile, by_haplotype, pool_barcodes, threads)
    refuse_overwriting([output, summary], [modbam, reference])
    report = PileupJob(modbam, output, reference, chosen).run()
    if summary:
        write_report(made_by([modbam]) | report.summary(), summary, as_json=True)
    print(report.describe(), file=sys.stderr)
