"""Figures of merit, from counts and sums that can be added up window by window."""

import math

import numpy as np
from numpy.typing import ArrayLike

from hf_genome.errors import InputError
from hf_genome.io.methylation_truth import is_pure

SUMS = 6

Figures = dict[str, float | None]


def classification(counts: np.ndarray, first_positive: int) -> Figures:
    """`counts` is [2, scores]: the truly unmethylated and methylated, by rising score.

    A figure that would divide by zero is None.
    """
    true_negatives, false_negatives = counts[:, :first_positive].sum(axis=1).tolist()
    false_positives, true_positives = counts[:, first_positive:].sum(axis=1).tolist()
    positives, negatives = true_positives + false_negatives, true_negatives + false_positives
    called = true_positives + false_positives
    return {
        "methylated": positives,
        "accuracy": ratio(true_positives + true_negatives, positives + negatives),
        "precision": ratio(true_positives, called),
        "recall": ratio(true_positives, positives),
        "false_positive_rate": ratio(false_positives, negatives),
        "f1": ratio(2 * true_positives, called + positives),
        "average_precision": ratio(float(counts[1] @ precision_recall(counts)[0]), positives),
    }


def precision_recall(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """With each score as the lowest that is called methylated."""
    wrong, right = counts[:, ::-1].cumsum(axis=1)[:, ::-1]
    return right / np.maximum(right + wrong, 1), right / max(right[0], 1)


def products(called: np.ndarray, true: np.ndarray) -> np.ndarray:
    """[SUMS, sites]. Their sums are all that `agreement` needs."""
    return np.stack([np.ones(len(called)), called, true, called * called, true * true, called * true])


def agreement(sums: np.ndarray) -> Figures:
    """Of two frequencies. `mean_error` is the first less the second."""
    if not sums[0]:
        return dict.fromkeys(["pearson_r", "rmse", "mean_error"])
    called, true, called_squared, true_squared, both = (sums[1:] / sums[0]).tolist()
    variances = called_squared - called**2, true_squared - true**2
    varies = min(variances) > 1e-12  # Rounding leaves a constant some variance.
    r = (both - called * true) / math.sqrt(math.prod(variances)) if varies else None
    return {
        "pearson_r": r and max(-1.0, min(r, 1.0)),
        "rmse": math.sqrt(max(called_squared + true_squared - 2 * both, 0)),
        "mean_error": called - true,
    }


def ratio(part: float, whole: float) -> float | None:
    return part / whole if whole else None


def score_calls(probabilities: ArrayLike, labels: ArrayLike) -> Figures:
    """For calls that are all in memory. Those above 0.5 are called methylated."""
    called, true = _shares(probabilities, "predictions"), _shares(labels, "references")
    if not np.isin(true, (0, 1)).all():
        raise InputError("The references must be 0 or 1. For shares of reads, use methylation_frequencies.")
    levels, ranks = np.unique(called, return_inverse=True)
    counts = np.zeros((2, len(levels) + 1), np.int64)
    np.add.at(counts, (true.astype(np.int64), ranks), 1)
    return {"calls": len(called)} | classification(counts, int(levels.searchsorted(0.5, "right")))


def score_sites(frequencies: ArrayLike, true_frequencies: ArrayLike) -> Figures:
    """For sites that are all in memory. Partly methylated ones are left out of the classification."""
    called, true = _shares(frequencies, "predictions"), _shares(true_frequencies, "references")
    pure = is_pure((true * 10**6).round(), 10**6)  # In floating point, 1 - 0.99 is above 0.01.
    figures = score_calls(called[pure], true[pure].round())
    sizes = {"sites": len(called), "pure_sites": figures.pop("calls")}
    return sizes | agreement(products(called, true).sum(axis=1)) | figures


def _shares(values: ArrayLike, name: str) -> np.ndarray:
    shares = np.asarray(values, np.float64)
    if not ((shares >= 0) & (shares <= 1)).all():
        raise InputError(f"The {name} must be from 0 to 1: not percentages, ML values, logits or NaN.")
    return shares
