"""Reads one of several equal stretches of a BAM's bytes, without an index or a pass over the rest.

BAM does not mark where a record starts, so a stretch starts at the first bytes that look like one. The reader
of the stretch before it must arrive at the same place, which proves the guess.
"""

import math
import re
from collections.abc import Generator, Iterator
from pathlib import Path

import numpy as np
import pysam

from hf_genome.errors import InputError
from hf_genome.io import bgzf
from hf_genome.io.alignments import open_alignments, records_of

_FIXED = np.dtype(
    {
        "names": ["size", "contig", "start", "name", "cigar", "bases", "mate_contig", "mate_start", "insert"],
        "formats": ["<i4", "<i4", "<i4", "u1", "<u2", "<u4", "<i4", "<i4", "<i4"],
        "offsets": [0, 4, 8, 12, 16, 20, 24, 28, 32],
    }
)
_NAME = re.compile(rb"[!-?A-~]+\0")
_LARGEST_RECORD = 2**28


def stretch_records(path: Path, number: int, count: int, threads: int) -> Iterator[pysam.AlignedSegment]:
    """`number` counts from 1."""
    with open_alignments(path) as alignments:
        first, contigs = alignments.tell(), alignments.nreferences

    def records_from(edge: int, threads: int) -> Generator[tuple[int, pysam.AlignedSegment], None, None]:
        """With the offset of each one's end, since an empty block would give its start two offsets."""
        byte = max(path.stat().st_size * edge // count, (first >> 16) + 1)
        if (start := _record_from(path, byte, contigs) if edge else first) is not None:
            alignments = open_alignments(path, threads)
            alignments.seek(start)
            yield from ((alignments.tell(), record) for record in records_of(alignments, path))

    stop, following = next(records_from(number, 1), (math.inf, None))
    for end, record in records_from(number - 1, threads):
        if end >= stop:
            if (end, record) != (stop, following):
                raise InputError(f"{path}: cannot be cut into {count} shards. Choose another number.")
            return
        yield record


def _record_from(path: Path, offset: int, contigs: int) -> int | None:
    """The virtual offset of the first record in the blocks that start from byte `offset` on."""
    address = bgzf.next_block(path, offset)
    if address is None:
        return None
    waiting = b""
    for blocks in bgzf.read_blocks(path, address, 1):
        for block in blocks:
            [data] = bgzf.inflate([block], path)
            if waiting:
                [own] = bgzf.inflate([waiting], path)
                if (start := _record_start(own + data, len(own), contigs)) is not None:
                    return address << 16 | start
                address += len(waiting)
            waiting = block
    return None  # The last block is the end-of-file marker.


def _record_start(data: bytes, limit: int, contigs: int) -> int | None:
    places = max(min(limit, len(data) - _FIXED.itemsize), 0)
    fields = np.ndarray(places, _FIXED, data, strides=1)
    bases = fields["bases"].astype(np.int64)
    least = (
        _FIXED.itemsize - 4 + (bases + 1) // 2 + bases + fields["name"] + 4 * fields["cigar"].astype(np.int64)
    )
    fits = (least <= fields["size"]) & (fields["size"] < _LARGEST_RECORD) & (fields["name"] > 1)
    for contig, start in ("contig", "start"), ("mate_contig", "mate_start"):
        fits &= (fields[contig] >= -1) & (fields[contig] < contigs) & (fields[start] >= -1)
    for place in np.flatnonzero(fits).tolist():
        name = place + _FIXED.itemsize
        if _NAME.fullmatch(data, name, name + int(fields["name"][place])):
            return place
    return None
