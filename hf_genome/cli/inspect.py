"""`hf-genome inspect`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from hf_genome.cli import options
from hf_genome.errors import InputError


def inspect(
    reads: options.Reads,
    bam: Annotated[Path | None, typer.Option(help="Also check these basecalls against the signal.")] = None,
    reference: Annotated[Path | None, typer.Option(help="Also compare its contigs with the BAM's.")] = None,
    as_json: options.Json = False,
) -> None:
    """Say what a run holds, which model fits it and how long that will take."""
    from hf_genome.analysis.bam_overview import bam_overview
    from hf_genome.analysis.run_overview import overview
    from hf_genome.cli.reports import write_report
    from hf_genome.io.signal_files import find_signal_files

    if reference and not bam:
        raise InputError("--reference is compared with a BAM. Give --bam too.")
    files = find_signal_files(reads)
    calls: dict[str, Any] = {"bam": str(bam), **bam_overview(bam, files, reference)} if bam else {}
    report = overview(files, calls.get("cpgs_per_base"))
    write_report(report | {"basecalls": [calls]} if bam else report, None, as_json)
