"""`hf-genome evaluate consensus` as a metric."""

from pathlib import Path
from typing import Any

import datasets
import evaluate

from hf_genome.analysis.consensus import consensus_accuracy
from hf_genome.errors import InputError
from hf_genome.io.reference import Reference

INPUTS = """
Args:
    predictions: The called sequences.
    reference: The path of the true sequence, as FASTA or a .mmi index.
    names: The reads' names, which with the seed decide the reads drawn. By default, their positions.
    coverages, same_windows, seed, threads: As for the command.
Returns:
    The report of `hf-genome evaluate consensus`, with `consensus_identity` and `by_coverage`.
"""


class ConsensusIdentity(evaluate.Metric):
    def _info(self) -> evaluate.MetricInfo:
        return evaluate.MetricInfo(
            description="How well the polished consensus of basecalls matches a reference, by coverage.",
            citation="",
            inputs_description=INPUTS,
            features=datasets.Features({"predictions": datasets.Value("string")}),
        )

    def _compute(
        self, predictions: list[str], reference: str | Path, names: list[str] | None = None, **options: Any
    ) -> dict[str, Any]:
        if names is None:
            names = list(map(str, range(len(predictions))))
        if len(names) != len(predictions):
            raise InputError(f"There are {len(names):,} names for {len(predictions):,} predictions.")
        return consensus_accuracy(zip(names, predictions, strict=True), Reference(Path(reference)), **options)
