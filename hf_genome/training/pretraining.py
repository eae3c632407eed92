"""Trains DNABERT on its two objectives, and keeps count of how well it does at each."""

import functools
import math
from typing import Any

import torch
from torch import Tensor
from transformers import EvalPrediction

from hf_genome.data.batches import Batch
from hf_genome.models.dnabert.kmers import FIRST_KMER, kmer_codes
from hf_genome.training.pretraining_arguments import PretrainingArguments
from hf_genome.training.trainer import RecipeTrainer

FIGURES = "proximal_loss", "distal_loss", "distal_accuracy", "bits_per_hidden_base"


@functools.cache
def _kmer_bases(k: int, device: torch.device) -> Tensor:
    return torch.from_numpy(kmer_codes(k).T.copy()).to(device)


def base_bits(logits: Tensor, labels: Tensor, offsets: Tensor, k: int) -> Tensor:
    """[n]: the surprise at the base at `offsets` in each label, given the marginal of the k-mer's logits."""
    bases = _kmer_bases(k, logits.device)[offsets]
    is_right = bases == bases.gather(1, labels[:, None] - FIRST_KMER)
    return -(logits[:, FIRST_KMER:].float().softmax(1) * is_right).sum(1).clamp_min(1e-30).log() / math.log(2)


def _figures(tally: Any) -> dict[str, float]:
    """tally: [figures, 2], a total and a count for each. One with nothing to count is left out."""
    rows = zip(FIGURES, tally.tolist(), strict=True)
    return {name: total / count for name, (total, count) in rows if count}


def _validation_figures(prediction: EvalPrediction) -> dict[str, float]:
    return _figures(prediction.predictions.sum(0, float))


class PretrainingTrainer(RecipeTrainer):
    args: PretrainingArguments

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, compute_metrics=_validation_figures, **kwargs)
        self._tally = torch.zeros(len(FIGURES), 2, device=self.args.device)

    def compute_loss(
        self, model: torch.nn.Module, inputs: Batch, return_outputs: bool = False, **options: Any
    ) -> Any:
        """Its outputs are the batch's tally."""
        taken = {name: values for name, values in inputs.items() if name != "hidden_bases"}
        outputs = super().compute_loss(model, taken, return_outputs=True, **options)[1]
        loss = outputs["losses"]["proximal"] + self.args.distal_weight * outputs["losses"]["distal"]
        tally = self._count(inputs, outputs)
        if model.training:
            self._tally += tally
        return (loss, tally) if return_outputs else loss

    @torch.no_grad()
    def prediction_step(self, model: torch.nn.Module, inputs: Batch, *args: Any, **kwargs: Any) -> tuple:
        """A tally stands for the logits and the labels, so validation gathers eight numbers a batch."""
        loss, tally = self.compute_loss(model, self._prepare_inputs(inputs), return_outputs=True)
        return loss, tally[None], tally[None]

    def log(self, logs: dict[str, float], *args: Any, **kwargs: Any) -> None:
        if "loss" in logs:
            logs |= _figures(self._tally)
            self._tally.zero_()
        super().log(logs, *args, **kwargs)

    @torch.no_grad()
    def _count(self, inputs: Batch, outputs: Any) -> Tensor:
        scored, offsets = inputs["hidden_bases"].T
        logits, labels = outputs["prediction_logits"][scored], inputs["labels"][scored]
        bits = base_bits(logits, labels, offsets, self.model.config.kmer_size)
        is_right = outputs["seq_relationship_logits"].argmax(1) == inputs["next_sentence_label"]
        losses = outputs["losses"]
        totals = torch.stack([losses["proximal"], losses["distal"], is_right.float().mean(), bits.sum()])
        counts = torch.ones_like(totals)
        counts[-1].fill_(len(bits))  # Copying a list to a GPU would wait for it.
        return torch.stack([totals, counts], 1)
