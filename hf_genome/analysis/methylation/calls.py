"""Each read's probability of methylation at the CpGs that it is aligned to."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hf_genome.analysis.pileup.projection import CERTAIN, REVERSE_FLAG
from hf_genome.analysis.pileup.records import MALFORMED, RecordCounts, choose_records, record_barcodes
from hf_genome.dna import BASES, encode
from hf_genome.io import bam_bytes
from hf_genome.io.bam_bytes import RecordBytes, borrowing, cigar_operation, compiled, unpack_bases
from hf_genome.io.genome import Genome
from hf_genome.io.modbam import AlignedModBam
from hf_genome.io.modification_tags import UNKNOWN, decode_target, parse_targets

NO_5MC = "no 5mC in MM"
OTHER_BARCODE = "another barcode"
# Bisulfite does not tell 5hmC from 5mC, so their probabilities are added. The numbers are ChEBI's.
METHYL, HYDROXYMETHYL = {"m", "27551"}, {"h", "76792"}

_C, _G = BASES.index("C"), BASES.index("G")
# `added` has a bit for each of the target's codes that counts. `columns` is a span of a shared array.
_TARGET = np.dtype([(name, np.int64) for name in ["is_opposite", "added", "columns", "columns_stop"]])


class ReadCalls(NamedTuple):
    """A call's `owner` indexes `records`, `reads` and `barcodes`. Probabilities are out of CERTAIN."""

    records: np.ndarray
    reads: np.ndarray  # Hashes of the names.
    barcodes: np.ndarray
    owner: np.ndarray
    site: np.ndarray
    probability: np.ndarray
    counts: RecordCounts


