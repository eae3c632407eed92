"""`hf-genome motifs`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from hf_genome.checkpoints import resolve_model
from hf_genome.cli import options, sequence_options


def motifs(
    sequences: sequence_options.Sequences,
    model: Annotated[str, typer.Option(help="A fine-tuned DNABERT: a checkpoint folder or a Hub id.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The folder for the results.")],
    label: Annotated[
        str | None, typer.Option(help="The class or target to explain. [default: the second of two]")
    ] = None,
    negatives: Annotated[
        Path | None,
        typer.Option(help="Sequences to test against. [default: rows of other classes, or else shuffles]"),
    ] = None,
    max_bases: Annotated[
        int, typer.Option(min=1, help="Explain the highest-scoring sequences, up to this many bases in all.")
    ] = 100_000,
    genome: sequence_options.Genome = None,
    peak_bases: Annotated[
        int | None, typer.Option(min=10, help="Take this many bases around each interval's summit or middle.")
    ] = None,
    sequence_column: sequence_options.SequenceColumn = None,
    id_column: sequence_options.IdColumn = None,
    both_strands: sequence_options.BothStrands = False,
    device: options.Device = "auto",
    precision: options.Precision = "auto",
    threads: options.Threads = None,
    batch_size: sequence_options.BatchSize = None,
) -> None:
    """Find the bases and motifs that a fine-tuned DNABERT relies on."""
    from hf_genome.inference.motif_job import MotifInput, motifs_to_folder
    from hf_genome.io.motif_files import RESULT_PATTERNS
    from hf_genome.io.results_folder import ResultsFolder

    folder, model = ResultsFolder(output, RESULT_PATTERNS), resolve_model(model)
    source = MotifInput(sequences, genome, sequence_column, id_column, peak_bases)
    controls = MotifInput(negatives, genome, sequence_column, None, peak_bases) if negatives else None

    from hf_genome.inference.attribution import Explainer
    from hf_genome.inference.checkpoints import load_as_saved
    from hf_genome.inference.runtime import Runtime

    runtime = Runtime.choose(device, precision, threads)
    explainer = Explainer(load_as_saved(model, "dnabert"), label, both_strands, runtime, batch_size)
    print(explainer.scorer.describe(), file=sys.stderr)
    print(motifs_to_folder(source, controls, explainer, max_bases, folder), file=sys.stderr)
