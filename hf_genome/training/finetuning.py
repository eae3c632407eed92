"""Trains DNABERT on labelled sequences, and keeps the averaged weights that validate best."""

import functools
import logging
from pathlib import Path
from typing import Any

import numpy as np
import torch
from accelerate.utils import gather_object
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint
from transformers import PreTrainedModel, TrainerControl

from hf_genome.data.batches import Batch
from hf_genome.data.sequence_sets import SequenceSet
from hf_genome.data.task_batches import TaskBatches
from hf_genome.errors import InputError
from hf_genome.io.output import naming_write_errors
from hf_genome.models.dnabert.tokenization import kmer_tokenizer
from hf_genome.training.best_weights import BestWeights
from hf_genome.training.finetuning_arguments import FinetuningArguments
from hf_genome.training.finetuning_data import Splits
from hf_genome.training.finetuning_model import add_lora, narrow_last_layer, restore_units
from hf_genome.training.task_metrics import Tally, metric_names, task_loss, validation_score
from hf_genome.training.trainer import RecipeTrainer, numbered_batches

logger = logging.getLogger(__name__)

_MODEL_INPUTS = "input_ids", "attention_mask", "token_type_ids"
_SHOWN_AS = {
    "mcc": "MCC",
    "f1": "F1",
    "auc": "AUC",
    "rmse": "RMSE",
    "pearson": "Pearson",
    "spearman": "Spearman",
}


