"""A basecall with the move table that ties it to its signal, and perhaps an alignment."""

from dataclasses import dataclass

import numpy as np

from hf_genome.dna import encode
from hf_genome.errors import UnusableReadError

MATCH, INSERTION, DELETION, SKIP, SOFT_CLIP, HARD_CLIP, PADDING, EQUAL, DIFFERENT = range(9)

_USES_READ = np.isin(np.arange(16), [MATCH, INSERTION, SOFT_CLIP, HARD_CLIP, EQUAL, DIFFERENT])
_USES_REFERENCE = np.isin(np.arange(16), [MATCH, DELETION, SKIP, EQUAL, DIFFERENT])


@dataclass(frozen=True, eq=False)
class Alignment:
    """`cigar` is [operations, 2], of SAM's codes and lengths, in reference order."""

    contig: str
    start: int
    stop: int
    is_reverse: bool
    cigar: np.ndarray

    def check_unspliced(self) -> None:
        if (self.cigar[:, 0] == SKIP).any():
            raise UnusableReadError("spliced alignment")

    def read_positions(self) -> tuple[np.ndarray, np.ndarray]:
        """For each reference base in read direction: its place in the as-sequenced read, and if it has one.

        A deleted base points at the next read base. The first array has one more entry, for the end.
        """
        kinds, lengths = self.cigar[:: -1 if self.is_reverse else 1].T
        uses_read, reference_lengths = _USES_READ[kinds], lengths * _USES_REFERENCE[kinds]
        read_stops = np.cumsum(lengths * uses_read)
        is_paired = np.repeat(uses_read, reference_lengths)
        # Read bases that no reference base takes are clipped or inserted, and shift all that follow.
        shifts = np.repeat(read_stops - np.cumsum(reference_lengths * uses_read), reference_lengths)
        end = read_stops[np.flatnonzero((kinds != SOFT_CLIP) & (kinds != HARD_CLIP))[-1:]]
        return np.concatenate([np.cumsum(is_paired) - is_paired + shifts, end]), is_paired

    def coordinates(self, places: np.ndarray) -> np.ndarray:
        """The contig's own positions, for places counted along the alignment in read direction."""
        return self.stop - 1 - places if self.is_reverse else self.start + places


@dataclass(frozen=True, eq=False)
class MovedRead:
    """Everything is as sequenced. `moves` has a flag for each `stride` samples, from `first_sample` on.

    `clipped` counts the bases before and after `sequence` that a hard clip removed. The moves have them.
    """

    sequence: str
    moves: np.ndarray
    stride: int
    first_sample: int = 0
    clipped: tuple[int, int] = (0, 0)
    alignment: Alignment | None = None

    def check_sequence(self) -> None:
        flagged, bases = np.count_nonzero(self.moves), len(self.sequence) + sum(self.clipped)
        if flagged != bases or not self.sequence:
            raise UnusableReadError("moves disagree with the sequence", f"{flagged:,} moves, {bases:,} bases")

    def called_signal(self, signal: np.ndarray) -> np.ndarray:
        stop = self.first_sample + len(self.moves) * self.stride
        if self.first_sample < 0 or stop > len(signal):
            raise UnusableReadError("moves disagree with the signal", f"{stop:,} of {len(signal):,} samples")
        return signal[self.first_sample : stop]

    def agreement(self, reference: str) -> float:
        """The share of aligned bases that equal those of `reference`, the span of the alignment."""
        assert self.alignment is not None
        positions, is_paired = self.alignment.read_positions()
        own = encode(self.sequence).take(positions[:-1][is_paired] - self.clipped[0], mode="clip")
        return float((own == encode(reference)[is_paired]).mean())

    def base_starts(self) -> np.ndarray:
        """Each base's first sample in `called_signal`, and then its length."""
        return np.append(np.flatnonzero(self.moves != 0), len(self.moves)) * self.stride
