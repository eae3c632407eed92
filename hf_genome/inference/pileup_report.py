"""What a pileup read and wrote, in words."""

import time
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from hf_genome.analysis.pileup import records
from hf_genome.inference.tally import describe_skips
from hf_genome.io.bedmethyl import Part

FILES_SHOWN = 8

_REMEDIES = {
    records.UNALIGNED: "Align the reads with `hf-genome align`, which keeps their tags.",
    records.UNTAGGED: "Add calls with `hf-genome call-methylation`. Aligning through FASTQ drops them.",
    records.STALE: "The reads were trimmed or hard-clipped after calling. Call modifications again.",
    records.MALFORMED: "MM and ML do not fit each other or the bases. Call modifications again.",
}


@dataclass
class PileupReport:
    counts: records.RecordCounts = field(default_factory=records.RecordCounts)
    threshold: str = "none"
    rows: Counter[Part] = field(default_factory=Counter)
    files: Mapping[Part, Path | None] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    started: float = field(default_factory=time.perf_counter)

    @property
    def records(self) -> int:
        return self.counts.counted + self.counts.skipped.total()

    def describe_records(self) -> str:
        counts = self.counts
        return f"{self.records:,} records in, {counts.counted:,} counted, {describe_skips(counts.skipped)}."

    def explain_no_rows(self, only_cpg: bool) -> str:
        if self.counts.counted:
            where = "at a CpG of the reference" if only_cpg else "at an aligned base"
            cause = f"No call is {where} and passes the threshold ({self.threshold})."
        else:
            causes = (_REMEDIES.get(reason) for reason, _ in self.counts.skipped.most_common())
            cause = next(filter(None, causes), "It needs primary alignments with MM and ML tags.")
        return f"{self.describe_records()} {cause}"

    def summary(self) -> dict[str, Any]:
        return {
            "records_counted": self.counts.counted,
            "records_skipped": dict(self.counts.skipped.most_common()),
            "threshold": self.threshold,
            "rows": {path.name if path else "-": self.rows[part] for part, path in self.files.items()},
        }

    def describe(self) -> str:
        seconds = time.perf_counter() - self.started
        files = [
            f"{self.rows[part]:,} rows in {path or 'standard output'}" for part, path in self.files.items()
        ]
        if len(files) > FILES_SHOWN:
            files[FILES_SHOWN - 1 :] = [f"{len(files) - FILES_SHOWN + 1:,} more files beside them"]
        speed = f"{seconds:.2f} s, {self.records / seconds:,.0f} records/s."
        lines = [f"{self.describe_records()} {speed}", f"Threshold: {self.threshold}.", *self.notes]
        return "\n".join([*lines, f"Wrote {', '.join(files)}."])