class FinetuningTrainer(RecipeTrainer):
    args: FinetuningArguments
    control: TrainerControl

    def __init__(self, model: PreTrainedModel, arguments: FinetuningArguments, splits: Splits) -> None:
        config, self.splits, self.task = model.config, splits, splits.task
        if arguments.best_metric not in ("", *(names := ("loss", *metric_names(self.task)))):
            raise InputError(f"--metric_for_best_model must be one of {', '.join(names)} for this task.")
        config.trained_bases = int(np.median([len(bases) for bases in splits.train.sequences]))
        self._batches_of = functools.partial(TaskBatches, k=config.kmer_size, window=config.window_bases)
        train, sample = self._batches_of(splits.train), splits.validation
        validation = self._batches_of(sample.sample(arguments.max_eval_samples)) if sample else None
        arguments.plan(model.num_parameters(), len(train), len(validation or ()))
        self._merge_lora = add_lora(model, arguments) if arguments.lora_rank else None
        self._widen_last_layer = narrow_last_layer(model)
        seed, augmentation = arguments.data_seed, arguments.augmentation(splits.has_no_strand)
        pool = functools.partial(train.pool, arguments.train_batch_size, augmentation, seed)
        tokenizer = kmer_tokenizer(config.kmer_size, config.max_position_embeddings)
        super().__init__(model, tokenizer, arguments, numbered_batches(arguments, pool, seed), validation)

        noise = len(validation or [0]) ** -0.5  # About the standard error of a correlation.
        self.best = BestWeights(model, arguments.average_share, arguments.early_stopping_patience, noise)
        self.add_callback(self.best)
        self._final_metrics: dict[str, float] | None = None
        epochs = arguments.max_steps * arguments.train_batch_size * arguments.batches_a_step / len(train)
        arguments.report(
            f"Training {model.num_parameters(only_trainable=True):,} parameters for "
            f"{arguments.max_steps:,} steps ({epochs:.1f} epochs), "
            f"at a rate of {arguments.learning_rate:.2g}."
        )

    def compute_loss(self, model: nn.Module, inputs: Batch, return_outputs: bool = False, **_: Any) -> Any:
        logits = self._logits(model, inputs, self.args.train_batch_size)
        loss = task_loss(self.task, logits, inputs["labels"])
        return (loss, logits) if return_outputs else loss

    def evaluate(self, *args: Any, **kwargs: Any) -> dict[str, float]:
        """While training, of the averaged weights. Afterwards, of those that were kept."""
        if self._final_metrics is not None:
            return self._final_metrics
        with self.best.averaged():
            own = self._tally(self.eval_dataset).metrics()
        self.best.judge(self.state.global_step, validation_score(own, self.args.best_metric), own["loss"])
        metrics = {f"eval_{name}": value for name, value in own.items()}
        self.log(dict(metrics))
        self.control = self.callback_handler.on_evaluate(self.args, self.state, self.control, metrics)
        if self.best.has_given_up:
            self.control.should_training_stop = True
            self.args.report(
                f"Stopping at step {self.state.global_step:,}, as validation keeps getting worse."
            )
        return metrics

    def finish_model(self) -> None:
        self.best.restore_best()
        if step := self.best.record["step"]:
            self.args.report(f"Keeping the weights of step {step:,}, which validated best.")
        if self._merge_lora:
            self._merge_lora()
        for prefix, rows in ("eval", self.splits.validation), ("test", self.splits.test):
            if rows:
                self._score(prefix, rows)
        self._widen_last_layer()
        restore_units(self.model, self.task)

    def save_model(self, output_dir: str | None = None, *args: Any, **kwargs: Any) -> None:
        """Only a checkpoint is saved with an `output_dir`."""
        super().save_model(output_dir, *args, **kwargs)
        if output_dir and self.args.should_save:
            with naming_write_errors(Path(output_dir)):
                self.best.save(Path(output_dir))

    def _load_optimizer_and_scheduler(self, checkpoint: str | None) -> None:
        super()._load_optimizer_and_scheduler(checkpoint)
        if checkpoint:
            self.best.load(Path(checkpoint))

    def _score(self, prefix: str, rows: SequenceSet) -> None:
        """Saves the figures of all rows. The last that are scored stand in the configuration."""
        tally = self._tally(self._batches_of(rows))
        own, split = tally.metrics(), "validation" if prefix == "eval" else prefix
        metrics = {f"{prefix}_{name}": value for name, value in (own | {"rows": len(rows)}).items()}
        with naming_write_errors(Path(self.args.output_dir)):
            self.save_metrics(prefix, metrics, combined=False)
        if prefix == "eval":
            self._final_metrics = metrics
        shown = (f"{_SHOWN_AS.get(name, name)} {value:.3f}" for name, value in own.items() if name != "loss")
        self.model.config.accuracy = f"{', '.join(shown)} on {len(rows):,} {split} rows"
        self.args.report(f"{self.model.config.accuracy}.")
        if (answer := tally.constant_answer()) and self.is_world_process_zero():
            logger.warning(
                f"The model predicts {answer} for all {split} rows. Check the labels and how even their "
                "classes are, or try more steps or a lower --learning_rate."
            )

    @torch.no_grad()
    def _tally(self, batches: TaskBatches) -> Tally:
        arguments, tally = self.args, Tally(self.task, len(batches))
        self.model.eval()
        for batch in batches.in_order(
            arguments.eval_batch_size, arguments.process_index, arguments.world_size
        ):
            logits = self._logits(self.model, self._prepare_inputs(batch), arguments.eval_batch_size)
            tally.add(logits, batch["labels"], batch["examples"])
        tally.merge(lambda sums: np.sum(gather_object([sums]), 0))
        return tally

    def _logits(self, model: nn.Module, batch: Batch, most_tiles: int) -> Tensor:
        """For each example or base. Memory holds the states of only `most_tiles` tiles at a time."""
        *earlier, last = (
            {name: batch[name][first : first + most_tiles] for name in _MODEL_INPUTS if name in batch}
            for first in range(0, len(batch["input_ids"]), most_tiles)
        )
        # These run again in the backward pass, which the wrapper for several processes does not allow.
        parts = [checkpoint(_forward, self.model, part, use_reentrant=False) for part in earlier]
        logits = torch.cat([*parts, _forward(model, last)])
        if "tokens" in batch:
            return logits.take_along_dim(batch["tokens"][..., None], 1)
        if (owners := batch.get("owners")) is None:
            return logits
        sums = logits.new_zeros(len(batch["examples"]), logits.shape[1]).index_add(0, owners, logits)
        return sums / owners.bincount()[:, None]


def _forward(model: nn.Module, inputs: Batch) -> Tensor:
    return model(**inputs).logits.float()
