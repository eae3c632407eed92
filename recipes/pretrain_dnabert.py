"""Pre-trains DNABERT on a genome: to fill in masked bases, and to tell whether two segments are neighbours.

    accelerate launch recipes/pretrain_dnabert.py --genome genome.fa [--peaks peaks.bed]
    accelerate launch recipes/pretrain_dnabert.py recipes/configs/dnabert-base.yaml --genome genome.fa

With no arguments it runs a one-minute demonstration on a simulated genome. See docs/pretraining.md.
"""

import tempfile
from pathlib import Path

from hf_genome import DnaBertForPreTraining
from hf_genome.data.demonstration_genome import write_demonstration_genome
from hf_genome.models.attention import CPU_TRAINING_IMPLEMENTATION
from hf_genome.models.dnabert.configuration import PRESETS
from hf_genome.models.dnabert.tokenization import kmer_tokenizer
from hf_genome.training.launch import run_recipe
from hf_genome.training.pretraining import PretrainingTrainer
from hf_genome.training.pretraining_arguments import PretrainingArguments
from hf_genome.training.pretraining_data import pretraining_batches
from hf_genome.training.resuming import checkpoint_to_resume
from hf_genome.training.starting_point import starting_model

ARGUMENTS = (PretrainingArguments,)
DISTAL_HEAD = "bert.pooler.", "cls.seq_relationship."  # The published checkpoints were trained without it.
REAL_COMMAND = "accelerate launch recipes/pretrain_dnabert.py --genome genome.fa --output_dir my-dnabert"


def build(arguments: PretrainingArguments) -> PretrainingTrainer:
    checkpoint_to_resume(arguments)  # Fails now, rather than after the genome has been scanned.
    preset = PRESETS[arguments.preset or "small"]
    model = starting_model(arguments, DnaBertForPreTraining, may_lack=DISTAL_HEAD, **preset)
    if arguments.use_cpu:
        model.set_attn_implementation(CPU_TRAINING_IMPLEMENTATION)
    tokenizer = kmer_tokenizer(model.config.kmer_size, model.config.max_position_embeddings)
    return PretrainingTrainer(model, tokenizer, arguments, *pretraining_batches(arguments, model.config))


def demonstrate(arguments: PretrainingArguments, folder: Path) -> None:
    arguments.report("No --genome was given, so this is a demonstration on a simulated genome.")
    arguments.genome = [str(write_demonstration_genome(folder / "simulated.fa"))]
    if not arguments.keeps_model:
        arguments.output_dir = str(folder / "model")
    trainer = build(arguments)
    trainer.model.config.origin += "; a demonstration on a simulated genome"
    trainer.run()
    arguments.report(
        "Guessing gives 2 bits per hidden base and a distal accuracy of 0.5. That genome was simulated, so "
        f"the model knows nothing of real DNA. For a real one, run:\n    {REAL_COMMAND}",
    )


def main(arguments: PretrainingArguments) -> None:
    if arguments.genome:
        build(arguments).run()
        arguments.report(f"The model is in {arguments.output_dir}.")
    else:
        with tempfile.TemporaryDirectory() as folder:
            demonstrate(arguments, Path(folder))


if __name__ == "__main__":
    run_recipe(main, *ARGUMENTS)
