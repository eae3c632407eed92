"""The read-level figures of `hf-genome evaluate methylation` as a metric."""

from typing import Any

import datasets
import evaluate

from hf_genome.analysis.methylation.scores import score_calls

INPUTS = """
Args:
    predictions: Each call's probability of methylation. Above 0.5, it is called methylated.
    references: 1 if it is truly methylated, and otherwise 0.
Returns:
    `calls`, `methylated`, `accuracy`, `precision`, `recall`, `false_positive_rate`, `f1` and
    `average_precision`. A figure that would divide by zero is None.
"""


class MethylationCalls(evaluate.Metric):
    def _info(self) -> evaluate.MetricInfo:
        number = datasets.Value("float64")
        return evaluate.MetricInfo(
            description="How well single reads' methylation calls match the truth.",
            citation="",
            inputs_description=INPUTS,
            features=datasets.Features({"predictions": number, "references": number}),
        )

    def _compute(self, predictions: list[float], references: list[float]) -> dict[str, Any]:
        return score_calls(predictions, references)
