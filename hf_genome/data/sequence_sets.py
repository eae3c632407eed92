"""Sequences with their targets: how some are held out, and which of them repeat others."""

import dataclasses
import functools
import hashlib
from collections.abc import Iterable, Mapping

import numpy as np

from hf_genome.dna import reverse_complement

HELD_OUT_RUNS = 5  # Intervals are held out as this many runs of neighbours.
CONTIG_STRIDE = 1 << 40


def genome_spans(intervals: Iterable[tuple[str, int, int]], lengths: Mapping[str, int]) -> np.ndarray:
    """[n, 2]: starts and stops along one line, on which the contigs lie far apart."""
    origins = {contig: number * CONTIG_STRIDE for number, contig in enumerate(lengths)}
    spans = [(origins[contig] + start, origins[contig] + stop) for contig, start, stop in intervals]
    return np.array(spans, np.int64).reshape(-1, 2)


class Cover:
    """Answers which spans share a base with any of its own."""

    def __init__(self, spans: np.ndarray) -> None:
        starts, stops = spans[spans[:, 0].argsort()].T
        self._starts, self._reach = starts.copy(), np.maximum.accumulate(np.append(-CONTIG_STRIDE, stops))

    def touches(self, spans: np.ndarray) -> np.ndarray:
        return self._reach[self._starts.searchsorted(spans[:, 1])] > spans[:, 0]


@dataclasses.dataclass(frozen=True)
class SequenceSet:
    """`targets` are as `Task.targets` gives them. Intervals have `spans`, from `genome_spans`."""

    source: str
    sequences: list[str]
    targets: np.ndarray
    spans: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.sequences)

    def take(self, is_taken: np.ndarray) -> "SequenceSet":
        sequences = [self.sequences[row] for row in np.flatnonzero(is_taken)]
        spans = None if self.spans is None else self.spans[is_taken]
        return SequenceSet(self.source, sequences, self.targets[is_taken], spans)

    def sample(self, most: int) -> "SequenceSet":
        return self.take(np.random.default_rng(0).permutation(len(self)) < most)

    @functools.cached_property
    def fingerprints(self) -> np.ndarray:
        """The same for either strand."""
        strands = (min(bases, reverse_complement(bases)).encode() for bases in self.sequences)
        return np.frombuffer(b"".join(hashlib.blake2b(own, digest_size=8).digest() for own in strands), "<u8")

    def repeats(self, other: "SequenceSet") -> np.ndarray:
        """Which rows are in `other` too, on either strand, or overlap one of its intervals."""
        is_repeat = np.isin(self.fingerprints, other.fingerprints)
        if self.spans is not None and other.spans is not None:
            is_repeat |= Cover(other.spans).touches(self.spans)
        return is_repeat

    def split(self, share: float) -> tuple["SequenceSet", "SequenceSet"]:
        """Those to train on, and about `share` of the rows. No row of the first repeats one of the second."""
        is_held = self._by_content(share) if self.spans is None else _by_position(self.spans, share)
        held_out = self.take(is_held)
        return self.take(~is_held & ~self.repeats(held_out)), held_out

    def _by_content(self, share: float) -> np.ndarray:
        """Each class gives its share. The choice depends on neither a seed nor the rows' order."""
        classes = self.targets if self.targets.dtype == np.int64 else np.zeros(len(self), np.int64)
        chosen = []
        for own in np.unique(classes):
            distinct = np.unique(self.fingerprints[classes == own])
            chosen.append(distinct[: min(max(round(share * len(distinct)), 1), len(distinct) - 1)])
        return np.isin(self.fingerprints, np.concatenate(chosen))


def _by_position(spans: np.ndarray, share: float) -> np.ndarray:
    """Runs spread along the genome, so that a file whose classes lie apart still gives each of them."""
    places = spans[:, 0].argsort(kind="stable").argsort() + 0.5
    runs = np.clip(int(share * len(spans)), 1, HELD_OUT_RUNS)
    return places * runs / len(spans) % 1 >= 1 - share
