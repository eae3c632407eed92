"""How well basecalls match a reference, judged by each read's best minimap2 alignment."""

import array
from collections.abc import Iterator
from dataclasses import dataclass, field, fields
from functools import partial
from typing import Any

import numpy as np
import pysam

from hf_genome.analysis.histograms import IDENTITY_EDGES, histogram_rows
from hf_genome.dna import reverse_complement
from hf_genome.errors import InputError, UnusableReadError
from hf_genome.io.reference import Reference
from hf_genome.io.sequences import SequenceRecord
from hf_genome.signals.basecall import mean_error_rate, phred

SHORTEST_HOMOPOLYMER, LONGEST_HOMOPOLYMER = 3, 9  # Longer ones are counted with the longest.
REPEAT_UNITS = range(2, 7)
SHORTEST_REPEAT, FEWEST_COPIES = 12, 3
QUALITY_VALUES = 256
QUALITY_BAND = 5

INSERTION, DELETION = 1, 2


_values = partial(array.array, "d")
_by_quality = partial(np.zeros, QUALITY_VALUES, np.int64)
_by_length = partial(np.zeros, LONGEST_HOMOPOLYMER + 1, np.int64)
_by_unit = partial(np.zeros, (REPEAT_UNITS.stop, 3), np.int64)


class UnmappedError(InputError):
    def __init__(self, reads: int, reference: object = "the reference") -> None:
        super().__init__(
            f"none of the {reads:,} reads maps to {reference}. Check that it is the right genome."
        )
        self.reads = reads


@dataclass
class AccuracyCounts:
    """The counts for any number of reads. Add more with `+=`."""

    reads: int = 0
    bases: int = 0
    matches: int = 0
    substitutions: int = 0
    insertions: int = 0
    deletions: int = 0
    identities: array.array = field(default_factory=_values)
    quality_gaps: array.array = field(default_factory=_values)  # Each read's claimed less its true Phred.
    bases_by_quality: np.ndarray = field(default_factory=_by_quality)
    errors_by_quality: np.ndarray = field(default_factory=_by_quality)
    homopolymers: np.ndarray = field(default_factory=_by_length)
    exact_homopolymers: np.ndarray = field(default_factory=_by_length)
    homopolymer_length_errors: np.ndarray = field(default_factory=_by_length)
    repeats: np.ndarray = field(default_factory=_by_unit)  # How many, the exact ones, and length errors.

    def __iadd__(self, other: "AccuracyCounts") -> "AccuracyCounts":
        for name in (entry.name for entry in fields(self)):
            total = getattr(self, name)
            total += getattr(other, name)
            setattr(self, name, total)
        return self

    def report(self) -> dict[str, Any]:
        """Error rates are shares of alignment columns, as identity is."""
        if not self.identities:
            raise UnmappedError(self.reads)
        aligned_bases = self.matches + self.substitutions + self.insertions
        columns = aligned_bases + self.deletions
        identities = np.histogram(self.identities, IDENTITY_EDGES)[0]
        return {
            "reads": self.reads,
            "mapped_reads": len(self.identities),
            "mapped_share": len(self.identities) / self.reads,
            "bases": self.bases,
            "aligned_share": aligned_bases / self.bases,
            "median_identity": float(np.median(self.identities)),
            "mean_identity": float(np.mean(self.identities)),
            "substitution_rate": self.substitutions / columns,
            "insertion_rate": self.insertions / columns,
            "deletion_rate": self.deletions / columns,
            "length_ratio": aligned_bases / (columns - self.insertions),
            "median_quality_gap": float(np.median(self.quality_gaps)) if self.quality_gaps else None,
            "homopolymers": self._homopolymer_rows(),
            "tandem_repeats": [
                {"unit": unit, **_run_figures(*own)}
                for unit, own in enumerate(self.repeats.tolist())
                if own[0]
            ],
            "quality_calibration": self._calibration_rows(),
            "curves": {"identity": histogram_rows(IDENTITY_EDGES, reads=identities)},
        }

    def _homopolymer_rows(self) -> list[dict[str, Any]]:
        return [
            {
                "length": f"{length}+" if length == LONGEST_HOMOPOLYMER else str(length),
                **_run_figures(
                    count, self.exact_homopolymers[length], self.homopolymer_length_errors[length]
                ),
            }
            for length, count in enumerate(self.homopolymers.tolist())
            if count
        ]

    def _calibration_rows(self) -> list[dict[str, Any]]:
        expected_errors = self.bases_by_quality * 10 ** (np.arange(QUALITY_VALUES) / -10)
        rows = []
        for lowest in range(0, QUALITY_VALUES, QUALITY_BAND):
            band = slice(lowest, lowest + QUALITY_BAND)
            bases, errors = int(self.bases_by_quality[band].sum()), int(self.errors_by_quality[band].sum())
            if bases:
                rows.append(
                    {
                        "qualities": f"{lowest}-{lowest + QUALITY_BAND - 1}",
                        "bases": bases,
                        "predicted_quality": phred(expected_errors[band].sum() / bases),
                        "observed_quality": phred(errors / bases) if errors else None,
                    }
                )
        return rows


