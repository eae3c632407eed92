"""Reads the tags by which Dorado, Guppy and our basecaller tie a record to its signal."""

import dataclasses
import itertools

import numpy as np
import pysam

from hf_genome.errors import UnusableReadError
from hf_genome.io.alignments import all_tags, optional_tag
from hf_genome.io.read_groups import header_fields
from hf_genome.signals.moved_read import DIFFERENT, EQUAL, HARD_CLIP, MATCH, Alignment, MovedRead

NO_MOVES = "no move table"
SPAN_TOLERANCE = 10  # Blocks by which the moves may differ from what ts and ns say. Real files are off by 3.


def signal_id(record: pysam.AlignedSegment) -> str:
    """A split read's signal is its parent's."""
    return str(optional_tag(record, "pi") or record.query_name)


def not_callable(record: pysam.AlignedSegment) -> str:
    """Why a record has no signal of its own, or else ""."""
    if record.is_secondary or record.is_supplementary:
        return "secondary or supplementary"
    return "duplex" if optional_tag(record, "dx") == 1 or ";" in (record.query_name or "") else ""


def moved_read(record: pysam.AlignedSegment) -> MovedRead:
    """Its `first_sample` is provisional if the record has no ts; see `placed`."""
    table = optional_tag(record, "mv")
    if getattr(table, "typecode", "f") == "f" or len(table) < 2 or table[0] < 1:
        raise UnusableReadError(NO_MOVES)
    if record.has_tag("pi") and optional_tag(record, "pi") != record.query_name and not record.has_tag("sp"):
        raise UnusableReadError("split read without its offset")  # As Dorado 0.4.0 to 0.4.2 wrote them.

    clipped, alignment = (0, 0), None
    operations = [] if record.is_unmapped else record.cigartuples or []
    if any(kind in (MATCH, EQUAL, DIFFERENT) and length for kind, length in operations):
        cigar = np.fromiter(itertools.chain.from_iterable(operations), np.int64).reshape(-1, 2)
        span = record.reference_start, record.reference_end or 0
        alignment = Alignment(record.reference_name or "", *span, record.is_reverse, cigar)
        left, right = (length * (kind == HARD_CLIP) for kind, length in (operations[0], operations[-1]))
        clipped = (right, left) if record.is_reverse else (left, right)
    first = (_integer_tag(record, "sp") or 0) + (_integer_tag(record, "ts") or 0)
    read = MovedRead(
        record.get_forward_sequence() or "", np.asarray(table)[1:], table[0], first, clipped, alignment
    )
    read.check_sequence()
    return read


def placed(record: pysam.AlignedSegment, read: MovedRead, signal: np.ndarray, is_guppy: bool) -> MovedRead:
    """With its true `first_sample`. Raises `UnusableReadError` unless the moves lie within `signal`."""
    read = dataclasses.replace(read, first_sample=_first_sample(record, read, len(signal), is_guppy))
    read.called_signal(signal)
    return read


def _first_sample(record: pysam.AlignedSegment, read: MovedRead, samples: int, is_guppy: bool) -> int:
    """Where the moves start in a signal of `samples`, once the record's account of it has been checked."""
    trimmed, end, offset = (_integer_tag(record, name) for name in ("ts", "ns", "sp"))
    span, available = len(read.moves) * read.stride, samples - (offset or 0)
    if trimmed is None and available - span >= read.stride:
        if not is_guppy:
            raise UnusableReadError("trimmed, but no ts tag")
        return samples - span  # Guppy trims only the front, and its early versions did not say by how much.
    if end is not None:
        # Some versions count ns from the start of the signal, and some from the end of the trim.
        mismatch = min(abs(end - (trimmed or 0) - span), abs(end - span))
        if end > available or mismatch > SPAN_TOLERANCE * read.stride:
            detail = f"the moves span {span:,} samples, ns is {end:,}, and the signal has {available:,}"
            raise UnusableReadError("moves disagree with the signal", detail)
    return read.first_sample


def is_from_guppy(header: pysam.AlignmentHeader) -> bool:
    names = {program.get("PN", "").lower() for program in header_fields(str(header), "@PG")}
    return "guppy" in names and "dorado" not in names


def _integer_tag(record: pysam.AlignedSegment, name: str) -> int | None:
    value = optional_tag(record, name)
    if value is None or isinstance(value, int):
        return value
    # minimap2 has a ts:A of its own, which can stand before the basecaller's ts:i.
    return next((other for key, other, kind in all_tags(record) if (key, kind) == (name, "i")), None)
