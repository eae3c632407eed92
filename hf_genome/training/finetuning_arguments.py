"""The arguments of DNABERT's fine-tuning, and the defaults that follow from the model and the data."""

import dataclasses
import math

from transformers import IntervalStrategy

from hf_genome.checkpoints import DEFAULT_SEQUENCE_MODEL
from hf_genome.data.task_batches import Augmentation
from hf_genome.data.tasks import KINDS
from hf_genome.errors import InputError
from hf_genome.training.arguments import RecipeArguments
from hf_genome.training.launch import check_at_least, check_shares, option

PEAKS = "peaks"

SMALL_RATE, SMALL_PARAMETERS, RATE_EXPONENT = 1e-3, 1e6, 0.78  # So the published 89M get 3e-5.
LORA_RATE_FACTOR, HIGHEST_LORA_RATE = 10, 2e-3
USUAL_EPOCHS, USUAL_EXAMPLES, EPOCH_LIMITS = 3, 40_000, (2, 40)
VALIDATIONS_AN_EPOCH, FEWEST_VALIDATIONS, MOST_VALIDATIONS = 4, 4, 40
TRAINED_PER_VALIDATED = 4  # Examples. Validating one costs a third of training on it.


@dataclasses.dataclass
class LabelArguments:
    train_file: str | None = option("CSV, TSV, FASTA or FASTQ with labels, or BED with --genome.", None)
    validation_file: str | None = option("The same. Default: a part of the training rows.", None)
    test_file: str | None = option("The same. It is scored once, at the end.", None)
    dataset_name: str | None = option("A Hub dataset, or a folder that `datasets` reads.", None)
    dataset_config_name: str | None = option("Which of its configurations.", None)
    genome: str | None = option("The FASTA that BED files lie on.", None)
    sequence_column: str | None = option("Default: one of a usual name, or the one that holds DNA.", None)
    label_columns: list[str] = option("Default: one of a usual name, or else all others.", [])
    task: str | None = option(f"{', '.join(KINDS)} or {PEAKS}. Default: told from the labels.", None)
    validation_share: float = option("The share of training rows to hold out, without a validation set.", 0.1)
    peak_bases: int = option("For peaks, the bases in a window.", 101)
    negatives_per_peak: int = option("For peaks, the windows of background for each.", 1)

    def __post_init__(self) -> None:
        if bool(self.train_file) == bool(self.dataset_name):
            raise InputError("give either --train_file or --dataset_name.")
        if self.task not in (None, *KINDS, PEAKS):
            raise InputError(f"--task must be {', '.join(KINDS)} or {PEAKS}, got {self.task!r}.")
        if not 0 <= self.validation_share <= 0.5:
            raise InputError(f"--validation_share must be from 0 to 0.5, got {self.validation_share}.")
        check_at_least(self, peak_bases=10, negatives_per_peak=1)


@dataclasses.dataclass
class FinetuningArguments(RecipeArguments):
    model_name_or_path: str = option("A shipped checkpoint, folder or Hub id.", DEFAULT_SEQUENCE_MODEL)
    from_scratch: bool = option("Take only the model's configuration, not its weights.", False)
    new_pooler: bool = option("Start afresh the layer between [CLS] and the classifier.", False)
    lora_rank: int = option("Above 0, train only LoRA adapters of this rank, and the head.", 0)
    lora_alpha: int | None = option("Default: twice the rank.", None)
    dropout: float = option("Of hidden states. Attention has none, as that is slow on a CPU.", 0.1)
    average_share: float = option("Weights are averaged over about this share of the steps so far.", 0.1)
    reverse_share: float = option("The share of rows shown as the other strand.", 0.5)
    stranded: bool | None = option(
        "Tell the model which rows those are. Default: yes, but for peaks without a strand.", None
    )
    mutate_share: float = option("The share of bases changed at random in training.", 0.0)
    mask_share: float = option("The share of bases hidden in training.", 0.0)
    early_stopping_patience: int = option(
        "Stop after this many validations in a row that are clearly worse than the best. 0 is never.", 4
    )
    max_eval_samples: int = option("While training, validate on at most this many rows.", 2500)

    learning_rate: float | None = option("Default: from 1e-3 at 1M parameters to 3e-5 at 89M.", None)
    num_train_epochs: float | None = option("Default: 3 for 40,000 rows, and more for fewer.", None)
    warmup_steps: float = option("Steps of warm-up, or below 1 their share of all steps.", 0.05)
    eval_strategy: str = option("steps, epoch, or no to validate only at the end.", "steps")
    eval_steps: float | None = option("Default: up to four times an epoch.", None)
    metric_for_best_model: str | None = option(
        "What chooses the weights to keep. Default: the mean of mcc and auc, or of pearson and R squared.",
        None,
    )

    def __post_init__(self) -> None:
        check_shares(self, "average_share", "reverse_share", "mutate_share", "mask_share")
        check_at_least(self, lora_rank=0, early_stopping_patience=0, max_eval_samples=1)
        if not 0 <= self.dropout < 1:
            raise InputError(f"--dropout must be at least 0 and below 1, got {self.dropout}.")
        if self.lora_rank and self.from_scratch:
            raise InputError("--lora_rank would freeze the random weights of --from_scratch. Give only one.")
        if self.max_steps == 0 or (self.num_train_epochs is not None and not self.num_train_epochs > 0):
            raise InputError("--max_steps and --num_train_epochs must be above 0.")
        self.chooses_rate, self.chooses_interval = self.learning_rate is None, not self.eval_steps
        # `Trainer` would keep the best checkpoint, which holds the weights from before averaging.
        self.best_metric = (self.metric_for_best_model or "").removeprefix("eval_")
        self.metric_for_best_model, self.load_best_model_at_end = None, False
        if self.save_strategy == "best":
            raise InputError("--save_strategy best is not needed: the best weights are always kept.")
        super().__post_init__()

    def augmentation(self, has_no_strand: bool) -> Augmentation:
        is_stranded = not has_no_strand if self.stranded is None else self.stranded
        return Augmentation(self.reverse_share, self.mutate_share, self.mask_share, is_stranded)

    def plan(self, parameters: int, examples: int, validated: int) -> None:
        """Fills in the rate, the steps and the steps between validations, where the user gave none."""
        if self.chooses_rate:
            rate = SMALL_RATE * min(SMALL_PARAMETERS / parameters, 1) ** RATE_EXPONENT
            self.learning_rate = min(LORA_RATE_FACTOR * rate, HIGHEST_LORA_RATE) if self.lora_rank else rate
        examples_a_step = self.train_batch_size * self.batches_a_step
        epoch, (fewest, most) = examples / examples_a_step, EPOCH_LIMITS
        if self.num_train_epochs is None:
            self.num_train_epochs = min(max(USUAL_EPOCHS * (USUAL_EXAMPLES / examples) ** 0.5, fewest), most)
        by_epoch = self.eval_strategy == "epoch"
        self.count_epochs_in_steps(epoch)
        if self.chooses_interval and not by_epoch:
            cheap = TRAINED_PER_VALIDATED * validated / examples_a_step
            interval = max(epoch / VALIDATIONS_AN_EPOCH, cheap, self.max_steps / MOST_VALIDATIONS)
            self.eval_steps = math.ceil(min(interval, self.max_steps / FEWEST_VALIDATIONS))
        if not validated:
            self.eval_strategy = IntervalStrategy.NO
