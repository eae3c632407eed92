"""Chooses the records that count, and says why the others do not."""

from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pysam

from hf_genome.analysis.pileup.labels import Labels
from hf_genome.analysis.pileup.projection import CERTAIN, TARGET, project_records
from hf_genome.dna import BASES, UNKNOWN_CODE
from hf_genome.io.bam_bytes import complement, distinct_texts
from hf_genome.io.modification_tags import parse_targets
from hf_genome.io.read_groups import ReadGroups

UNALIGNED = "unaligned"
UNTAGGED = "no MM tag"
STALE = "stale tags"
MALFORMED = "malformed tags"
NO_BARCODE = "unclassified"
MOST_HAPLOTYPES = 16


@dataclass
class RecordCounts:
    counted: int = 0
    duplex: int = 0  # This and the next are among those counted.
    duplex_parents: int = 0
    skipped: Counter[str] = field(default_factory=Counter)
    barcodes: set[str] = field(default_factory=set)
    haplotypes: set[int] = field(default_factory=set)
    confidences: np.ndarray = field(default_factory=lambda: np.zeros((len(BASES), CERTAIN + 1), np.int64))

    def __iadd__(self, other: "RecordCounts") -> "RecordCounts":
        self.counted += other.counted
        self.duplex += other.duplex
        self.duplex_parents += other.duplex_parents
        self.skipped += other.skipped
        self.barcodes |= other.barcodes
        self.haplotypes |= other.haplotypes
        self.confidences += other.confidences
        return self


class Projected(NamedTuple):
    """The labels of a batch of records. A piece's `record` indexes `records` and `barcode_indexes`."""

    records: np.ndarray
    barcodes: list[str]
    barcode_indexes: np.ndarray
    pieces: np.ndarray
    labels: np.ndarray
    counts: RecordCounts


@dataclass(frozen=True)
class Projector:
    """Any thread may call `project`."""

    contig_lengths: np.ndarray
    read_groups: ReadGroups | None  # None pools all barcodes.
    thresholds: np.ndarray  # For each base, in units of 1 / CERTAIN.
    by_haplotype: bool
    combine_strands: bool
    skip_duplex_parents: bool
    labels: Labels = field(default_factory=Labels)

    def project(self, data: np.ndarray, records: np.ndarray) -> Projected:
        counts = RecordCounts()
        records = choose_records(records, self.contig_lengths, self.skip_duplex_parents, counts.skipped)
        target_spans, targets, columns = self._plan(data, records)
        is_readable = target_spans[:, 1] > target_spans[:, 0]
        records, target_spans = records.compress(is_readable), target_spans[is_readable]
        shift = int(self.combine_strands)  # It puts a CpG's two cytosines at one position.
        fits, pieces, labels = project_records(
            data, records, target_spans, targets, columns, self.thresholds, shift, counts.confidences
        )

        records["haplotype"] *= self.by_haplotype & (records["haplotype"] <= MOST_HAPLOTYPES)
        barcodes, barcode_indexes = record_barcodes(data, records, self.read_groups)
        counts.counted = int(fits.sum())
        counts.skipped[MALFORMED] += len(is_readable) - counts.counted
        counts.duplex = int((fits & (records["duplex"] == 1)).sum())
        counts.duplex_parents = int((fits & (records["duplex"] == -1)).sum())
        counts.barcodes = {barcodes[index] for index in np.unique(barcode_indexes[fits])}
        counts.haplotypes = set(np.unique(records["haplotype"][fits]).tolist())
        return Projected(records, barcodes, barcode_indexes, pieces, labels, counts)

    def _plan(self, data: np.ndarray, records: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each record's span of targets (empty if its MM cannot be read), the targets, and their columns."""
        tags, choices = distinct_texts(data, records, "mm", heads_only=True)
        spans, targets, columns = np.zeros((len(tags), 2), np.int64), list[tuple[int, ...]](), list[int]()
        for span, tag in zip(spans, tags, strict=True):
            span[:] = len(targets)
            for base, is_opposite, codes, own_columns in parse_targets(tag) or []:
                if base == UNKNOWN_CODE:
                    continue
                first_label = self.labels.first_for(complement(base) if is_opposite else base, codes)
                if first_label is None:
                    break
                targets.append(
                    (base, is_opposite, first_label, len(columns), len(columns) + len(own_columns))
                )
                columns.extend(own_columns)
            else:
                span[1] = len(targets)
        return spans[choices], np.array(targets, TARGET), np.array(columns, np.int64)


def choose_records(
    records: np.ndarray, contig_lengths: np.ndarray, skip_duplex_parents: bool, skipped: Counter[str]
) -> np.ndarray:
    flags, contigs, lengths = records["flag"], records["contig"], records["length"]
    tagged_lengths = np.where(
        records["tagged_length"], records["tagged_length"], lengths + records["hard_clipped"]
    )
    reasons = {
        UNALIGNED: (flags & pysam.FUNMAP > 0) | (contigs < 0) | (records["start"] < 0),
        "secondary": flags & pysam.FSECONDARY > 0,
        "supplementary": flags & pysam.FSUPPLEMENTARY > 0,
        "duplicate": flags & pysam.FDUP > 0,
        "failed quality checks": flags & pysam.FQCFAIL > 0,
        "duplex parent": (records["duplex"] == -1) & skip_duplex_parents,
        UNTAGGED: records["mm"] == records["mm_stop"],
        "no sequence": lengths == 0,
        STALE: tagged_lengths != lengths,
        "CIGAR does not fit": (records["cigar_length"] != lengths)
        | (contigs >= len(contig_lengths))
        | (records["stop"] > contig_lengths.take(contigs, mode="clip")),
    }
    is_skipped = np.stack(list(reasons.values()))
    is_chosen = ~is_skipped.any(axis=0)
    first_reasons = np.bincount(is_skipped.argmax(axis=0)[~is_chosen], minlength=len(reasons))
    skipped.update(dict(zip(reasons, first_reasons.tolist(), strict=True)))
    return records.compress(is_chosen)


def record_barcodes(
    data: np.ndarray, records: np.ndarray, read_groups: ReadGroups | None
) -> tuple[list[str], np.ndarray]:
    """Names, and each record's index among them."""
    if read_groups is None:
        return [NO_BARCODE], np.zeros(len(records), np.int64)
    tags, tag_choices = distinct_texts(data, records, "barcode")
    groups, group_choices = distinct_texts(data, records, "read_group")
    names = tags + [read_groups.barcode(group) or NO_BARCODE for group in groups]
    return names, np.where(records["barcode"], tag_choices, len(tags) + group_choices)