def _run_figures(count: int, exact: int, length_errors: int) -> dict[str, Any]:
    return {
        "count": count,
        "exact_share": float(exact / count),
        "mean_length_error": float(length_errors / count),
    }


def compare_reports(baseline: dict[str, Any], report: dict[str, Any]) -> list[dict[str, Any]]:
    """Each figure of both, with its change."""

    def figures(own: dict[str, Any]) -> dict[str, Any]:
        found = {key: value for key, value in own.items() if isinstance(value, int | float)}
        for table in "homopolymers", "tandem_repeats":
            if count := sum(row["count"] for row in own[table]):
                found[f"exact_{table}"] = sum(row["count"] * row["exact_share"] for row in own[table]) / count
        return found

    before = figures(baseline)
    return [
        {"figure": key, "baseline": before[key], "calls": value, "change": value - before[key]}
        for key, value in figures(report).items()
        if key in before
    ]


def assess_read(record: SequenceRecord, reference: Reference) -> AccuracyCounts:
    counts = AccuracyCounts(reads=1, bases=len(record.sequence))
    for hit in reference.align(record.sequence)[:1]:
        called = record.sequence[hit.q_st : hit.q_en]
        qualities = None if record.qualities is None else record.qualities[hit.q_st : hit.q_en][:: hit.strand]
        called = called if hit.strand > 0 else reverse_complement(called)
        count_alignment(counts, called, reference.span(hit), hit.cigar, qualities)
    return counts


def assess_record(record: pysam.AlignedSegment) -> AccuracyCounts:
    """By the record's own alignment, whose reference bases are in its MD tag. Clipped bases are left out."""
    if not record.has_tag("MD"):
        raise UnusableReadError("no MD tag (`samtools calmd` adds it)")
    cigar = [
        [length, kind if kind in (INSERTION, DELETION) else 0]
        for kind, length in record.cigartuples or ()
        if kind not in (pysam.CSOFT_CLIP, pysam.CHARD_CLIP)
    ]
    called, scores = record.query_alignment_sequence or "", record.query_alignment_qualities
    counts = AccuracyCounts(reads=1, bases=len(called))
    qualities = None if scores is None else np.frombuffer(scores, np.uint8)
    try:
        count_alignment(counts, called, record.get_reference_sequence().upper(), cigar, qualities)
    except (ArithmeticError, AssertionError, AttributeError, IndexError, TypeError, ValueError) as error:
        raise UnusableReadError("bases, CIGAR and MD disagree") from error
    return counts


