"""Finds the fields of BAM records in their decompressed bytes.

pysam makes Python objects of a record's CIGAR, bases and tags. That takes longer than decompressing them,
and holds the GIL. Numba checks no bounds, so every offset is checked here, once.
"""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import numba
import numpy as np

from hf_genome.dna import UNKNOWN_CODE, encode
from hf_genome.io.alignments import damaged_file

compiled = numba.njit(cache=True, nogil=True, error_model="numpy")
# For functions that make no arrays. It spares them an atomic count of references at every call and slice.
borrowing = numba.njit(cache=True, nogil=True, error_model="numpy", _nrt=False)

MATCH, INSERTION, DELETION, SPLICE, SOFT_CLIP, HARD_CLIP, PADDING, EQUAL, DIFFERENT = range(9)
FIXED_BYTES = 36
COMMA, SEMICOLON = b",;"

_SPANS = ["name", "cigar", "mm", "ml", "barcode", "read_group"]
RECORD = np.dtype(
    [
        (name, np.int64)
        for name in [
            *["contig", "start", "stop", "flag", "length"],
            *["sequence", *_SPANS, *(f"{span}_stop" for span in _SPANS)],  # Offsets in the bytes.
            *["cigar_length", "covered", "splices", "hard_clipped"],  # Bases or counts, from the CIGAR.
            *["tagged_length", "haplotype", "phase_block", "duplex"],  # MN, HP, PS and dx, or 0.
        ]
    ]
)

_MM, _OLD_MM, _ML, _OLD_ML, _MN, _HP, _PS, _DX, _BC, _SM, _RG, _CG = (
    int.from_bytes(name, "little") for name in b"MM Mm ML Ml MN HP PS dx BC SM RG CG".split()
)
_TEXT, _HEX, _ARRAY, _FLOAT, _CHARACTER, _BYTE = b"ZHBfAC"
_WIDTHS = np.zeros(256, np.int64)
_WIDTHS[list(b"AcCsSiIfd")] = 1, 1, 1, 2, 2, 4, 4, 4, 8
_BASES = encode("=ACMGRSVTWYHKDBN")
_BASE_PAIRS = np.stack([_BASES.repeat(16), np.tile(_BASES, 16)], axis=1).view(np.uint16).ravel()


class RecordBytes(NamedTuple):
    data: np.ndarray
    bounds: np.ndarray  # Where each record starts, and where the last one stops.


def whole_records(chunks: Iterable[list[bytes]], skip: int, path: Path) -> Iterator[RecordBytes]:
    """Cut a stream, less its first `skip` bytes, between records."""
    rest = b""
    for chunk in chunks:
        data = np.frombuffer(b"".join([rest, *chunk]), np.uint8)[skip:]
        bounds = _record_bounds(data)
        rest, skip = data[bounds[-1] :].tobytes(), 0
        yield RecordBytes(data, bounds)
    if rest:
        raise damaged_file(path, "its last record is incomplete")


def index_records(batch: RecordBytes, path: Path) -> np.ndarray:
    """A RECORD for each."""
    records = np.zeros(len(batch.bounds) - 1, RECORD)
    if not _index(batch.data, batch.bounds, records):
        raise damaged_file(path, "a record's fields do not fit in it")
    return records


def distinct_texts(
    data: np.ndarray, records: np.ndarray, span: str, heads_only: bool = False
) -> tuple[list[str], np.ndarray]:
    """The different values of a text field, and which one each record has.

    With `heads_only`, values count as the same if they differ only between a comma and the next semicolon.
    """
    starts, stops = records[span].copy(), records[f"{span}_stop"].copy()
    _, firsts, choices = np.unique(_hashes(data, starts, stops, heads_only), True, True)
    texts = [data[starts[first] : stops[first]].tobytes().decode(errors="replace") for first in firsts]
    return texts, choices


def name_hashes(data: np.ndarray, records: np.ndarray) -> np.ndarray:
    """64 bits for each record's read name."""
    return _hashes(data, records["name"].copy(), records["name_stop"].copy(), False).view(np.int64)


@compiled
def _hashes(data: np.ndarray, starts: np.ndarray, stops: np.ndarray, heads_only: bool) -> np.ndarray:
    hashes = np.empty(len(starts), np.uint64)
    for index in range(len(starts)):
        value, is_skipping = np.uint64(0xCBF29CE484222325), False  # FNV-1a.
        previous = SEMICOLON
        for character in data[starts[index] : stops[index]]:
            # A comma with no head before it is a fault, which must tell this tag from a sound one.
            ends_head = heads_only & (character == COMMA) & (previous != SEMICOLON)
            is_skipping, previous = (is_skipping | ends_head) & (character != SEMICOLON), character
            if not is_skipping:
                value = (value ^ np.uint64(character)) * np.uint64(0x100000001B3)
        hashes[index] = value
    return hashes


