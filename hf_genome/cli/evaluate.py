"""`hf-genome evaluate`."""

import os
from pathlib import Path
from typing import Annotated

import typer

from hf_genome.cli import options
from hf_genome.errors import InputError

app = typer.Typer(no_args_is_help=True, help="Measure calls against the truth.")


@app.command()
def basecalls(
    calls: Annotated[list[Path], typer.Argument(help="FASTQ, FASTA, SAM or BAM, from any basecaller.")],
    reference: Annotated[Path, typer.Option(help="The true sequence: FASTA or a .mmi index.")],
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", help="JSON if it ends in .json. [default: standard output]"),
    ] = None,
    as_json: options.Json = False,
    threads: options.Threads = None,
) -> None:
    """Report identity, error types, homopolymers and quality calibration."""
    import itertools

    from tqdm import tqdm

    from hf_genome.analysis.basecall_accuracy import AccuracyCounts, assess_read
    from hf_genome.cli.reports import write_report
    from hf_genome.inference.stages import Stages
    from hf_genome.io.output import refuse_overwriting
    from hf_genome.io.reference import Reference
    from hf_genome.io.sequences import read_sequences

    refuse_overwriting([output], [*calls, reference])
    if missing := next((path for path in calls if not path.exists()), None):
        raise InputError(f"{missing}: no such file.")
    threads = threads or os.cpu_count() or 1
    truth, counts = Reference(reference, threads), AccuracyCounts()
    records = itertools.chain.from_iterable(map(read_sequences, calls))
    with Stages() as stages:
        assessed = stages.map(lambda record: assess_read(record, truth), records, threads)
        for read_counts in tqdm(assessed, unit=" reads", disable=None, leave=False):
            counts += read_counts
    if not counts.identities:
        raise InputError(
            f"{calls[0]}: none of the {counts.reads:,} reads maps to {reference}. "
            "Check that it is the right genome."
        )
    write_report(counts.report(), output, as_json)