def count_alignment(
    counts: AccuracyCounts, called: str, truth: str, cigar: list[list[int]], qualities: np.ndarray | None
) -> None:
    """Add one alignment. `cigar` is (length, operation) pairs of M, I and D that cover both sequences."""
    query, target = np.frombuffer(called.encode(), np.uint8), np.frombuffer(truth.encode(), np.uint8)
    lengths, kinds = np.array(cigar).T
    operations = np.repeat(kinds, lengths)
    has_query, has_target = operations != DELETION, operations != INSERTION
    query_before = np.cumsum(has_query) - has_query
    paired = has_query & has_target
    is_match = paired.copy()
    is_match[paired] = query[paired[has_query]] == target[paired[has_target]]
    # As in minimap2, a column with an unknown base is neither right nor wrong.
    is_known = np.ones(len(operations), bool)
    is_known[has_target] &= target != ord("N")
    is_known[has_query] &= query != ord("N")

    matches, columns = int((is_match & is_known).sum()), int(is_known.sum())
    counts.matches += matches
    counts.substitutions += int((paired & ~is_match & is_known).sum())
    counts.insertions += int((~has_target & is_known).sum())
    counts.deletions += int((~has_query & is_known).sum())
    counts.identities.append(matches / columns)

    if qualities is not None:
        # A deleted base has no quality, so its error is charged to the next called base.
        blamed = query_before[~is_match & is_known].clip(max=len(query) - 1)
        counts.bases_by_quality += np.bincount(qualities, minlength=QUALITY_VALUES)
        counts.errors_by_quality += np.bincount(qualities[np.unique(blamed)], minlength=QUALITY_VALUES)
        observed = phred(max(columns - matches, 1) / columns)
        counts.quality_gaps.append(phred(mean_error_rate(qualities)) - observed)
    query_before, is_called = query_before[has_target], has_query[has_target]
    _count_homopolymers(counts, query, target, query_before, is_called)
    for unit, start, stop in _tandem_repeats(truth, target):
        call = called[query_before[start - 1] + is_called[start - 1] : query_before[stop]]
        counts.repeats[unit] += 1, call == truth[start:stop], len(call) - (stop - start)


def _tandem_repeats(truth: str, target: np.ndarray) -> Iterator[tuple[int, int, int]]:
    """The length of the unit, the start and the stop of each perfect repeat with a base on either side."""
    for unit in REPEAT_UNITS:
        breaks = np.flatnonzero(target[unit:] != target[:-unit])
        starts, stops = breaks[:-1] + 1, breaks[1:] + unit
        is_long = stops - starts >= max(SHORTEST_REPEAT, FEWEST_COPIES * unit)
        for start, stop in zip(starts[is_long].tolist(), stops[is_long].tolist(), strict=True):
            motif = truth[start : start + unit]
            if (motif * 2).find(motif, 1) == unit and "N" not in motif:  # It is no repeat of a shorter one.
                yield unit, start, stop


def _count_homopolymers(
    counts: AccuracyCounts,
    query: np.ndarray,
    target: np.ndarray,
    query_before: np.ndarray,
    is_called: np.ndarray,
) -> None:
    """A run's call is whatever the read has between the reference bases on either side of it."""
    changes = np.flatnonzero(target[1:] != target[:-1]) + 1
    starts, stops = changes[:-1], changes[1:]
    counted = (stops - starts >= SHORTEST_HOMOPOLYMER) & (target[starts] != ord("N"))
    starts, stops = starts[counted], stops[counted]
    first, last = query_before[starts - 1] + is_called[starts - 1], query_before[stops]

    called_lengths = np.zeros(len(starts), np.int64)
    for base in np.unique(target[starts]):
        running, own = np.concatenate([[0], np.cumsum(query == base)]), target[starts] == base
        called_lengths[own] = running[last[own]] - running[first[own]]
    lengths = stops - starts
    rows = lengths.clip(max=LONGEST_HOMOPOLYMER)
    np.add.at(counts.homopolymers, rows, 1)
    np.add.at(counts.exact_homopolymers, rows, (called_lengths == lengths) & (last - first == lengths))
    np.add.at(counts.homopolymer_length_errors, rows, called_lengths - lengths)
