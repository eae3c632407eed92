"""What a run's BAM and pileups hold, as histograms that take the same memory however large the run is."""

import itertools
from collections import Counter
from collections.abc import Iterable
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np
import pysam
from pyarrow import csv

from hf_genome.analysis.histograms import IDENTITY_EDGES, histogram_rows
from hf_genome.io.alignments import open_alignments, optional_tag, read_records
from hf_genome.io.read_groups import header_fields

LENGTH_EDGES = np.unique((10 ** (np.arange(161) / 20)).round().astype(np.int64))
QUALITY_EDGES = np.arange(301) / 5
SHARE_EDGES = np.arange(21) / 20
PROBABILITY_BINS, TIME_POINTS, READS_AT_ONCE = 32, 60, 2000

Rows = list[dict[str, Any]]


class ReadCounts:
    """Of the primary records of `run`'s own BAM, whose ML tags hold one modification."""

    def __init__(self, bam: Path) -> None:
        with open_alignments(bam) as alignments:
            groups = header_fields(str(alignments.header), "@RG")
        self._starts = {group["ID"]: datetime.fromisoformat(group["DT"]) for group in groups if "DT" in group}
        self._bases_by_minute, self._ml = Counter[int](), np.zeros(256, np.int64)
        self._lengths, self._bases, self._qualities, self._identities = (
            np.zeros(len(edges) - 1, np.int64)
            for edges in (LENGTH_EDGES, LENGTH_EDGES, QUALITY_EDGES, IDENTITY_EDGES)
        )
        records = (own for own in read_records(bam) if not (own.is_secondary or own.is_supplementary))
        while batch := list(map(self._measure, itertools.islice(records, READS_AT_ONCE))):
            lengths, qualities, identities = np.array(batch).T
            self._lengths += np.histogram(lengths, LENGTH_EDGES)[0]
            self._bases += np.histogram(lengths, LENGTH_EDGES, weights=lengths)[0].astype(np.int64)
            self._qualities += np.histogram(qualities, QUALITY_EDGES)[0]
            self._identities += np.histogram(identities, IDENTITY_EDGES)[0]

    def _measure(self, record: pysam.AlignedSegment) -> tuple[int, float, float]:
        """Gives length, quality and identity. -1 is in no histogram."""
        if values := optional_tag(record, "ML"):
            self._ml += np.bincount(np.frombuffer(values, np.uint8), minlength=256)
        if (start := self._starts.get(optional_tag(record, "RG"))) and (time := optional_tag(record, "st")):
            minute = (datetime.fromisoformat(time) - start).total_seconds() // 60
            self._bases_by_minute[max(int(minute), 0)] += record.query_length
        identity = -1.0
        if not record.is_unmapped:
            matched, inserted, deleted, *_, edits = record.get_cigar_stats()[0]
            identity = (matched + inserted + deleted - edits) / (matched + inserted + deleted)
        return record.query_length, optional_tag(record, "qs") or -1.0, identity

    def lengths(self) -> Rows:
        return histogram_rows(LENGTH_EDGES, reads=self._lengths, bases=self._bases)

    def qualities(self) -> Rows:
        return histogram_rows(QUALITY_EDGES, reads=self._qualities)

    def identities(self) -> Rows:
        return histogram_rows(IDENTITY_EDGES, reads=self._identities)

    def probabilities(self) -> Rows:
        calls = self._ml.reshape(PROBABILITY_BINS, -1).sum(axis=1)
        return histogram_rows(np.linspace(0, 1, PROBABILITY_BINS + 1), trim=False, calls=calls)

    def yield_by_time(self) -> Rows:
        """Empty if the signal files have no times."""
        if not self._bases_by_minute:
            return []
        minutes, bases = np.array(sorted(self._bases_by_minute.items())).T
        step = minutes[-1] // TIME_POINTS + 1
        ends = np.arange(0, minutes[-1] + step + 1, step)
        totals = np.append(0, bases.cumsum())[minutes.searchsorted(ends)]
        times = ("minutes", ends) if ends[-1] <= 120 else ("hours", ends / 60)
        return [
            {times[0]: time, "bases": total}
            for time, total in zip(times[1].tolist(), totals.tolist(), strict=True)
        ]


def site_frequencies(pileups: Iterable[Path], min_coverage: int) -> Rows:
    """Of bedMethyl files that have rows."""
    sites = np.zeros(len(SHARE_EDGES) - 1, np.int64)
    layout = (
        csv.ReadOptions(autogenerate_column_names=True),
        csv.ParseOptions(delimiter="\t", quote_char=False),
    )
    for path in pileups:
        with csv.open_csv(path, *layout, csv.ConvertOptions(include_columns=["f9", "f11"])) as batches:
            for batch in batches:
                coverage, modified = (column.to_numpy() for column in batch.columns)
                sites += np.histogram((modified / coverage)[coverage >= min_coverage], SHARE_EDGES)[0]
    return histogram_rows(SHARE_EDGES, trim=False, sites=sites)
