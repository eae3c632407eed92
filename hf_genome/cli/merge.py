"""`hf-genome merge`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from hf_genome.cli import options


def merge(
    shards: Annotated[
        list[Path],
        typer.Argument(metavar="SHARDS...", help="The output of each --shard, in any order."),
    ],
    output: Annotated[
        Path, typer.Option("--output", "-o", help="A file of the shards' format, or for `run` a folder.")
    ],
    table: Annotated[
        Path | None, typer.Option("--summary", "--tsv", help="Also merge the shards' tables into this one.")
    ] = None,
    threads: options.Threads = None,
    resume: options.Resume = False,
) -> None:
    """Join the shards of basecall, call-methylation or run."""
    from hf_genome.inference import merge_job
    from hf_genome.inference.run_report import add_run_report
    from hf_genome.io.signal_files.workers import usable_cores

    closing, results = merge_job.merge(
        shards, output, table, resume, threads or usable_cores(), options.command_line()
    )
    print(closing, file=sys.stderr)
    add_run_report(output)
    results.raise_problem()
