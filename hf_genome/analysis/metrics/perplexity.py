"""`hf-genome lm perplexity` as a metric."""

import datasets
import evaluate
import numpy as np

from hf_genome.analysis.perplexity import Perplexity
from hf_genome.errors import InputError

INPUTS = """
Args:
    predictions: For each sequence, the natural logarithm of the probability that a model gave each base.
        NaN marks a base that was not scored.
Returns:
    `perplexity`, `bits_per_base` and `bases`, over all scored bases.
"""
ROUNDING = 1e-3  # A certain base can come out a little above 0.


class BasePerplexity(evaluate.Metric):
    def _info(self) -> evaluate.MetricInfo:
        return evaluate.MetricInfo(
            description="How well a language model predicts bases. Guessing gives 4.",
            citation="",
            inputs_description=INPUTS,
            features=datasets.Features({"predictions": datasets.List(datasets.Value("float64"))}),
        )

    def _compute(self, predictions: list[list[float]]) -> dict[str, float]:
        total = Perplexity()
        for sequence in predictions:
            values = np.array(sequence, np.float64)
            if np.any(values > ROUNDING):
                raise InputError("A prediction is above 0. Give the probabilities' natural logarithms.")
            total.add(values)
        return {"perplexity": total.perplexity, "bits_per_base": total.bits_per_base, "bases": total.bases}
