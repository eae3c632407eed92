"""Runs transformers' `Trainer` as every recipe needs it."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from transformers import PreTrainedModel, Trainer

from hf_genome.data.batches import Batch, Batches
from hf_genome.errors import InputError
from hf_genome.io.output import naming_write_errors
from hf_genome.training.arguments import RecipeArguments
from hf_genome.training.muon import Muon
from hf_genome.training.resuming import SAME_COMMAND, check_same_model, checkpoint_to_resume
from hf_genome.training.uploading import take_over_upload, upload


def numbered_batches(
    arguments: RecipeArguments, make_pool: Callable[[int, np.random.Generator], Sequence[Batch]], seed: int
) -> Batches:
    """Enough for `max_steps`, shared out among all processes and their data-loading workers."""
    readers = arguments.world_size * max(arguments.dataloader_num_workers, 1)
    count = arguments.max_steps * arguments.batches_a_step
    return Batches(make_pool, arguments.train_batch_size, count, seed, readers)


class RecipeTrainer(Trainer):
    """Both datasets make whole batches, in `__getitems__`. `processor` is saved with the model."""

    args: RecipeArguments
    optimizer: torch.optim.Optimizer | None

    def __init__(
        self,
        model: PreTrainedModel,
        processor: Any,
        arguments: RecipeArguments,
        batches: Any,
        validation: Any | None,
        **options: Any,
    ) -> None:
        if validation is None and (arguments.eval_strategy != "no" or arguments.eval_on_start):
            raise InputError("there is nothing to validate on. Give --validation_file.")
        self.repo_id = take_over_upload(arguments)
        self._figure_sums: dict[str, Any] = defaultdict(float)
        self._batches_summed = 0
        with naming_write_errors(Path(arguments.output_dir)):
            Path(arguments.output_dir).mkdir(parents=True, exist_ok=True)
        super().__init__(model, arguments, _already_collated, batches, validation, processor, **options)

    def run(self) -> None:
        """Train, validate, save and, if asked to, upload."""
        if checkpoint := checkpoint_to_resume(self.args):
            check_same_model(checkpoint, self.model)
        metrics = self.train(resume_from_checkpoint=checkpoint).metrics
        self.finish_model()
        self.save_model()
        metrics["world_size"] = self.args.world_size
        if self.eval_dataset is not None:
            for line in (own for own in self.state.log_history if own["step"] == 0):  # From --eval_on_start.
                metrics |= {f"start_{name}": line[name] for name in line if name.startswith("eval_")}
            metrics |= self.evaluate()
        self.log_metrics("train", metrics)
        self.save_metrics("train", metrics, combined=False)
        if self.repo_id and self.is_world_process_zero():
            upload(self.args, self.repo_id)

    def finish_model(self) -> None:
        """A last change to the trained model, before it is saved."""

    def batch_figures(self, inputs: Batch, outputs: Any) -> dict[str, Tensor]:
        """What is logged beside the loss, as the first process's mean since the last line."""
        parts = outputs.get("losses", {})
        return {f"{name}_loss": part for name, part in parts.items()} if len(parts) > 1 else {}

    def compute_loss(
        self, model: torch.nn.Module, inputs: Batch, return_outputs: bool = False, **options: Any
    ) -> Any:
        loss, outputs = super().compute_loss(model, inputs, return_outputs=True, **options)
        if model.training:
            self._batches_summed += 1
            for name, figure in self.batch_figures(inputs, outputs).items():
                self._figure_sums[name] += figure.detach().mean()
        return (loss, outputs) if return_outputs else loss

    def log(self, logs: dict[str, float], *args: Any, **kwargs: Any) -> None:
        if "loss" in logs:
            self._refuse_divergence()  # `Trainer` leaves NaN out of the loss that it logs.
            logs |= {name: float(total) / self._batches_summed for name, total in self._figure_sums.items()}
            self._figure_sums, self._batches_summed = defaultdict(float), 0
        super().log(logs, *args, **kwargs)

    def save_model(self, *args: Any, **kwargs: Any) -> None:
        self._refuse_divergence()  # Before a ruined checkpoint takes the place of a sound one.
        with naming_write_errors(Path(self.args.output_dir)):
            super().save_model(*args, **kwargs)

    def create_optimizer(self, *args: Any, **kwargs: Any) -> torch.optim.Optimizer:
        arguments = self.args
        if self.optimizer is None and arguments.optimizer == "muon":
            adam = {"betas": (arguments.adam_beta1, arguments.adam_beta2), "eps": arguments.adam_epsilon}
            self.optimizer = Muon(self.model, arguments.weight_decay, lr=arguments.learning_rate, **adam)
        return super().create_optimizer(*args, **kwargs)

    def floating_point_ops(self, inputs: Batch) -> int:
        return 0  # transformers' estimate is for tokens, and counts the parameters again at every step.

    def _load_optimizer_and_scheduler(self, checkpoint: str | None) -> None:
        try:
            super()._load_optimizer_and_scheduler(checkpoint)
        except ValueError as error:
            raise InputError(f"{checkpoint}: is of another --optimizer. {SAME_COMMAND}") from error

    def _refuse_divergence(self) -> None:
        if not all(parameter.isfinite().all() for parameter in self.model.parameters()):
            raise InputError(f"training diverged by step {self.state.global_step}. Lower --learning_rate.")


def _already_collated(batch: Batch) -> Batch:
    return batch
