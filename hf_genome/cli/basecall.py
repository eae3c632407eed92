"""`hf-genome basecall`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from hf_genome.checkpoints import DEFAULT_BASECALLER, resolve_model
from hf_genome.cli import options


def basecall(
    reads: options.Reads,
    model: options.BasecallModel = None,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output", "-o", help=".fastq[.gz], .fasta[.gz], .sam or .bam. [default: standard output]"
        ),
    ] = None,
    reference: Annotated[
        Path | None, typer.Option(help="Align the calls to this FASTA or .mmi index.")
    ] = None,
    summary: Annotated[Path | None, typer.Option(help="Also write a sequencing summary table here.")] = None,
    beam_size: options.BeamSize = None,
    lm: options.Lm = None,
    lm_alpha: options.LmAlpha = None,
    lm_bonus: options.LmBonus = None,
    lm_beta: options.LmBeta = None,
    lm_memory: options.LmMemory = None,
    device: options.Device = "auto",
    precision: options.Precision = "auto",
    threads: options.Threads = None,
    batch_size: options.BatchSize = None,
    max_reads: options.MaxReads = None,
    read_ids: options.ReadIds = None,
    chemistry: options.Chemistry = None,
    shard: options.Shard = None,
    resume: options.Resume = False,
) -> None:
    """Call bases from raw signal."""
    from hf_genome.inference.basecall_job import BasecallJob
    from hf_genome.inference.fusion_options import FusionOptions
    from hf_genome.inference.shards import Plan

    # Files are checked before torch is imported, so that a mistake is reported at once.
    wanted = FusionOptions(lm, lm_alpha, lm_bonus, lm_beta, lm_memory, beam_size)
    plan = Plan.from_environment(shard, resume, wanted)
    job = BasecallJob(reads, output, plan, reference, summary, read_ids, max_reads, chemistry)
    model = resolve_model(model, DEFAULT_BASECALLER)

    from hf_genome.inference.basecalling import Basecaller
    from hf_genome.inference.checkpoints import load_basecaller

    runtime = plan.runtime(device, precision, threads)
    fusion, basecaller = wanted.load(output), Basecaller(*load_basecaller(model), runtime, batch_size)
    print(*(part.describe() for part in (basecaller, fusion) if part), sep="\n", file=sys.stderr)
    print(job.run(basecaller, wanted.width(fusion), options.command_line(), fusion), file=sys.stderr)
