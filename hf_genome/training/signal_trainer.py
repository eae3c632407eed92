"""Trains a signal model on a stream of stored and simulated examples."""

from typing import Any

from transformers import PreTrainedModel

from hf_genome.data.examples import Examples, FixedExamples, Stream
from hf_genome.data.training_reads import TrainingReads
from hf_genome.errors import InputError
from hf_genome.models.signal_extractor import SignalFeatureExtractor
from hf_genome.training.arguments import RecipeArguments
from hf_genome.training.sources import Sources
from hf_genome.training.trainer import RecipeTrainer, numbered_batches


class SignalTrainer(RecipeTrainer):
    def __init__(
        self,
        model: PreTrainedModel,
        extractor: SignalFeatureExtractor,
        arguments: RecipeArguments,
        examples: Examples,
        sources: Sources,
        reads: TrainingReads | None,
        validation: FixedExamples | None,
        **options: Any,
    ) -> None:
        batch_size, share = arguments.train_batch_size, sources.arguments.simulated_share
        stream = Stream(examples, sources.training, reads, share, batch_size, arguments.data_seed)
        _count_epochs_in_steps(arguments, stream, batch_size * arguments.batches_a_step)
        batches = numbered_batches(arguments, stream, stream.seed)
        super().__init__(model, extractor, arguments, batches, validation, **options)


def _count_epochs_in_steps(arguments: RecipeArguments, stream: Stream, examples_a_step: int) -> None:
    if arguments.max_steps > 0 and not arguments.schedules_by_epoch:
        return
    if stream.prepared is None or not stream.stored_per_pool:
        raise InputError("simulated reads have no epochs. Give --max_steps, and strategies by steps.")
    steps = len(stream.prepared) * stream.pool_size / stream.stored_per_pool / examples_a_step
    arguments.count_epochs_in_steps(steps)
