"""The site-level figures and correlation of `hf-genome evaluate methylation` as a metric."""

from typing import Any

import datasets
import evaluate

from hf_genome.analysis.methylation.scores import score_sites

INPUTS = """
Args:
    predictions: Each site's share of methylated calls, from 0 to 1.
    references: Its true share.
Returns:
    `sites`, `pearson_r`, `rmse` and `mean_error`, over all sites. Then, over the `pure_sites` whose true
    share is at most 0.01 or at least 0.99, the figures of `methylation_calls`.
"""


class MethylationFrequencies(evaluate.Metric):
    def _info(self) -> evaluate.MetricInfo:
        shares = dict.fromkeys(["predictions", "references"], datasets.Value("float64"))
        summary = "How well sites' methylation frequencies match those from bisulfite sequencing."
        return evaluate.MetricInfo(summary, "", datasets.Features(shares), INPUTS)

    def _compute(self, predictions: list[float], references: list[float]) -> dict[str, Any]:
        return score_sites(predictions, references)
