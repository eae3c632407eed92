"""`hf-genome embed`."""

import enum
import sys
from pathlib import Path
from typing import Annotated

import typer

from hf_genome.checkpoints import DEFAULT_SEQUENCE_MODEL, resolve_model
from hf_genome.cli import options, sequence_options


class Pooling(enum.StrEnum):
    MEAN = enum.auto()
    CLS = enum.auto()


def embed(
    sequences: sequence_options.Sequences,
    model: sequence_options.SequenceModel = None,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", help=".npz, .npy, .tsv or .tsv.gz. [default: TSV on standard output]"),
    ] = None,
    pooling: Annotated[
        Pooling, typer.Option(help="A sequence's vector is the mean of its k-mers', or that of [CLS].")
    ] = Pooling.MEAN,
    per_base: Annotated[bool, typer.Option("--per-base", help="Write a vector for each base.")] = False,
    genome: sequence_options.Genome = None,
    sequence_column: sequence_options.SequenceColumn = None,
    id_column: sequence_options.IdColumn = None,
    both_strands: sequence_options.BothStrands = False,
    device: options.Device = "auto",
    precision: options.Precision = "auto",
    threads: options.Threads = None,
    batch_size: sequence_options.BatchSize = None,
) -> None:
    """Turn DNA sequences, or their bases, into DNABERT's vectors."""
    from hf_genome.inference.sequence_job import SequenceInput, embed_to_file
    from hf_genome.io.embedding_files import EMBEDDING_SUFFIXES
    from hf_genome.io.output import refuse_overwriting
    from hf_genome.io.score_tables import check_suffix

    refuse_overwriting([output], [sequences, genome])
    check_suffix(output, EMBEDDING_SUFFIXES)
    source = SequenceInput(sequences, genome, sequence_column, id_column)
    model = resolve_model(model, DEFAULT_SEQUENCE_MODEL)

    from hf_genome.inference.sequence_scoring import SequenceScorer

    scorer = SequenceScorer.from_pretrained(model, device, precision, threads, batch_size)
    print(scorer.describe(), file=sys.stderr)
    print(embed_to_file(source, scorer, output, pooling, per_base, both_strands).describe(), file=sys.stderr)
