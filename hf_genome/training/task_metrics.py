"""What fine-tuning reports. Batches are counted as they come, so no logits of classes or bases are kept."""

from collections.abc import Callable

import numpy as np
import torch
from scipy import stats
from torch import Tensor
from torch.nn import functional

from hf_genome.data.tasks import BINARY, MULTI_LABEL, REGRESSION, UNLABELLED, Task

AUC_BINS, WIDEST_SCORE = 4096, 4.0  # A score is the asinh of the log odds, so bins are finest near even odds.
FLAT_SPREAD = 0.01  # Of the targets' deviation. Predictions that vary less are as good as constant.


def task_loss(task: Task, logits: Tensor, labels: Tensor) -> Tensor:
    if task.kind == REGRESSION:
        return functional.mse_loss(logits, labels)
    if task.kind == MULTI_LABEL:
        return functional.binary_cross_entropy_with_logits(logits, labels)
    total = functional.cross_entropy(logits.flatten(0, -2), labels.flatten(), reduction="sum")
    return total / (labels != UNLABELLED).sum().clamp_min(1)


def metric_names(task: Task) -> tuple[str, ...]:
    return ("pearson", "spearman", "rmse") if task.kind == REGRESSION else ("mcc", "accuracy", "f1", "auc")


def validation_score(metrics: dict[str, float], name: str | None) -> float:
    """What chooses the weights to keep: higher is better."""
    if name:
        name = name if name in metrics else "loss"
        return -metrics[name] if name in ("loss", "rmse") else metrics[name]
    if "pearson" in metrics:
        # Pearson alone is blind to scale. As targets are standardised, 1 - loss is R squared.
        return (metrics["pearson"] + 1 - metrics["loss"]) / 2
    return (metrics["mcc"] + metrics.get("auc", metrics["mcc"])) / 2


class Tally:
    """Sums on the CPU, which add up over processes. A regression keeps its predictions, to rank them."""

    def __init__(self, task: Task, examples: int) -> None:
        self.task, outputs = task, len(task.names)
        shapes = {"calls": (outputs, 2, 2), "scores": (outputs, 2, AUC_BINS)}  # The middle axis is the truth.
        shapes = {"pairs": (examples, 2, outputs)} if task.kind == REGRESSION else shapes
        self._sums = {name: np.zeros(shape) for name, shape in (shapes | {"loss": (2,)}).items()}

    def add(self, logits: Tensor, labels: Tensor, examples: Tensor) -> None:
        logits, labels = logits.float().cpu(), labels.cpu()
        if logits.ndim == 3:
            logits, labels = logits[labels != UNLABELLED], labels[labels != UNLABELLED]
        self._sums["loss"] += float(task_loss(self.task, logits, labels)) * len(labels), len(labels)
        if self.task.kind == REGRESSION:
            self._sums["pairs"][examples.cpu().numpy()] = torch.stack([labels, logits], 1).numpy()
            return
        outputs = np.arange(logits.shape[1])
        if self.task.kind == MULTI_LABEL:
            truth, calls, log_odds = labels.numpy() > 0, logits.numpy() > 0, logits
        else:
            truth, calls = (classes.numpy()[:, None] == outputs for classes in (labels, logits.argmax(1)))
            log_odds = logits.double().softmax(1).logit()
        places = (log_odds.nan_to_num().asinh() / WIDEST_SCORE).clamp(-1, 1)
        bins = ((places + 1) / 2 * (AUC_BINS - 1)).long().numpy()
        np.add.at(self._sums["calls"], (outputs, truth.astype(int), calls.astype(int)), 1)
        np.add.at(self._sums["scores"], (outputs, truth.astype(int), bins), 1)

    def merge(self, add_up: Callable[[np.ndarray], np.ndarray]) -> None:
        self._sums = {name: add_up(sums) for name, sums in self._sums.items()}

    def metrics(self) -> dict[str, float]:
        """Of several targets or labels, the mean. AUC is left out if no class is both present and absent."""
        total, count = self._sums["loss"]
        own = self._regression() if self.task.kind == REGRESSION else self._classification()
        return {name: float(value) for name, value in ({"loss": total / max(count, 1)} | own).items()}

    def constant_answer(self) -> str | None:
        """What the model says of every example, if that is always the same."""
        if self.task.kind == REGRESSION:
            spread = self._sums["pairs"][:, 1].std(0)
            return "nearly one value" if (spread < FLAT_SPREAD).all() else None
        uncalled, called = self._sums["calls"].sum(1).T
        if (called * uncalled).any():
            return None
        names = [repr(name) for name, count in zip(self.task.names, called, strict=True) if count]
        return f"one class, {' with '.join(names) or 'no label'},"

    def _regression(self) -> dict[str, float]:
        pairs = self._sums["pairs"]
        errors = np.sqrt((np.diff(pairs, axis=1)[:, 0] ** 2).mean(0)) * self.task.scale
        ranks = stats.rankdata(pairs, axis=0)
        return {"pearson": _correlation(pairs), "spearman": _correlation(ranks), "rmse": errors.mean()}

    def _classification(self) -> dict[str, float]:
        calls = self._sums["calls"]
        hits, truths, called, count = (
            calls[:, 1, 1],
            calls[:, 1].sum(1),
            calls[:, :, 1].sum(1),
            calls[0].sum(),
        )
        # The covariance and the variances of each class against the rest, times count squared.
        terms = np.stack(
            [count * hits - truths * called, truths * (count - truths), called * (count - called)]
        )
        if self.task.kind == MULTI_LABEL:
            accuracy = (hits + calls[:, 0, 0]).mean()
        else:
            terms, accuracy = terms.sum(1, keepdims=True), hits.sum()
        is_seen = truths + called > 0
        f1 = _ratio(2 * hits, truths + called)
        metrics = {
            "mcc": _ratio(terms[0], np.sqrt(terms[1] * terms[2])).mean(),
            "accuracy": accuracy / max(count, 1),
            "f1": f1[1] if self.task.kind == BINARY else f1.sum() / max(is_seen.sum(), 1),
        }
        negatives, positives = self._sums["scores"].swapaxes(0, 1)
        wins = (positives * (negatives.cumsum(1) - negatives / 2)).sum(1)
        if (pairs := truths * (count - truths)).any():
            metrics["auc"] = (wins[pairs > 0] / pairs[pairs > 0]).mean()
        return metrics


def _correlation(pairs: np.ndarray) -> float:
    first, second = (pairs - pairs.mean(0)).swapaxes(0, 1)
    return _ratio((first * second).mean(0), first.std(0) * second.std(0)).mean()


def _ratio(above: np.ndarray, below: np.ndarray) -> np.ndarray:
    """0 where it is undefined."""
    return np.divide(above, below, out=np.zeros_like(above), where=below > 0)
