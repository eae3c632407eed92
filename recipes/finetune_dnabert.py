"""Fine-tunes DNABERT to label sequences or their bases. The task is told from the labels.

    accelerate launch recipes/finetune_dnabert.py --train_file train.csv --output_dir my-model
    accelerate launch recipes/finetune_dnabert.py --train_file peaks.bed --genome genome.fa --output_dir ctcf

See docs/finetuning.md.
"""

from hf_genome.training.finetuning import FinetuningTrainer
from hf_genome.training.finetuning_arguments import FinetuningArguments, LabelArguments
from hf_genome.training.finetuning_data import load_splits
from hf_genome.training.finetuning_model import starting_config, task_model
from hf_genome.training.launch import run_recipe
from hf_genome.training.resuming import checkpoint_to_resume

ARGUMENTS = FinetuningArguments, LabelArguments


def build(arguments: FinetuningArguments, data: LabelArguments) -> FinetuningTrainer:
    checkpoint_to_resume(arguments)  # Fails now, rather than after the data has loaded.
    config = starting_config(arguments)
    splits = load_splits(arguments, data, config.kmer_size)
    return FinetuningTrainer(task_model(arguments, config, splits.task), arguments, splits)


def main(arguments: FinetuningArguments, data: LabelArguments) -> None:
    build(arguments, data).run()
    arguments.report(f"The model is in {arguments.output_dir}.")


if __name__ == "__main__":
    run_recipe(main, *ARGUMENTS)
