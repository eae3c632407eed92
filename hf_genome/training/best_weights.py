"""A moving average of the weights, the best that it has been, and when to stop waiting for better."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from transformers import TrainerCallback, TrainerControl, TrainerState

from hf_genome.errors import InputError

STATE_FILE = "best_weights.pt"
LOSS_MARGIN = 1.05


class BestWeights(TrainerCallback):
    """A validation is clearly worse if its score is `noise` below the best, and its loss above the lowest."""

    def __init__(self, model: nn.Module, average_share: float, patience: int, noise: float) -> None:
        self._weights: list[Tensor] = [weight for weight in model.parameters() if weight.requires_grad]
        self._share, self._patience, self._noise = average_share, patience, noise
        self._average, self._best = _copies(self._weights), list[Tensor]()
        self.record = {"step": 0, "score": -torch.inf, "loss": torch.inf, "worse": 0}

    @property
    def has_given_up(self) -> bool:
        return 0 < self._patience <= self.record["worse"]

    @torch.no_grad()
    def on_step_end(self, args: Any, state: TrainerState, control: TrainerControl, **_: Any) -> None:
        if self.has_given_up:  # The run was resumed from where it had stopped.
            control.should_training_stop, control.should_evaluate, control.should_save = True, False, False
        # The span grows with the run, so the starting weights are soon forgotten.
        torch._foreach_lerp_(self._average, self._weights, 1 / max(self._share * state.global_step, 1))

    @contextlib.contextmanager
    def averaged(self) -> Iterator[None]:
        current = _copies(self._weights)
        self._put(self._average)
        try:
            yield
        finally:
            self._put(current)

    def judge(self, step: int, score: float, loss: float) -> None:
        """Takes the average's validation. Of equal scores, the later is the better."""
        record = self.record
        is_worse = score < record["score"] - self._noise and loss > record["loss"] * LOSS_MARGIN
        record |= {"loss": min(loss, record["loss"]), "worse": record["worse"] + 1 if is_worse else 0}
        if score >= record["score"]:
            record |= {"step": step, "score": score}
            self._best = [weight.to("cpu", copy=True) for weight in self._average]

    def restore_best(self) -> None:
        """Without any validation, that is the last average."""
        self._put(self._best or self._average)

    def save(self, checkpoint: Path) -> None:
        torch.save(
            {"average": self._average, "best": self._best, "record": self.record}, checkpoint / STATE_FILE
        )

    def load(self, checkpoint: Path) -> None:
        if not (checkpoint / STATE_FILE).is_file():
            raise InputError(f"{checkpoint}: lacks {STATE_FILE}, so is not a checkpoint of this recipe.")
        state = torch.load(checkpoint / STATE_FILE, map_location="cpu", weights_only=True)
        self._average = [saved.to(own) for saved, own in zip(state["average"], self._weights, strict=True)]
        self._best, self.record = state["best"], state["record"]

    @torch.no_grad()
    def _put(self, values: list[Tensor]) -> None:
        for weight, value in zip(self._weights, values, strict=True):
            weight.copy_(value)


def _copies(weights: list[Tensor]) -> list[Tensor]:
    return [weight.detach().clone() for weight in weights]
