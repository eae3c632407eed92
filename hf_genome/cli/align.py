"""`hf-genome align`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from hf_genome.cli import options


def align(
    bam: Annotated[Path, typer.Argument(help="BAM or SAM from any basecaller, aligned or not.")],
    reference: Annotated[Path, typer.Option(help="FASTA or a .mmi index.")],
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help=".bam or .sam. [default: SAM on standard output]")
    ] = None,
    threads: options.Threads = None,
) -> None:
    """Align a BAM's reads, keeping their moves, modification calls and read groups."""
    from hf_genome.inference.align_job import align_bam
    from hf_genome.io.signal_files.workers import usable_cores

    closing = align_bam(bam, reference, output, threads or usable_cores(), options.command_line())
    print(closing, file=sys.stderr)
