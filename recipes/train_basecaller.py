"""Trains a QuartzNet basecaller on prepared chunks, on simulated reads, or on both.

    accelerate launch recipes/train_basecaller.py --train_file chunks/ --output_dir my-basecaller
    accelerate launch recipes/train_basecaller.py recipes/configs/palamut-small.yaml --genome genome.fa

See docs/training.md.
"""

import dataclasses

from hf_genome import QuartzNetFeatureExtractor, QuartzNetForCTC
from hf_genome.data.chunk_examples import ChunkExamples
from hf_genome.data.training_reads import Mixture
from hf_genome.errors import InputError
from hf_genome.models.signal_extractor import SHORTEST_READ
from hf_genome.training.arguments import DataArguments, SignalArguments
from hf_genome.training.basecaller import BasecallerTrainer, freeze_statistics
from hf_genome.training.guidance import PoreGuidance
from hf_genome.training.launch import check_at_least, check_shares, option, run_recipe
from hf_genome.training.sources import Sources
from hf_genome.training.starting_point import starting_extractor, starting_model


@dataclasses.dataclass
class BasecallerArguments:
    chunk_samples: int = option("Samples in a simulated chunk.", 3600)
    leader_share: float = option("The share of simulated reads that begin with a stall and an adapter.", 0.1)
    guidance: float = option("The first weight of a loss on each simulated frame's bases. 0 is none.", 0.0)
    freeze_batch_norm: bool | None = option("Keep running statistics. Default: if from a checkpoint.", None)

    def __post_init__(self) -> None:
        check_at_least(self, chunk_samples=SHORTEST_READ, guidance=0)
        check_shares(self, "leader_share")


ARGUMENTS = SignalArguments, DataArguments, BasecallerArguments


def build(arguments: SignalArguments, data: DataArguments, own: BasecallerArguments) -> BasecallerTrainer:
    if own.guidance and not data.genome:
        raise InputError("--guidance needs --genome: only simulated reads say which base each frame has.")
    sources = Sources(data, "chunks")
    settings = sources.extractor_settings()
    extractor = starting_extractor(arguments, "quartznet", QuartzNetFeatureExtractor, settings)
    sources.check(extractor)
    model = starting_model(arguments, QuartzNetForCTC)
    # The statistics of a few small batches would replace those of the whole first training.
    if own.freeze_batch_norm or (own.freeze_batch_norm is None and arguments.model_name_or_path):
        freeze_statistics(model)

    examples = ChunkExamples(extractor, own.chunk_samples, model.config.stride)
    reads = sources.reads(Mixture(leader=own.leader_share))
    validation = sources.fixed(examples, sources.validation_traces)
    guides = [PoreGuidance(model, own.guidance)] if own.guidance else []
    return BasecallerTrainer(
        model, extractor, arguments, examples, sources, reads, validation, callbacks=guides
    )


def main(arguments: SignalArguments, data: DataArguments, own: BasecallerArguments) -> None:
    build(arguments, data, own).run()


if __name__ == "__main__":
    run_recipe(main, *ARGUMENTS)
