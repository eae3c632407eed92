"""The arguments that the recipes share."""

import dataclasses
import json
import math
import os
import sys
from typing import Any

import torch
from transformers import IntervalStrategy, TrainingArguments
from transformers.trainer_utils import SaveStrategy

from hf_genome.data.batches import POOL_BATCHES
from hf_genome.errors import InputError
from hf_genome.kernels.precision import best_precision
from hf_genome.training.launch import check_at_least, check_shares, option

SCRATCH_RATES = {"muon": 3e-3, "adamw": 1e-3}
FINE_TUNING_RATE = 3e-5

# Batches are made whole and in order, and each model computes its own loss.
_UNSUPPORTED = "auto_find_batch_size", "label_smoothing_factor", "hub_revision"
_SCHEDULES = {"eval": IntervalStrategy, "logging": IntervalStrategy, "save": SaveStrategy}


@dataclasses.dataclass
class RecipeArguments(TrainingArguments):
    """transformers' own arguments, with defaults that suit these models."""

    output_dir: str = option("Where checkpoints and the finished model go.", None)
    model_name_or_path: str | None = option("Start from this shipped checkpoint, folder or Hub id.", None)
    config: str | None = option("Settings of the model's configuration, as JSON.", None)
    optimizer: str = option("muon, or adamw for the one that --optim names.", "muon")
    mixed_precision: bool = option("Use 16 bits where the hardware has them.", True)
    bf16: bool | None = option("true is bfloat16, and false without --fp16 is float32.", None)
    learning_rate: float | None = option(
        "Default: 3e-3 with Muon and 1e-3 with AdamW, or 3e-5 from a checkpoint.", None
    )
    per_device_train_batch_size: int = option("Examples in a batch, for each process.", 32)
    per_device_eval_batch_size: int = option("Examples in a validation batch, for each process.", 32)
    warmup_steps: float = option("Steps of warm-up, or below 1 their share of all steps.", 0.02)
    weight_decay: float = option("Decoupled weight decay.", 0.05)
    adam_beta2: float = option("AdamW's decay of squared gradients.", 0.98)
    logging_steps: float = option("Steps between log lines.", 100)
    save_total_limit: int | None = option("Checkpoints to keep.", 2)

    def __post_init__(self) -> None:
        if not self.output_dir:
            raise InputError("--output_dir is required.")
        if self.optimizer not in SCRATCH_RATES:
            raise InputError(f"--optimizer must be {' or '.join(SCRATCH_RATES)}, got {self.optimizer!r}.")
        if unsupported := [name for name in _UNSUPPORTED if getattr(self, name)]:
            raise InputError(f"the recipes do not support --{unsupported[0]}.")
        if self.learning_rate is None:
            self.learning_rate = (
                FINE_TUNING_RATE if self.model_name_or_path else SCRATCH_RATES[self.optimizer]
            )
        if self.data_seed is None:
            self.data_seed: int = self.seed
        check_at_least(self, per_device_train_batch_size=1, per_device_eval_batch_size=1)
        check_at_least(self, gradient_accumulation_steps=1, learning_rate=0, seed=0, data_seed=0)
        self.use_cpu: bool = self.use_cpu or not torch.accelerator.is_available()
        is_open, self.bf16 = self.bf16 is None and not self.fp16, bool(self.bf16)
        if self.mixed_precision and is_open:
            self._choose_precision()
        # Batches are made whole, already shuffled, by their number.
        self.train_sampling_strategy, self.remove_unused_columns = "sequential", False
        self.label_names = ["labels"]
        if self.dataloader_num_workers and self.dataloader_prefetch_factor is None:
            # With less in hand, training would wait while all the workers made their next pools.
            self.dataloader_prefetch_factor: int = POOL_BATCHES
        super().__post_init__()

    @property
    def batches_a_step(self) -> int:
        return self.gradient_accumulation_steps * self.world_size

    @property
    def schedules_by_epoch(self) -> list[str]:
        return [name for name in _SCHEDULES if getattr(self, f"{name}_strategy") == "epoch"]

    def count_epochs_in_steps(self, steps_an_epoch: float) -> None:
        """To `Trainer`, all of a run's batches are one epoch."""
        if self.max_steps <= 0:
            self.max_steps: int = max(math.ceil(self.num_train_epochs * steps_an_epoch), 1)
        for name in self.schedules_by_epoch:
            setattr(self, f"{name}_strategy", _SCHEDULES[name]("steps"))
            setattr(self, f"{name}_steps", math.ceil(steps_an_epoch))

    def report(self, line: str) -> None:
        if self.process_index == 0:
            print(line, file=sys.stderr)

    def _choose_precision(self) -> None:
        if os.environ.get("ACCELERATE_MIXED_PRECISION", "no") != "no":
            return  # The launcher was told which.
        if self.use_cpu:
            self.bf16 = best_precision(torch.device("cpu")) == "bfloat16"
        elif torch.cuda.is_available():
            self.bf16 = torch.cuda.is_bf16_supported(including_emulation=False)
            self.fp16 = not self.bf16

    def settings(self, name: str) -> dict[str, Any]:
        """`config` or `extractor`. A YAML file gives a mapping, and a flag gives JSON."""
        value = getattr(self, name) or {}
        try:
            value = json.loads(value) if isinstance(value, str) else value
        except json.JSONDecodeError as error:
            raise InputError(f"--{name}: not JSON ({error}).") from error
        if not isinstance(value, dict):
            raise InputError(f'--{name}: must be a mapping, such as {{"name": 1}}.')
        return dict(value)


@dataclasses.dataclass
class SignalArguments(RecipeArguments):
    extractor: str | None = option("Settings of the model's feature extractor, as JSON.", None)


@dataclasses.dataclass
class DataArguments:
    train_file: str | None = option(
        "A dataset from `hf-genome prepare`, or a Bonito folder of .npy files.", None
    )
    validation_file: str | None = option("The same, or traces. Default: the train file's own split.", None)
    max_eval_samples: int = option("Validate on at most this many examples.", 10_000)
    genome: list[str] = option("FASTA files to simulate reads from.", [])
    exclude: list[str] = option("FASTA files of sequence to keep out of simulated reads.", [])
    simulated_share: float = option("The share of examples to simulate, if there is a train file too.", 0.5)
    profile: str | None = option("Statistics from fit_simulator.py. Default: those of R9.4.1.", None)
    kmer_table: str | None = option("Levels to simulate with, in place of the profile's.", None)
    methylation_table: str | None = option("A k-mer table with M, for the shifts of modified bases.", None)
    methylated_share: float = option("The share of sites to modify, if there is such a table.", 0.5)
    traces: str | None = option("Real reads from fit_simulator.py, to mix in and to borrow noise from.", None)
    real_share: float = option("The share of simulated reads that are excerpts of the traces.", 0.2)
    mosaic_share: float = option("The share that have another sequence, with the traces' noise.", 0.65)

    def __post_init__(self) -> None:
        if not (self.train_file or self.genome):
            raise InputError("nothing to train on. Give --train_file, or --genome to simulate reads from.")
        check_shares(self, "simulated_share", "methylated_share", "real_share", "mosaic_share")
        check_at_least(self, max_eval_samples=1)
        if self.real_share + self.mosaic_share > 1:
            raise InputError("--real_share and --mosaic_share add up to more than 1.")
        if self.traces and not self.genome:
            raise InputError("--traces lend their noise to simulated reads, so they need --genome.")
