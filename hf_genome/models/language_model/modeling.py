"""The n-gram and GRU models, as they are stored and trained. The search runs them through `predictor`."""

import dataclasses
import hashlib
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from transformers import PreTrainedModel, initialization
from transformers.utils import ModelOutput

from hf_genome.dna import BASES, UNKNOWN_CODE, encode
from hf_genome.models.language_model.configuration import GruConfig, NgramConfig
from hf_genome.models.packaged import Packaged

if TYPE_CHECKING:
    from hf_genome.kernels.language import Predictor

SCORED_AT_ONCE = 1 << 20
RUN_IN_BASES = 1000  # Before each later block, to give the model its context.


class LanguageModel(Packaged, PreTrainedModel):
    """Damaged numbers would still give plausible calls, so they are saved with a checksum."""

    def save_pretrained(self, *args: Any, **kwargs: Any) -> Any:
        self.config.checksum = _checksum(kwargs.get("state_dict") or self.state_dict())
        return super().save_pretrained(*args, **kwargs)

    @classmethod
    def from_pretrained(cls, *args: Any, **kwargs: Any) -> Any:
        loaded = super().from_pretrained(*args, **kwargs)
        model = loaded[0] if isinstance(loaded, tuple) else loaded
        model.check()
        found, is_rounded = _checksum(model.state_dict()), model.dtype == torch.bfloat16
        if model.config.checksum not in ("", found) and not is_rounded:
            raise ValueError("its numbers do not match the checksum in config.json, so a file is damaged")
        model.config.checksum = found
        return loaded

    def predictor(self) -> "Predictor":
        """A copy of the model for Numba."""
        raise NotImplementedError

    def check(self) -> None:
        """Raises ValueError if what was loaded cannot be this kind of model."""

    def log_probabilities(self, sequence: str) -> np.ndarray:
        """The natural logarithm of each base's probability after those before it. NaN for an unknown base."""
        return np.concatenate([np.empty(0), *self.scored_blocks([sequence])])

    def scored_blocks(self, sequences: Iterable[str]) -> Iterator[np.ndarray]:
        """`log_probabilities` of each sequence, a block at a time."""
        from hf_genome.kernels.language import predict_along  # Keeps Numba out of `import transformers`.

        predictor = self.predictor()
        for codes in map(encode, sequences):
            for start in range(0, len(codes), SCORED_AT_ONCE):
                run_in = min(start, RUN_IN_BASES)
                block = codes[start - run_in : start + SCORED_AT_ONCE].copy()
                own = predict_along(predictor, None, block)[np.arange(len(block)), block % UNKNOWN_CODE]
                yield np.where(block == UNKNOWN_CODE, np.nan, np.log(own))[run_in:]


def _checksum(tensors: dict[str, Tensor]) -> str:
    """Of floats rounded to 16 bits, so that `publish --half` keeps it."""
    digest = hashlib.sha256()
    for _, tensor in sorted(tensors.items()):
        rounded = tensor.half() if tensor.is_floating_point() else tensor
        digest.update(rounded.flatten().numpy(force=True).data)
    return digest.hexdigest()[:12]


class NgramLanguageModel(LanguageModel):
    """contexts: [rows], ascending, each a 1 bit and then its bases. counts: [rows, 4], what followed."""

    config_class = NgramConfig
    contexts: Tensor
    counts: Tensor

    def __init__(self, config: NgramConfig) -> None:
        super().__init__(config)
        context_type = torch.int32 if max(config.orders) <= 16 else torch.int64
        self.register_buffer("contexts", torch.zeros(config.rows, dtype=context_type))
        self.register_buffer("counts", torch.zeros(config.rows, 4, dtype=getattr(torch, config.count_type)))
        self.post_init()

    @property
    def dtype(self) -> torch.dtype:
        return torch.float32  # transformers would ask the parameters, and there are none.

    @property
    def device(self) -> torch.device:
        return self.counts.device

    def num_parameters(self, *args: Any, **kwargs: Any) -> int:
        return self.counts.numel()

    def check(self) -> None:
        contexts = self.contexts.numpy(force=True)
        if (contexts[1:] <= contexts[:-1]).any() or (self.counts < 0).any():
            raise ValueError("its counts are damaged")
        limits = np.array([(4**order // 4 - 1, 4**order // 2 - 1) for order in self.config.orders])
        if np.diff(contexts.searchsorted(limits.astype(contexts.dtype), "right")).sum() < len(contexts):
            raise ValueError(f"it has counts of other orders than config.json's {self.config.orders}")

    def predictor(self) -> "Predictor":
        from hf_genome.kernels.language.counts import indexed

        contexts, counts = self.contexts.long().numpy(force=True), self.counts.float().numpy(force=True)
        return indexed(
            contexts, counts, [order - 1 for order in self.config.orders], self.config.prior_weight
        )


@dataclasses.dataclass
class GruOutput(ModelOutput):
    """logits: [batch, bases, 4], each base's prediction from those before it."""

    loss: Tensor | None = None
    logits: Tensor | None = None


class GruLanguageModel(LanguageModel):
    """The Palamut paper's character model: one-hot bases, a state that starts at zero, and a linear head."""

    config_class = GruConfig
    accepts_loss_kwargs = False  # The loss is already a mean, so Trainer must scale it for accumulation.

    def __init__(self, config: GruConfig) -> None:
        super().__init__(config)
        self.gru = nn.GRU(len(BASES), config.hidden_size, config.num_hidden_layers, batch_first=True)
        self.head = nn.Linear(config.hidden_size, len(BASES))
        self.post_init()

    @torch.no_grad()
    def _init_weights(self, module: nn.Module) -> None:
        for name, parameter in module.named_parameters(recurse=False):
            # Only one input is ever set, so the first layer's weights on them start larger.
            bound = 1.0 if name == "weight_ih_l0" else self.config.hidden_size**-0.5
            initialization.uniform_(parameter, -bound, bound)

    def forward(self, input_ids: Tensor, labels: Tensor | None = None) -> GruOutput:
        """input_ids: [batch, bases], A C G T as 0 to 3. labels: the same, or -100 where nothing is asked."""
        states, _ = self.gru(functional.one_hot(input_ids, len(BASES)).to(self.dtype))
        logits = self.head(functional.pad(states[:, :-1], (0, 0, 1, 0))).float()
        loss = None if labels is None else functional.cross_entropy(logits.flatten(0, 1), labels.flatten())
        return GruOutput(loss, logits)

    def predictor(self) -> "Predictor":
        from hf_genome.kernels.language.gru import Gru

        own = {name: weight.float().numpy(force=True) for name, weight in self.state_dict().items()}
        layers = range(self.config.num_hidden_layers)
        parts = [f"{side}_l{layer}" for layer in layers for side in ("ih", "hh")][1:]
        matrices, biases = (
            np.stack([own[f"gru.{kind}_{part}"] for part in parts]) for kind in ("weight", "bias")
        )
        first = np.ascontiguousarray(own["gru.weight_ih_l0"].T + own["gru.bias_ih_l0"])
        return Gru(first, matrices, biases, own["head.weight"].copy(), own["head.bias"].copy())