@compiled
def unpack_bases(data: np.ndarray, record: np.record) -> np.ndarray:
    """SEQ, in the codes of `dna.encode`."""
    packed = data[record.sequence : record.sequence + (record.length + 1) // 2]
    pairs = np.empty(len(packed), np.uint16)
    for index in range(len(packed)):
        pairs[index] = _BASE_PAIRS[packed[index]]
    return pairs.view(np.uint8)[: record.length]


@borrowing
def complement(base: int) -> int:
    return base if base == UNKNOWN_CODE else 3 - base


@borrowing
def cigar_operation(data: np.ndarray, offset: int) -> tuple[int, int]:
    """Its kind and length. Those that pair a base with the reference are all a MATCH."""
    word = _uint32(data, offset)
    kind = word & 15
    return (MATCH if kind in (EQUAL, DIFFERENT) else kind), word >> 4


@borrowing
def _uint16(data: np.ndarray, offset: int) -> int:
    return np.int64(data[np.uint64(offset)]) | np.int64(data[np.uint64(offset + 1)]) << 8  # type: ignore[return-value]


@borrowing
def _uint32(data: np.ndarray, offset: int) -> int:
    return _uint16(data, offset) | _uint16(data, offset + 2) << 16


@compiled
def _signed(value: int, width: int) -> int:
    return value - (value >> (8 * width - 1) << 8 * width)


@compiled
def _record_bounds(data: np.ndarray) -> np.ndarray:
    bounds, count = np.zeros(len(data) // FIXED_BYTES + 1, np.int64), 0
    while bounds[count] + FIXED_BYTES <= len(data):
        stop = bounds[count] + max(4 + _uint32(data, bounds[count]), FIXED_BYTES)
        if stop > len(data):
            break
        count += 1
        bounds[count] = stop
    return bounds[: count + 1].copy()


@borrowing
def _index(data: np.ndarray, bounds: np.ndarray, records: np.ndarray) -> bool:
    for index, record in enumerate(records):
        start, stop = bounds[index], bounds[index + 1]
        record.contig = _signed(_uint32(data, start + 4), 4)
        record.start = _signed(_uint32(data, start + 8), 4)
        record.flag = _uint16(data, start + 18)
        record.length = _uint32(data, start + 20)
        record.name = start + FIXED_BYTES
        record.cigar = record.name_stop = record.name + data[start + 12]
        record.sequence = record.cigar_stop = record.cigar + 4 * _uint16(data, start + 16)
        if not _index_tags(data, record.sequence + (record.length + 1) // 2 + record.length, stop, record):
            return False
        _measure_cigar(data, record)
    return True


@borrowing
def _index_tags(data: np.ndarray, offset: int, stop: int, record: np.record) -> bool:
    while offset + 4 <= stop:
        name, kind, start = _uint16(data, offset), data[offset + 2], offset + 3
        if kind in (_TEXT, _HEX):
            offset = start
            while offset < stop and data[np.uint64(offset)]:
                offset += 1
            _note_text(name, start, offset, record)
            offset += 1
        elif kind == _ARRAY and start + 5 <= stop and _WIDTHS[data[start]]:
            offset = start + 5 + _WIDTHS[data[start]] * _uint32(data, start + 1)
            if data[start] == _BYTE and (name == _ML or (name == _OLD_ML and not record.ml)):
                record.ml, record.ml_stop = start + 5, offset
            elif name == _CG and _WIDTHS[data[start]] == 4:  # A CIGAR of over 65,535 operations.
                record.cigar, record.cigar_stop = start + 5, offset
        elif _WIDTHS[kind] and start + _WIDTHS[kind] <= stop:
            offset = start + _WIDTHS[kind]
            if kind not in (_FLOAT, _CHARACTER):
                _note_integer(name, data, start, _WIDTHS[kind], record)
        else:
            return False
    return offset == stop


@compiled
def _note_text(name: int, start: int, stop: int, record: np.record) -> None:
    if name == _MM or (name == _OLD_MM and not record.mm):
        record.mm, record.mm_stop = start, stop
    elif stop > start and (name == _BC or (name == _SM and not record.barcode)):
        record.barcode, record.barcode_stop = start, stop
    elif name == _RG:
        record.read_group, record.read_group_stop = start, stop


@borrowing
def _note_integer(name: int, data: np.ndarray, start: int, width: int, record: np.record) -> None:
    value = 0
    for index in range(width):
        value |= data[start + index] << 8 * index
    if name == _MN:
        record.tagged_length = value
    elif name == _HP:
        record.haplotype = value
    elif name == _PS:
        record.phase_block = value
    elif name == _DX:
        record.duplex = _signed(value, width)


@borrowing
def _measure_cigar(data: np.ndarray, record: np.record) -> None:
    bases = covered = spliced = 0
    for offset in range(record.cigar, record.cigar_stop, 4):
        kind, length = cigar_operation(data, offset)
        bases += length * ((kind == MATCH) | (kind == INSERTION) | (kind == SOFT_CLIP))
        covered += length * ((kind == MATCH) | (kind == DELETION))
        if kind == SPLICE:
            spliced += length
            record.splices += 1
        elif kind == HARD_CLIP:
            record.hard_clipped += length
    record.cigar_length, record.covered, record.stop = bases, covered, record.start + covered + spliced
