"""What training and distilling Rockfish have in common."""

import dataclasses
from typing import Any

import numpy as np

from hf_genome.data.simulation_setup import CPG_TABLE_SOURCE, has_methylated_cpg
from hf_genome.data.simulator import Simulator
from hf_genome.data.site_examples import SiteExamples
from hf_genome.data.traces import Trace
from hf_genome.data.training_reads import Mixture
from hf_genome.errors import InputError
from hf_genome.inference.basecalling import Basecaller
from hf_genome.inference.checkpoints import load_basecaller
from hf_genome.inference.runtime import Runtime
from hf_genome.models.rockfish.features import RockfishFeatureExtractor
from hf_genome.models.rockfish.modeling import RockfishModel
from hf_genome.signals.kmer_table import KmerTable
from hf_genome.training.arguments import RecipeArguments
from hf_genome.training.guidance import ShiftGuidance
from hf_genome.training.launch import check_at_least, check_shares, option
from hf_genome.training.metrics import site_metrics
from hf_genome.training.signal_trainer import SignalTrainer
from hf_genome.training.sources import Sources, check_settings
from hf_genome.training.starting_point import starting_model

RESIDUAL_KMER = 7


@dataclasses.dataclass
class SiteArguments:
    move_shift: float = option("A simulated read's moves are up to this many bases early or late.", 3.0)
    move_jitter: float = option("They also wander, with a deviation of up to this many bases.", 1.0)
    basecaller: str | None = option("A basecaller to call simulated reads with, for realistic errors.", None)
    called_share: float = option("The share of simulated reads that it calls.", 0.4)
    guidance: float = option("The first weight of a loss on each base's level shift. 0 is none.", 0.0)
    false_positive_rate: float | None = option("Finally move 0.5 to where validation has this rate.", None)

    def __post_init__(self) -> None:
        if self.false_positive_rate is not None:
            check_shares(self, "false_positive_rate")
        check_at_least(self, move_shift=0, move_jitter=0, guidance=0)
        check_shares(self, "called_share")


class SiteTrainer(SignalTrainer):
    def __init__(self, *args: Any, false_positive_rate: float | None, **kwargs: Any) -> None:
        super().__init__(*args, compute_metrics=site_metrics, **kwargs)
        self.false_positive_rate, validation = false_positive_rate, self.eval_dataset
        if false_positive_rate is not None and (validation is None or (validation.group[1] > 0.5).all()):
            raise InputError(
                "--false_positive_rate needs unmodified validation sites. Give --validation_file."
            )

    def finish_model(self) -> None:
        if self.false_positive_rate is not None:
            logits, labels, _ = self.predict(self.eval_dataset)
            self.model.head.bias.data -= float(
                np.quantile(logits[labels <= 0.5], 1 - self.false_positive_rate)
            )


def site_trainer(
    arguments: RecipeArguments,
    sources: Sources,
    own: SiteArguments,
    extractor: RockfishFeatureExtractor,
    trainer_class: type[SiteTrainer] = SiteTrainer,
    **options: Any,
) -> SignalTrainer:
    sources.check(extractor)
    if sources.simulator is not None:
        _check_table(sources.simulator.modified_levels, sources.arguments.methylation_table, extractor)
    model = starting_model(arguments, RockfishModel, block_size=extractor.block_size)
    if model.config.block_size != extractor.block_size:
        raise InputError(
            f"the model takes blocks of {model.config.block_size}, but the data has {extractor.block_size}."
        )
    if arguments.use_cpu:  # There, SDPA's backward pass takes seven times as long on such short sequences.
        model.set_attn_implementation("eager")

    basecaller = _basecaller(own.basecaller, extractor) if own.basecaller else None
    examples = SiteExamples(extractor, own.move_shift, own.move_jitter, basecaller, own.called_share)
    mixture = _mixture(extractor)
    validation = sources.fixed(examples, _validation_reads(sources, mixture))
    reads, options = sources.reads(mixture), options | {"false_positive_rate": own.false_positive_rate}
    if own.guidance:
        if reads is None or extractor.kmer_levels is None or len(model.decoder) < 2:
            raise InputError("--guidance needs --genome, level residuals, and two layers or more.")
        options["callbacks"] = [ShiftGuidance(model, own.guidance, reads)]
    return trainer_class(model, extractor, arguments, examples, sources, reads, validation, **options)


def _check_table(table: KmerTable | None, path: str | None, extractor: RockfishFeatureExtractor) -> None:
    if table is None:
        raise InputError("simulated reads need --methylation_table, or none of their sites is modified.")
    if (extractor.motif, extractor.motif_offset) == ("CG", 0) and not has_methylated_cpg(table):
        raise InputError(f"{path}: its M is not a methylated C before G. {CPG_TABLE_SOURCE}")


def _basecaller(name: str, extractor: RockfishFeatureExtractor) -> Basecaller:
    model, own = load_basecaller(name)
    check_settings(name, {"chemistry": own.chemistry, "sampling_rate": own.sampling_rate}, extractor)
    return Basecaller(model, own, Runtime.choose("cpu", threads=1))


def _mixture(extractor: RockfishFeatureExtractor) -> Mixture:
    return Mixture(motif=extractor.motif, motif_offset=extractor.motif_offset, needs_labels=True)


def halfway_levels(simulator: Simulator | None, extractor: RockfishFeatureExtractor) -> KmerTable:
    """Between the modified and the unmodified levels, so that aligning to them favours neither."""
    if simulator is None or simulator.modified_levels is None:
        raise InputError(
            "--level_residuals takes its levels from the simulator. Give --genome and --methylation_table."
        )
    mixture = _mixture(extractor)
    table = simulator.levels.narrowed(RESIDUAL_KMER)
    codes = np.indices(table.levels.shape, np.uint8).reshape(table.size, -1).T.ravel()
    sites, is_site = mixture.sites(codes), np.zeros(len(codes), bool)
    is_site[sites[(sites - mixture.motif_offset) % table.size + len(mixture.motif) <= table.size]] = True
    shifts = simulator.shifts(codes, is_site)[table.centre :: table.size]
    return KmerTable(table.levels + shifts.reshape(table.levels.shape) / 2)


def _validation_reads(sources: Sources, mixture: Mixture) -> list[Trace]:
    """Each unmodified real read as it is, and again with the table's shifts added at every site."""
    reads = []
    for trace in sources.validation_traces:
        is_site, simulator = mixture.is_site(trace.codes), sources.simulator
        if simulator is not None and not trace.is_modified[is_site].any():
            shifted = simulator.steps(trace.codes, trace.starts, simulator.shifts(trace.codes, is_site))
            signal = trace.signal + shifted - simulator.steps(trace.codes, trace.starts)
            reads.append(dataclasses.replace(trace, is_modified=np.zeros(len(trace), bool)))
            reads.append(dataclasses.replace(trace, signal=signal, is_modified=is_site))
    return reads
