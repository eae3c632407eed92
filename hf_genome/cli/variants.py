"""`hf-genome variants`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from hf_genome.checkpoints import DEFAULT_SEQUENCE_MODEL, resolve_model
from hf_genome.cli import options, sequence_options


def variants(
    vcf: Annotated[Path, typer.Argument(help="VCF, compressed or not, or BCF.")],
    reference: Annotated[Path, typer.Option(help="The FASTA that the variants were called on.")],
    model: sequence_options.SequenceModel = None,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output", "-o", help=".tsv, .tsv.gz, .vcf or .vcf.gz. [default: TSV on standard output]"
        ),
    ] = None,
    window: Annotated[
        int | None,
        typer.Option(min=1, help="Bases that the model reads. [default: 255, or as it was fine-tuned]"),
    ] = None,
    both_strands: Annotated[
        bool | None,
        typer.Option(
            "--both-strands/--forward-strand",
            help="Average with the reverse complement, or not. [default: only for zero-shot scores]",
        ),
    ] = None,
    max_mismatch_share: Annotated[
        float | None,
        typer.Option(
            min=0, max=1, help="Stop if more of the records do not fit the reference. [default: 0.05]"
        ),
    ] = None,
    device: options.Device = "auto",
    precision: options.Precision = "auto",
    threads: options.Threads = None,
    batch_size: sequence_options.BatchSize = None,
) -> None:
    """Score variants with DNABERT, zero-shot or fine-tuned. A score is ALT minus REF."""
    from hf_genome.analysis.alleles import MISMATCH_SHARE
    from hf_genome.inference.variant_job import VariantInput, variants_to_file
    from hf_genome.io.genome import Genome
    from hf_genome.io.output import refuse_overwriting
    from hf_genome.io.score_tables import check_suffix
    from hf_genome.io.variant_writers import VARIANT_SUFFIXES

    refuse_overwriting([output], [vcf, reference])
    check_suffix(output, VARIANT_SUFFIXES)
    model = resolve_model(model, DEFAULT_SEQUENCE_MODEL)
    share = MISMATCH_SHARE if max_mismatch_share is None else max_mismatch_share
    source = VariantInput(vcf, Genome(reference), share)

    from hf_genome.inference.sequence_scoring import SequenceScorer
    from hf_genome.inference.variant_scoring import VariantScorer

    engine = SequenceScorer.from_pretrained(model, device, precision, threads, batch_size)
    scorer = VariantScorer(engine, window, both_strands)
    print(engine.describe(), scorer.describe(), sep="\n", file=sys.stderr)
    print(variants_to_file(source, scorer, output).describe(), file=sys.stderr)
