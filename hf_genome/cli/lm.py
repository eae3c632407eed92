"""`hf-genome lm`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from hf_genome.checkpoints import DEFAULT_BASECALLER, resolve_model
from hf_genome.cli import options
from hf_genome.errors import InputError

app = typer.Typer(no_args_is_help=True, help="Make and measure language models for `basecall --lm`.")

Sequences = Annotated[list[Path], typer.Argument(metavar="SEQUENCES...", help="FASTA, FASTQ, SAM or BAM.")]
Stored = Annotated[str, typer.Argument(metavar="LM", help="An n-gram's or GRU's folder.")]


@app.command()
def build(
    sequences: Sequences,
    output: Annotated[Path, typer.Option("--output", "-o", help="A new folder for the model.")],
    order: Annotated[
        list[str] | None,
        typer.Option(metavar="N[,N...]", help="From 1 to 18. Several are interpolated. [default: 12]"),
    ] = None,
    prior_weight: Annotated[
        float, typer.Option(help="Smoothing, in observations. With one order, 4 is Laplace's.")
    ] = 4.0,
    prune: Annotated[int, typer.Option(min=1, help="Drop contexts seen fewer times than this.")] = 1,
) -> None:
    """Count an n-gram model, on both strands."""
    from hf_genome.io.dna_files import DnaFiles
    from hf_genome.io.output import atomic_folder, refuse_used_folder

    refuse_used_folder(output)
    files = DnaFiles(sequences)

    from hf_genome import NgramConfig
    from hf_genome.models.language_model.counting import count_ngrams

    try:
        orders = [int(word) for text in order or ["12"] for word in text.split(",")]
        config = NgramConfig(orders, prior_weight)
    except ValueError as error:
        raise InputError(f"--order or --prior-weight: {error}.") from error
    model, kind = count_ngrams(files, config, prune), f"{'+'.join(map(str, config.orders))}-gram"
    if not config.rows:
        raise InputError(
            f"{sequences[0]}: gives no {kind} that differs from chance. It may have too few usable bases in "
            "a row for this --order and --prune."
        )
    config.origin = f"{kind} of {files.describe()}"
    with atomic_folder(output) as folder:
        model.save_pretrained(folder)
    print(f"Wrote a {config.origin}, with {config.rows:,} contexts, to {output}.", file=sys.stderr)


@app.command()
def perplexity(lm: Stored, sequences: Sequences, as_json: options.Json = False) -> None:
    """Report how well a model predicts sequences. Chance is a perplexity of 4, or 2 bits a base."""
    from hf_genome.analysis.perplexity import Perplexity
    from hf_genome.cli.reports import write_report
    from hf_genome.io.dna_files import DnaFiles

    files, total = DnaFiles(sequences), Perplexity()

    from hf_genome.inference.fusion import load_language_model

    for block in load_language_model(lm).scored_blocks(files):
        total.add(block)
    report = {"bases": total.bases, "perplexity": total.perplexity, "bits_per_base": total.bits_per_base}
    write_report(report, None, as_json)


@app.command()
def tune(
    lm: Stored,
    reads: options.Reads,
    reference: Annotated[Path, typer.Option(help="The reads' true sequence: FASTA or a .mmi index.")],
    model: options.BasecallModel = None,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", help="A new folder for the tuned model. [default: LM itself]"),
    ] = None,
    trials: Annotated[int, typer.Option(min=3, help="Settings to try.")] = 30,
    length_exponent: Annotated[
        bool, typer.Option("--length-exponent", help="Tune the paper's length^beta in place of the bonus.")
    ] = False,
    beam_size: Annotated[int, typer.Option(min=2, max=256, help="As it will be in use.")] = 5,
    device: options.Device = "auto",
    precision: options.Precision = "auto",
    threads: options.Threads = None,
    batch_size: options.BatchSize = None,
    max_reads: options.MaxReads = None,
    read_ids: options.ReadIds = None,
    chemistry: options.Chemistry = None,
) -> None:
    """Find the alpha and bonus that make the fewest errors on known reads, and save them with the model."""
    from hf_genome.inference.basecall_job import BasecallInput
    from hf_genome.io.output import atomic_folder, refuse_used_folder, text_writer

    if output:
        refuse_used_folder(output)
    elif not Path(lm, "config.json").is_file():
        raise InputError(f"{lm}: not a stored model's folder, so there is nowhere to save the settings.")
    source = BasecallInput(reads, reference, read_ids, max_reads, chemistry)
    model = resolve_model(model, DEFAULT_BASECALLER)

    from hf_genome.inference.basecalling import Basecaller
    from hf_genome.inference.checkpoints import load_basecaller
    from hf_genome.inference.fusion import load_language_model
    from hf_genome.inference.runtime import Runtime
    from hf_genome.training.fusion_tuning import known_posteriors, tune_scoring

    language_model, runtime = load_language_model(lm), Runtime.choose(device, precision, threads)
    basecaller = Basecaller(*load_basecaller(model), runtime, batch_size)
    known = known_posteriors(source, basecaller)
    tuned = tune_scoring(
        known, language_model.predictor(), beam_size, trials, length_exponent, runtime.threads
    )
    config, scoring = language_model.config, tuned.scoring
    config.alpha, config.bonus, config.beta = scoring.alpha, scoring.bonus, scoring.beta
    config.accuracy = (
        f"on the {len(known):,} reads that it was tuned on, with {basecaller.name}, errors per base went "
        f"from {tuned.plain_errors:.4f} to {tuned.errors:.4f}"
    )
    if output:
        with atomic_folder(output) as folder:
            language_model.save_pretrained(folder)
    else:
        with text_writer(Path(lm, "config.json")) as write:
            write(config.to_json_string())
    second = f"beta {scoring.beta:.3g}" if length_exponent else f"bonus {scoring.bonus:.3g}"
    print(
        f"Saved alpha {scoring.alpha:.3g} and {second} in {output or lm}: {config.accuracy}.", file=sys.stderr
    )
