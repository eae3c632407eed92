"""The signal under a few bases of one read, with their methylation calls."""

from pathlib import Path
from typing import Any

import numpy as np
import pysam

from hf_genome.analysis.methylation.calls import HYDROXYMETHYL, METHYL
from hf_genome.errors import InputError, UnusableReadError
from hf_genome.io import move_tags
from hf_genome.io.alignments import open_alignments, read_records
from hf_genome.io.region import Region
from hf_genome.io.signal_files import Paths, read_signals
from hf_genome.signals.moved_read import MovedRead


class CalledSignal:
    """`rows` has the bases as sequenced, and `signal` their current in pA, from the first one's first sample.

    The middle base is at `position`, CONTIG:N from 1, or else at `read_pos`, from 0 in the as-sequenced read.
    """

    def __init__(
        self, reads: Paths, bam: Path, read_id: str, position: str | None, read_pos: int | None, flank: int
    ) -> None:
        if (position is None) == (read_pos is None):
            raise InputError("Give either --position, on the reference, or --read-pos, in the read.")
        with open_alignments(bam) as alignments:
            lengths = dict(zip(alignments.references, alignments.lengths, strict=True))
            is_guppy = move_tags.is_from_guppy(alignments.header)
        place = None if position is None else _parse_position(position, lengths, bam)
        self.record = record = _find_record(bam, read_id, place)
        try:
            read = move_tags.moved_read(record)
            whole = _find_signal(reads, move_tags.signal_id(record))
            read = move_tags.placed(record, read, whole, is_guppy)
        except UnusableReadError as error:
            raise InputError(
                f"{bam}: the bases of {read_id} cannot be placed on its signal: {error}. "
                "Give the basecaller's own BAM, with its move tables."
            ) from error

        positions = _reference_positions(read)
        if place is not None:
            if place.start not in positions:
                raise InputError(f"{bam}: {read_id} has no base at {position}. Choose a position beside it.")
            read_pos = int(np.flatnonzero(positions == place.start)[0]) + read.clipped[0]
        first, stop = read.clipped[0], read.clipped[0] + len(read.sequence)
        if read_pos is None or not first <= read_pos < stop:
            raise InputError(f"--read-pos {read_pos}: {read_id} has the bases {first:,} to {stop - 1:,}.")
        self.read_pos, starts = read_pos, (read.base_starts() + read.first_sample).tolist()
        shown, probabilities = (
            range(max(read_pos - flank, first), min(read_pos + flank + 1, stop)),
            _calls(record),
        )
        self.signal = whole[starts[shown.start] : starts[shown.stop]]
        self.rows: list[dict[str, Any]] = [
            {
                "read_pos": at,
                "base": read.sequence[at - first],
                "position": int(positions[at - first]) + 1 or None,
                "first_sample": starts[at],
                "samples": starts[at + 1] - starts[at],
                "mean_current": float(whole[starts[at] : starts[at + 1]].mean()),
                "probability": probabilities.get(at - first),
            }
            for at in shown
        ]


def _parse_position(text: str, lengths: dict[str, int], bam: Path) -> Region:
    if text in lengths or "-" in text.rpartition(":")[2]:
        raise InputError(f"--position {text}: give one base, such as chr1:1000.")
    contig, start, _ = Region.parse(text, lengths, bam, "--position")
    return Region(contig, start, start + 1)


def _find_record(bam: Path, read_id: str, place: Region | None) -> pysam.AlignedSegment:
    for record in place.records(bam) if place else read_records(bam):
        if (record.query_name or "").lower() == read_id.lower() and not move_tags.not_callable(record):
            return record
    where = f" at {place.contig}:{place.stop:,}" if place else ""
    raise InputError(
        f"{bam}: has no primary simplex record of {read_id}{where}. `samtools view` lists the reads."
    )


def _find_signal(reads: Paths, read_id: str) -> np.ndarray:
    if (read := next(read_signals(reads, {read_id}), None)) is None:
        raise InputError(
            f"{read_id}: is in none of the signal files. Give those that the BAM was called from."
        )
    if read.problem:
        raise InputError(f"{read.info.path}: the signal of {read_id} cannot be used ({read.problem}).")
    return read.signal


def _reference_positions(read: MovedRead) -> np.ndarray:
    """For each base as sequenced, or -1."""
    positions = np.full(len(read.sequence), -1)
    if read.alignment:
        places, is_paired = read.alignment.read_positions()
        positions[places[:-1][is_paired] - read.clipped[0]] = read.alignment.coordinates(
            np.flatnonzero(is_paired)
        )
    return positions


def _calls(record: pysam.AlignedSegment) -> dict[int, float]:
    """The explicit calls of 5mC and 5hmC together, by place in the as-sequenced SEQ."""
    probabilities: dict[int, float] = {}
    for (_, _, code), pairs in (record.modified_bases_forward or {}).items():
        for at, value in pairs if str(code) in METHYL | HYDROXYMETHYL else []:
            probabilities[at] = min(probabilities.get(at, 0) + (value + 0.5) / 256, 1)
    return probabilities
