"""`hf-genome run`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from hf_genome.checkpoints import DEFAULT_BASECALLER, DEFAULT_METHYLATION_CALLER, resolve_model
from hf_genome.cli import options


def run(
    reads: options.Reads,
    output: Annotated[
        Path, typer.Option("--output", "-o", help="A folder for the results. It must hold no earlier ones.")
    ],
    reference: Annotated[
        Path | None, typer.Option(help="Align to this FASTA or .mmi index, and write bedMethyl.")
    ] = None,
    basecall_model: options.BasecallModel = None,
    methylation_model: options.MethylationModel = None,
    pool_barcodes: Annotated[
        bool,
        typer.Option("--pool-barcodes", help="Count all barcodes together, and accept unsorted reads."),
    ] = False,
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
    """Call bases and methylation in one pass: signal to modBAM, bedMethyl and a report."""
    from hf_genome.inference.fusion_options import FusionOptions
    from hf_genome.inference.run_job import RunJob
    from hf_genome.inference.run_reads import Callers
    from hf_genome.inference.run_report import add_run_report
    from hf_genome.inference.run_results import CALLS
    from hf_genome.inference.shards import Plan

    # Files are checked before torch is imported, so that a mistake is reported at once.
    wanted = FusionOptions(lm, lm_alpha, lm_bonus, lm_beta, lm_memory, beam_size)
    plan = Plan.from_environment(shard, resume, wanted)
    job = RunJob(reads, output, plan, reference, read_ids, max_reads, chemistry, pool_barcodes)
    basecall_model = resolve_model(basecall_model, DEFAULT_BASECALLER)
    methylation_model = resolve_model(methylation_model, DEFAULT_METHYLATION_CALLER)

    from hf_genome import RockfishFeatureExtractor, RockfishModel
    from hf_genome.inference.basecalling import Basecaller
    from hf_genome.inference.checkpoints import load_basecaller, load_extractor, load_model
    from hf_genome.inference.methylation import MethylationCaller

    runtime = plan.runtime(device, precision, threads)
    methylation_runtime = plan.runtime(device, "auto", threads) if precision == "int8" else runtime
    fusion = wanted.load(output / CALLS)
    extractor = load_extractor(methylation_model, "rockfish", RockfishFeatureExtractor)
    basecaller = Basecaller(*load_basecaller(basecall_model), runtime, batch_size)
    caller = MethylationCaller(load_model(methylation_model, RockfishModel), extractor, methylation_runtime)
    print(*(part.describe() for part in (basecaller, fusion, caller) if part), sep="\n", file=sys.stderr)
    callers = Callers(basecaller, caller, wanted.width(fusion), fusion)
    print(job.run(callers, options.command_line()), file=sys.stderr)
    add_run_report(output)
    job.results.raise_problem()
