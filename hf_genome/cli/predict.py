"""`hf-genome predict`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from hf_genome.checkpoints import resolve_model
from hf_genome.cli import options, sequence_options


def predict(
    sequences: sequence_options.Sequences,
    model: Annotated[str, typer.Option(help="A fine-tuned DNABERT: a checkpoint folder or a Hub id.")],
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help=".tsv or .tsv.gz. [default: standard output]")
    ] = None,
    genome: sequence_options.Genome = None,
    sequence_column: sequence_options.SequenceColumn = None,
    id_column: sequence_options.IdColumn = None,
    both_strands: sequence_options.BothStrands = False,
    device: options.Device = "auto",
    precision: options.Precision = "auto",
    threads: options.Threads = None,
    batch_size: sequence_options.BatchSize = None,
) -> None:
    """Label DNA sequences with a fine-tuned DNABERT."""
    from hf_genome.inference.sequence_job import SequenceInput, predict_to_file
    from hf_genome.io.output import refuse_overwriting
    from hf_genome.io.score_tables import TABLE_SUFFIXES, check_suffix

    refuse_overwriting([output], [sequences, genome])
    check_suffix(output, TABLE_SUFFIXES)
    source, model = SequenceInput(sequences, genome, sequence_column, id_column), resolve_model(model)

    from hf_genome.inference.sequence_scoring import SequenceScorer

    scorer = SequenceScorer.from_pretrained(model, device, precision, threads, batch_size)
    print(scorer.describe(), file=sys.stderr)
    print(predict_to_file(source, scorer, output, both_strands).describe(), file=sys.stderr)
