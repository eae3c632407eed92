"""The arguments of DNABERT's pre-training."""

import dataclasses
import json

from hf_genome.errors import InputError
from hf_genome.models.dnabert.configuration import PRESETS
from hf_genome.training.arguments import RecipeArguments
from hf_genome.training.launch import check_at_least, check_shares, option

DEFAULT_FOLDER, DEFAULT_STEPS = "runs/dnabert", 20_000
BASE_RATE, CHECKPOINT_RATE = 4e-4, 1e-4
LONGEST_SPAN = 100

DEMONSTRATION_STEPS = 2000
DEMONSTRATION_MODEL = {
    "kmer_size": 4,
    "hidden_size": 64,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "intermediate_size": 128,
    "max_position_embeddings": 128,
}


@dataclasses.dataclass
class PretrainingArguments(RecipeArguments):
    genome: list[str] = option("FASTA files. Without any, a demonstration runs on a simulated genome.", [])
    peaks: str | None = option("BED or narrowPeak. Segments are then peaks and their flanks.", None)
    preset: str | None = option("small (the default), or base for the published architecture.", None)
    masking: str = option("spans, or tokens for the thesis's, in which k-mers give each other away.", "spans")
    mask_share: float = option("The share of tokens to predict.", 0.15)
    span_bases: int = option("A span has from 1 to this many bases.", 3)
    distal_weight: float = option("The distal loss's weight beside the proximal loss.", 1.0)
    full_window_share: float = option("The share of batches whose rows fill the model's window.", 0.1)
    max_eval_samples: int = option("Validate on about this many full windows' worth of tokens.", 512)

    output_dir: str = option(f"Where checkpoints and the model go. Default: {DEFAULT_FOLDER}.", None)
    max_steps: int = option(f"Default: {DEFAULT_STEPS}.", None)
    learning_rate: float | None = option(
        "Default: 3e-3 with Muon and 1e-3 with AdamW, but 4e-4 for base and 1e-4 from a checkpoint.", None
    )
    per_device_train_batch_size: int = option(
        "Full windows in a batch, for each process. A batch of shorter rows has as many tokens.", 8
    )
    per_device_eval_batch_size: int = option("The same, for validation.", 8)

    def __post_init__(self) -> None:
        self._check_own()
        if self.max_steps is None:
            self.max_steps = DEFAULT_STEPS if self.genome else DEMONSTRATION_STEPS
        if self.max_steps < 1 or self.num_train_epochs != RecipeArguments.num_train_epochs:
            raise InputError("segments are drawn at random, so there are no epochs. Give --max_steps.")
        if not (self.genome or self.preset or self.model_name_or_path):
            self.config = json.dumps(DEMONSTRATION_MODEL | self.settings("config"))
        if self.learning_rate is None and (self.model_name_or_path or self.preset == "base"):
            self.learning_rate = CHECKPOINT_RATE if self.model_name_or_path else BASE_RATE
        self.keeps_model = bool(self.genome or self.output_dir)
        self.output_dir = self.output_dir or DEFAULT_FOLDER
        super().__post_init__()
        if self.n_gpu > 1:  # DataParallel would cut `scored_tokens` apart from the rows that they point to.
            raise InputError("to use several GPUs, start the recipe with `accelerate launch --multi_gpu`.")

    def _check_own(self) -> None:
        if self.peaks and not self.genome:
            raise InputError("--peaks needs --genome, the FASTA that they lie on.")
        if self.preset not in (None, *PRESETS):
            raise InputError(f"--preset must be {' or '.join(PRESETS)}, got {self.preset!r}.")
        if self.preset and self.model_name_or_path:
            raise InputError("give --preset or --model_name_or_path, not both: a checkpoint has its sizes.")
        if self.masking not in ("spans", "tokens"):
            raise InputError(f"--masking must be spans or tokens, got {self.masking!r}.")
        if not 0 < self.mask_share < 1:
            raise InputError(f"--mask_share must be above 0 and below 1, got {self.mask_share}.")
        if not 1 <= self.span_bases <= LONGEST_SPAN:
            raise InputError(f"--span_bases must be from 1 to {LONGEST_SPAN}, got {self.span_bases}.")
        check_shares(self, "full_window_share")
        check_at_least(self, distal_weight=0, max_eval_samples=1)
