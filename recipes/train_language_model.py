"""Trains the GRU character model, for `hf-genome basecall --lm`.

    accelerate launch recipes/train_language_model.py --genome genomes/*.fa.gz --output_dir my-gru

Whole regions are held out to validate on. See docs/language-models.md.
"""

import dataclasses
import math
from pathlib import Path

import numpy as np

from hf_genome import GruLanguageModel
from hf_genome.data.corpus import Corpus
from hf_genome.data.sequence_windows import FixedWindows, SequenceWindows
from hf_genome.errors import InputError
from hf_genome.training.arguments import RecipeArguments
from hf_genome.training.launch import check_at_least, option, run_recipe
from hf_genome.training.resuming import checkpoint_to_resume
from hf_genome.training.starting_point import starting_model
from hf_genome.training.trainer import RecipeTrainer, numbered_batches


@dataclasses.dataclass
class LanguageModelArguments(RecipeArguments):
    genome: list[str] = option("FASTA files to train on.", [])
    train_file: str | None = option("One more FASTA file to train on.", None)
    validation_file: str | None = option("A FASTA file to validate on. Default: held-out regions.", None)
    sequence_length: int = option("Bases in an example.", 150)
    max_eval_samples: int = option("Validate on this many examples.", 2000)
    max_steps: int = option("Steps to train for.", 3000)
    optimizer: str = option("adamw, for the one that --optim names.", "adamw")
    learning_rate: float | None = option("The peak rate.", 0.004)
    per_device_train_batch_size: int = option("Examples in a batch, for each process.", 64)
    per_device_eval_batch_size: int = option("Examples in a validation batch, for each process.", 256)
    weight_decay: float = option("Decoupled weight decay.", 0.01)

    def __post_init__(self) -> None:
        if not (self.genome or self.train_file):
            raise InputError("nothing to train on. Give --genome FASTA.")
        check_at_least(self, sequence_length=2, max_eval_samples=1, max_steps=1)
        self.prediction_loss_only = True
        super().__post_init__()


class PerplexityTrainer(RecipeTrainer):
    def log(self, logs: dict[str, float], *args: float) -> None:
        if "eval_loss" in logs:
            logs["eval_perplexity"] = perplexity = math.exp(logs["eval_loss"])
            self.model.config.accuracy = f"perplexity {perplexity:.4f} on held-out sequence"
        super().log(logs, *args)

    def finish_model(self) -> None:
        self.evaluate()


ARGUMENTS = (LanguageModelArguments,)


def build(arguments: LanguageModelArguments) -> RecipeTrainer:
    checkpoint_to_resume(arguments)  # Fails now, rather than after the genomes have been scanned.
    paths = [Path(name) for name in (*arguments.genome, arguments.train_file) if name]
    corpus, length = Corpus(paths), arguments.sequence_length
    held_out = (
        Corpus([Path(arguments.validation_file)]).training if arguments.validation_file else corpus.held_out
    )
    training = SequenceWindows(corpus.training, length)
    validation = SequenceWindows(held_out, length).draw(np.random.default_rng(0), arguments.max_eval_samples)
    origin = f"GRU trained on {corpus.training.sizes.sum():,} bases of {paths[0].name}"
    model = starting_model(arguments, GruLanguageModel)
    if not arguments.model_name_or_path:
        model.config.origin = origin + f" and {len(paths) - 1} more" * (len(paths) > 1)
    batch_size = arguments.train_batch_size
    batches = numbered_batches(
        arguments, lambda _, random: training.pool(random, batch_size), arguments.data_seed
    )
    return PerplexityTrainer(model, None, arguments, batches, FixedWindows(validation))


def main(arguments: LanguageModelArguments) -> None:
    build(arguments).run()


if __name__ == "__main__":
    run_recipe(main, *ARGUMENTS)
