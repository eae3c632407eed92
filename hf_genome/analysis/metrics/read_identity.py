"""`hf-genome evaluate basecalls` as a metric."""

from pathlib import Path
from typing import Any

import datasets
import evaluate

from hf_genome.analysis.basecall_accuracy import AccuracyCounts, assess_read
from hf_genome.io.reference import Reference
from hf_genome.io.sequences import SequenceRecord

INPUTS = """
Args:
    predictions: The called sequences.
    reference: The path of the true sequence, as FASTA or a .mmi index.
Returns:
    The report of `hf-genome evaluate basecalls`, with `median_identity` and `mean_identity`.
"""


class ReadIdentity(evaluate.Metric):
    def _info(self) -> evaluate.MetricInfo:
        return evaluate.MetricInfo(
            description="How well basecalls match a reference, by each read's best minimap2 alignment.",
            citation="",
            inputs_description=INPUTS,
            features=datasets.Features({"predictions": datasets.Value("string")}),
        )

    def _compute(self, predictions: list[str], reference: str | Path) -> dict[str, Any]:
        truth, counts = Reference(Path(reference)), AccuracyCounts()
        for sequence in predictions:
            counts += assess_read(SequenceRecord("", sequence.upper()), truth)
        return counts.report()
