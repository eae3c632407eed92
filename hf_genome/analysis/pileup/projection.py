"""Turns each record's calls into labels, and lays them along the reference."""

import numpy as np

from hf_genome.analysis.pileup.labels import DELETED, FAILED, IGNORED
from hf_genome.io import bam_bytes
from hf_genome.io.bam_bytes import borrowing, cigar_operation, compiled, complement, unpack_bases
from hf_genome.io.modification_tags import UNKNOWN, decode_target

CERTAIN = 512  # Probabilities are in 512ths, so that the middle of an ML value's range is a whole number.
TILE = 1 << 16
REVERSE_FLAG = 16

# A Target, with the label for its unmodified calls, and the span of its `columns` in a shared array.
TARGET = np.dtype(
    [(name, np.int64) for name in ["base", "is_opposite", "first_label", "columns", "columns_stop"]]
)
# A stretch of one record's labels on one strand, within one tile.
PIECE = np.dtype([(name, np.int64) for name in ["record", "strand", "start", "offset", "length"]])


@compiled
def project_records(
    data: np.ndarray,
    records: np.ndarray,
    target_spans: np.ndarray,
    targets: np.ndarray,
    columns: np.ndarray,
    thresholds: np.ndarray,
    minus_shift: int,
    confidences: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Whether each record's tags fit it, and the pieces and labels of those that do.

    A record's targets are `targets[start:stop]`, from its row of `target_spans`. A call fails below
    `thresholds[base]`. Each explicit call is added to `confidences`, a histogram [bases, CERTAIN + 1].
    The minus strand is moved left by `minus_shift`.
    """
    most_pieces = most_labels = longest = 0
    for record in records:
        most_pieces += 2 * (record.covered // TILE + 2 * record.splices + 2)
        most_labels += 2 * record.covered
        longest = max(longest, record.length)
    pieces, labels = np.empty(most_pieces, PIECE), np.empty(most_labels, np.uint8)
    fits, along_read = np.zeros(len(records), np.bool_), np.empty((2, longest), np.uint8)

    count = used = 0
    for index, record in enumerate(records):
        own_targets = targets[target_spans[index, 0] : target_spans[index, 1]]
        strands = _label_bases(data, record, own_targets, columns, thresholds, confidences, along_read)
        fits[index] = strands > 0
        for is_opposite in range(strands):
            strand = is_opposite ^ (record.flag & REVERSE_FLAG > 0)
            # As in modkit, a deletion counts only on the strand that the record is aligned to.
            _follow_cigar(
                data, record, along_read[is_opposite], IGNORED if is_opposite else DELETED, labels[used:]
            )
            first, count = count, _cut(data, record, strand * minus_shift, used, pieces, count)
            for piece in range(first, count):
                pieces[piece].record, pieces[piece].strand = index, strand
            used += record.covered
    return fits, pieces[:count], labels[:used]


@compiled
def _label_bases(
    data: np.ndarray,
    record: np.record,
    targets: np.ndarray,
    columns: np.ndarray,
    thresholds: np.ndarray,
    confidences: np.ndarray,
    out: np.ndarray,
) -> int:
    """Fill `out` along SEQ, for the read's strand and, if it has calls, the opposite one.

    Gives the number of strands, or 0 if the tags do not fit.
    """
    bases, is_reverse = unpack_bases(data, record), record.flag & REVERSE_FLAG > 0
    mm, ml = data[record.mm : record.mm_stop], data[record.ml : record.ml_stop]
    decoded = [
        decode_target(bases, is_reverse, mm, ml, target.base, columns[target.columns : target.columns_stop])
        for target in targets
    ]
    strands = 1
    for index in range(len(targets)):
        if not decoded[index][0]:
            return 0
        strands = max(strands, 1 + targets[index].is_opposite)

    own, opposite = out[0, : len(bases)], out[1, : len(bases) * (strands > 1)]
    for index in range(len(own)):
        own[index] = complement(bases[index]) if is_reverse else bases[index]
    opposite[:] = IGNORED
    for index, target in enumerate(targets):
        _, positions, values = decoded[index]
        base, labels = (complement(target.base), opposite) if target.is_opposite else (target.base, own)
        _call(positions, values, target.first_label, thresholds[base], labels, confidences[base])
    for index in range(len(opposite)):  # A base whose partner has a call is not also counted as lacking one.
        own[index] = IGNORED if opposite[index] != IGNORED and own[index] < IGNORED else own[index]
    return strands


@borrowing
def _call(
    positions: np.ndarray,
    values: np.ndarray,
    first_label: int,
    threshold: int,
    labels: np.ndarray,
    confidences: np.ndarray,
) -> None:
    """Label each position with its most probable state."""
    for index in range(len(positions)):
        highest = values[0, index]
        for code in range(1, len(values)):
            highest = max(highest, values[code, index])
        if highest >= 0:
            unmodified, best, probability = CERTAIN, 0, 2 * highest + 1
            for code in range(len(values)):
                unmodified -= max(2 * values[code, index] + 1, 0)
                best = code + 1 if values[code, index] == highest else best
            confidence = max(probability, unmodified)
            confidences[confidence] += 1
            label = first_label + best * (probability > unmodified)
            labels[positions[index]] = label if confidence >= threshold else FAILED
        elif highest != UNKNOWN:
            labels[positions[index]] = first_label


@borrowing
def _follow_cigar(data: np.ndarray, record: np.record, source: np.ndarray, gap: int, out: np.ndarray) -> None:
    read = written = 0
    for offset in range(record.cigar, record.cigar_stop, 4):
        kind, length = cigar_operation(data, offset)
        if kind == bam_bytes.MATCH:
            for index in range(length):
                out[np.uint64(written + index)] = source[np.uint64(read + index)]
            read, written = read + length, written + length
        elif kind == bam_bytes.DELETION:
            for index in range(length):
                out[np.uint64(written + index)] = gap
            written += length
        elif kind == bam_bytes.INSERTION or kind == bam_bytes.SOFT_CLIP:
            read += length


@borrowing
def _cut(data: np.ndarray, record: np.record, shift: int, used: int, pieces: np.ndarray, count: int) -> int:
    """Add a record's pieces, which end at splices and at the edges of tiles. Gives the new count."""
    start, length = record.start - shift, 0
    if record.splices:
        for offset in range(record.cigar, record.cigar_stop, 4):
            kind, size = cigar_operation(data, offset)
            if kind == bam_bytes.SPLICE:
                count = _cut_at_tiles(start, length, used, pieces, count)
                start, used, length = start + length + size, used + length, 0
            elif kind == bam_bytes.MATCH or kind == bam_bytes.DELETION:
                length += size
    return _cut_at_tiles(start, length if record.splices else record.covered, used, pieces, count)


@borrowing
def _cut_at_tiles(start: int, length: int, offset: int, pieces: np.ndarray, count: int) -> int:
    position = max(start, 0)
    while position < start + length:
        piece = pieces[count]
        piece.start, piece.offset = position, offset + position - start
        piece.length = min(start + length - position, TILE - position % TILE)
        position, count = position + piece.length, count + 1
    return count