@dataclass(frozen=True)
class CallReader:
    """Sites are the CpGs of `genome`, or without it each read's own. Any thread may call `read`."""

    modbam: AlignedModBam
    genome: Genome | None
    barcode: str | None = None

    def read(self, batch: RecordBytes) -> ReadCalls:
        data, counts = batch.data, RecordCounts()
        records = bam_bytes.index_records(batch, self.modbam.path)
        records = choose_records(records, self.modbam.lengths, False, counts.skipped)
        names, choices = record_barcodes(data, records, self.modbam.read_groups)
        barcodes = np.array(names, object)[choices]
        if self.barcode is not None:
            is_wanted = barcodes == self.barcode
            counts.skipped[OTHER_BARCODE] += int((~is_wanted).sum())
            records, barcodes = records[is_wanted], barcodes[is_wanted]

        is_parsed, spans, targets, columns = _plan(data, records)
        fits, calls = np.ones(len(records), bool), np.empty((records["length"].sum(), 3), np.int64)
        found = _decode(data, records, spans, targets, columns, *self._reference_under(records), fits, calls)
        owner, site, probability = calls[:found].T.copy()
        has_5mc = spans[:, 1] > spans[:, 0]
        counts.skipped[NO_5MC] += int((is_parsed & ~has_5mc).sum())
        counts.skipped[MALFORMED] += int((~is_parsed | ~fits).sum())
        counted = fits & has_5mc
        counts.counted, counts.barcodes = int(counted.sum()), set(barcodes[counted])
        counts.duplex, counts.duplex_parents = (
            int((records["duplex"][counted] == dx).sum()) for dx in (1, -1)
        )
        reads = bam_bytes.name_hashes(data, records)
        return ReadCalls(records, reads, barcodes, owner, site, probability, counts)

    def _reference_under(self, records: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The stretches that the records cover, end to end, and where each record's position 0 would be."""
        offsets, texts, used = np.zeros(len(records), np.int64), [], 0
        if self.genome is not None and len(records):
            order = np.lexsort([records["start"], records["contig"]])
            starts, stops = (
                records["contig"][order] << 32 | records[end][order] for end in ("start", "stop")
            )
            firsts = np.flatnonzero(starts[1:] > np.maximum.accumulate(stops)[:-1]) + 1
            for members in np.split(order, firsts):
                contig, length = self.modbam.contigs[records["contig"][members[0]]]
                self.genome.check_contigs({contig: length}, self.modbam.path)
                start, stop = int(records["start"][members[0]]) - 1, int(records["stop"][members].max()) + 1
                texts.append(self.genome.fetch_padded(contig, start, stop))
                offsets[members], used = used - start, used + stop - start
        return encode("".join(texts)).copy(), offsets  # Writable, so that Numba types it as it does SEQ.


def _plan(data: np.ndarray, records: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Whether each record's MM can be parsed, its span of the targets with 5mC, those, and their columns."""
    tags, choices = bam_bytes.distinct_texts(data, records, "mm", heads_only=True)
    parsed = list(map(parse_targets, tags))
    spans, targets, columns = np.zeros((len(tags), 2), np.int64), list[tuple[int, ...]](), list[int]()
    for span, own in zip(spans, parsed, strict=True):
        first = len(targets)
        for base, is_opposite, codes, own_columns in own or []:
            if base == (_G if is_opposite else _C) and METHYL.intersection(codes):
                added = sum(1 << at for at, code in enumerate(codes[:63]) if code in METHYL | HYDROXYMETHYL)
                targets.append((is_opposite, added, len(columns), len(columns) + len(own_columns)))
                columns.extend(own_columns)
        span[:] = first, len(targets)
    is_parsed = np.array([own is not None for own in parsed], bool)
    return is_parsed[choices], spans[choices], np.array(targets, _TARGET), np.array(columns, np.int64)


@compiled
def _decode(
    data: np.ndarray,
    records: np.ndarray,
    spans: np.ndarray,
    targets: np.ndarray,
    columns: np.ndarray,
    reference: np.ndarray,
    offsets: np.ndarray,
    fits: np.ndarray,
    calls: np.ndarray,
) -> int:
    """Fill `calls` [most calls, 3] with record, site and probability. Gives their number."""
    count = 0
    for index, record in enumerate(records):
        bases, is_reverse, first = unpack_bases(data, record), record.flag & REVERSE_FLAG > 0, count
        mm, ml = data[record.mm : record.mm_stop], data[record.ml : record.ml_stop]
        for target in targets[spans[index, 0] : spans[index, 1]]:
            base, strand = _G if target.is_opposite else _C, target.is_opposite ^ is_reverse
            own_columns = columns[target.columns : target.columns_stop]
            fit, places, values = decode_target(bases, is_reverse, mm, ml, base, own_columns)
            if not fit:
                fits[index], count = False, first
                break
            positions = np.full(len(places), -1, np.int64)
            _align(data, record, places, positions)
            for call in range(len(places)):
                probability, cpg = _probability(values, call, target.added), positions[call] - strand
                if probability < 0 or positions[call] < 0:
                    continue
                context, at = (
                    (reference, offsets[index] + cpg) if len(reference) else (bases, places[call] - strand)
                )
                if 0 <= at < len(context) - 1 and context[at] == _C and context[at + 1] == _G:
                    calls[count, 0], calls[count, 1], calls[count, 2] = index, 2 * cpg + strand, probability
                    count += 1
    return count


@borrowing
def _probability(values: np.ndarray, call: int, added: int) -> int:
    """-1 if there is no call."""
    total, is_known = 0, False
    for code in range(min(len(values), 63)):
        if added >> code & 1:
            is_known |= values[code, call] != UNKNOWN
            total += max(2 * values[code, call] + 1, 0)
    return min(total, CERTAIN) if is_known else -1


@borrowing
def _align(data: np.ndarray, record: np.record, places: np.ndarray, positions: np.ndarray) -> None:
    """Give each of the ascending `places` in SEQ its position in the reference, if it has one."""
    read, position, index = 0, record.start, 0
    for offset in range(record.cigar, record.cigar_stop, 4):
        kind, length = cigar_operation(data, offset)
        if kind == bam_bytes.MATCH or kind == bam_bytes.INSERTION or kind == bam_bytes.SOFT_CLIP:
            while index < len(places) and places[index] < read + length:
                if kind == bam_bytes.MATCH:
                    positions[index] = position + places[index] - read
                index += 1
            read += length
        if kind == bam_bytes.MATCH or kind == bam_bytes.DELETION or kind == bam_bytes.SPLICE:
            position += length
