"""`hf-genome call-methylation`."""

import enum
import sys
from pathlib import Path
from typing import Annotated

import typer

from hf_genome.checkpoints import DEFAULT_METHYLATION_CALLER, resolve_model
from hf_genome.cli import options


class ExistingTags(enum.StrEnum):
    REFUSE = enum.auto()
    KEEP = enum.auto()
    REPLACE = enum.auto()


def call_methylation(
    reads: options.Reads,
    bam: Annotated[
        Path, typer.Option(help="The reads' basecalls with move tables: BAM or SAM, in any order.")
    ],
    model: options.MethylationModel = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help=".bam or .sam. [default: SAM on standard output]")
    ] = None,
    reference: Annotated[
        Path | None,
        typer.Option(help="Call this FASTA's sites through the BAM's alignments, not the reads' own."),
    ] = None,
    tsv: Annotated[Path | None, typer.Option(help="Also write a table with a row for each call.")] = None,
    region: Annotated[
        str | None, typer.Option(help="Only this CONTIG or CONTIG:START-END, counted from 1.")
    ] = None,
    existing_tags: Annotated[
        ExistingTags, typer.Option(help="What to do if the BAM already has calls on the same base.")
    ] = ExistingTags.REFUSE,
    device: options.Device = "auto",
    precision: options.Precision = "auto",
    threads: options.Threads = None,
    batch_size: Annotated[
        int | None, typer.Option(min=1, help="Sites in a batch. [default: by device]")
    ] = None,
    max_reads: options.MaxReads = None,
    read_ids: options.ReadIds = None,
    chemistry: options.Chemistry = None,
    shard: options.Shard = None,
    resume: options.Resume = False,
) -> None:
    """Add methylation calls to a BAM."""
    from hf_genome.inference.methylation_input import MethylationInput
    from hf_genome.inference.methylation_job import call_to_files, methylation_results, refuse_existing_calls
    from hf_genome.inference.shards import Plan
    from hf_genome.io.output import refuse_overwriting
    from hf_genome.io.read_ids import read_id_list
    from hf_genome.io.signal_files import find_signal_files

    # Files are checked before torch is imported, so that a mistake is reported at once.
    plan = Plan.from_environment(shard, resume)
    results = methylation_results(output, tsv, plan)
    wanted = None if read_ids is None else read_id_list(read_ids)
    paths = [file.path for file in find_signal_files(reads)]
    refuse_overwriting([output, tsv], [bam, reference, read_ids, *paths])
    with MethylationInput(paths, bam, reference, region, wanted, max_reads, chemistry) as source:
        model = resolve_model(model, DEFAULT_METHYLATION_CALLER)

        from hf_genome import RockfishFeatureExtractor, RockfishModel
        from hf_genome.inference.checkpoints import load_extractor, load_model
        from hf_genome.inference.methylation import MethylationCaller

        runtime = plan.runtime(device, precision, threads)
        extractor = load_extractor(model, "rockfish", RockfishFeatureExtractor)
        source.check_model(extractor)
        if existing_tags is ExistingTags.REFUSE:
            refuse_existing_calls(source, extractor.base, extractor.modification_code)
        caller = MethylationCaller(load_model(model, RockfishModel), extractor, runtime, batch_size)
        anchoring = "read" if reference is None else "reference"
        trained = f", though the model was trained on the {extractor.anchoring}'s"
        note = trained if extractor.anchoring not in (anchoring, "either") else ""
        print(f"{caller.describe()} Sites are the {anchoring}'s{note}.", file=sys.stderr)
        replace = existing_tags is ExistingTags.REPLACE
        closing = call_to_files(source, caller, results, plan, replace, options.command_line())
    print(closing, file=sys.stderr)
