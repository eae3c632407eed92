"""Arguments and options that the commands for DNA sequences share."""

from pathlib import Path
from typing import Annotated

import typer

from hf_genome.checkpoints import DEFAULT_SEQUENCE_MODEL
from hf_genome.cli.options import MODEL_HELP

Sequences = Annotated[
    Path, typer.Argument(help="FASTA, FASTQ, CSV, TSV, one sequence on each line, or BED with --genome.")
]
SequenceModel = Annotated[str | None, typer.Option(help=f"{MODEL_HELP} [default: {DEFAULT_SEQUENCE_MODEL}]")]
Genome = Annotated[Path | None, typer.Option(help="The FASTA that BED intervals are taken from.")]
SequenceColumn = Annotated[
    str | None, typer.Option(help="A table's column of sequences. [default: by its name or content]")
]
IdColumn = Annotated[
    str | None, typer.Option(help="A table's column of ids. [default: by its name, or the row's number]")
]
BothStrands = Annotated[
    bool, typer.Option("--both-strands", help="Average each sequence with its reverse complement.")
]
BatchSize = Annotated[
    int | None, typer.Option(min=1, help="Tokens in a batch, in units of 512. [default: by device]")
]
