"""The figures in summary.json, gathered in memory that does not grow with the number of reads."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import pysam

from hf_genome.analysis.pileup.records import NO_BARCODE
from hf_genome.errors import UnusableReadError
from hf_genome.inference.tally import MethylationTally, Tally
from hf_genome.signals.basecall import Basecall
from hf_genome.signals.sites import Sites

METHYLATED_FROM = 0.5

Outcome = Sites | UnusableReadError | None


@dataclass
class SampleTally:
    """For one barcode, or for all reads."""

    reads: Tally = field(default_factory=Tally)
    calls: MethylationTally = field(default_factory=MethylationTally)
    mapped: int = 0
    supplementary: int = 0
    methylated: int = 0
    bases_by_length: Counter[int] = field(default_factory=Counter)
    reads_by_quality: Counter[float] = field(default_factory=Counter)

    def add(self, call: Basecall, records: Sequence[pysam.AlignedSegment], outcome: Outcome) -> None:
        """`records` are the read's own and then its supplementary ones. A skipped read has none."""
        self.reads.add(call)
        if call.skipped:
            return
        self.bases_by_length[len(call.sequence)] += len(call.sequence)
        self.reads_by_quality[round(call.mean_quality, 1)] += 1
        self.supplementary += len(records) - 1
        self.add_record(records[0], outcome)

    def add_record(self, record: pysam.AlignedSegment, outcome: Outcome) -> None:
        self.mapped += not record.is_unmapped
        self.calls.add(outcome)
        if isinstance(outcome, Sites):
            self.methylated += int((outcome.probability >= METHYLATED_FROM).sum())

    def report(self, is_aligned: bool, seconds: float) -> dict[str, Any]:
        """`seconds` is the whole run's time, so the barcodes' speeds add up to the run's."""
        reads, calls = self.reads, self.calls
        alignment = {
            "mapped_reads": self.mapped,
            "mapped_share": _share(self.mapped, reads.called),
            "supplementary_records": self.supplementary,
        }
        return {
            "reads_in": reads.reads,
            "reads_called": reads.called,
            "reads_skipped": dict(reads.skipped.most_common()),
            "samples": reads.samples,
            "bases": reads.bases,
            "n50": weighted_median(self.bases_by_length),
            "median_quality": weighted_median(self.reads_by_quality),
            "alignment": alignment if is_aligned else None,
            "methylation": {
                "reads_called": calls.records - calls.uncalled.total(),
                "reads_uncalled": dict(calls.uncalled.most_common()),
                "sites": calls.sites,
                "sites_without_tag": calls.not_in_read,
                "sites_dropped": dict(+calls.dropped_sites),
                "methylated_sites": self.methylated,
                "methylated_share": _share(self.methylated, calls.sites),
            },
            "speed": {
                "seconds": round(seconds, 3),
                "samples_per_second": round(reads.samples / seconds),
                "bases_per_second": round(reads.bases / seconds),
                "sites_per_second": round(calls.sites / seconds),
            },
        }


@dataclass
class RunTally:
    overall: SampleTally = field(default_factory=SampleTally)
    by_barcode: defaultdict[str, SampleTally] = field(default_factory=lambda: defaultdict(SampleTally))

    @property
    def reads(self) -> Tally:
        return self.overall.reads

    def add(self, call: Basecall, records: Sequence[pysam.AlignedSegment], outcome: Outcome) -> None:
        for tally in self.by_barcode[call.info.barcode], self.overall:
            tally.add(call, records, outcome)

    def failure(self) -> str:
        return self.reads.failure()

    def describe(self) -> str:
        return f"Bases: {self.reads.describe()}\nMethylation: {self.overall.calls.describe()}"

    @property
    def barcodes(self) -> dict[str, SampleTally]:
        """Those that had reads, by the names that pileups use. Empty if no read had a barcode."""
        named = sorted((name or NO_BARCODE, tally) for name, tally in self.by_barcode.items())
        return dict(named) if any(self.by_barcode) else {}


def weighted_median(weights: Mapping[Any, int]) -> float | None:
    """The largest value that, with those above it, holds half the weight. For bases by length, the N50."""
    remaining = sum(weights.values()) / 2
    for value in sorted(weights, reverse=True):
        remaining -= weights[value]
        if remaining <= 0:
            return value
    return None


def _share(part: int, whole: int) -> float | None:
    return round(part / whole, 6) if whole else None
