"""Draws stretches of sequence from genomes, and keeps held-out sequence out of them."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.ndimage import maximum_filter1d

from hf_genome.data.traces import true_runs
from hf_genome.dna import UNKNOWN_CODE, encode, opposite_strand
from hf_genome.errors import InputError
from hf_genome.io.sequences import read_sequences
from hf_genome.signals.kmer_table import kmer_indices

MATCH_BASES = 19  # Sequences that share this many bases in a row count as the same.
SHORTEST_STRETCH = 100
_BLOCK = 1 << 22  # Bases that are matched at a time.


def read_codes(paths: Iterable[Path]) -> list[np.ndarray]:
    return [encode(record.sequence) for path in paths for record in read_sequences(path)]


class HeldOut:
    """Sequences, on both strands, that training must not see."""

    def __init__(self, sequences: Iterable[np.ndarray]) -> None:
        strands = [strand for codes in sequences for strand in (codes, opposite_strand(codes % UNKNOWN_CODE))]
        self.words = np.unique(np.concatenate([np.empty(0, np.int64), *map(_words, strands)]))

    def covers(self, codes: np.ndarray) -> np.ndarray:
        """Which bases lie in a match."""
        is_centre = np.zeros(len(codes), bool)
        for first in range(0, len(codes) if len(self.words) else 0, _BLOCK):
            words = _words(codes[first : first + _BLOCK + MATCH_BASES - 1])
            found = self.words.take(self.words.searchsorted(words), mode="clip") == words
            is_centre[first + MATCH_BASES // 2 :][: len(found)] = found
        return maximum_filter1d(is_centre, MATCH_BASES)


def coverage(codes: np.ndarray) -> np.ndarray:
    """For each base, how often the word that starts there occurs in `codes`."""
    _, inverse, counts = np.unique(
        kmer_indices(codes, MATCH_BASES, 0), return_inverse=True, return_counts=True
    )
    return counts[inverse]


def _words(codes: np.ndarray) -> np.ndarray:
    return kmer_indices(codes % UNKNOWN_CODE, MATCH_BASES, 0)[: max(len(codes) - MATCH_BASES + 1, 0)]


class Fragment(NamedTuple):
    """`codes` are in read direction. `start` is the leftmost position on the contig."""

    contig: str
    start: int
    is_reverse: bool
    codes: np.ndarray


class Genomes:
    """The gap-free stretches of some FASTA files, at a byte for each base."""

    def __init__(self, paths: Sequence[Path], held_out: HeldOut | None = None) -> None:
        self.contigs: list[tuple[str, int]] = []
        self.stretches: list[Fragment] = []
        for record in (record for path in paths for record in read_sequences(path)):
            self.contigs.append((record.name, len(record.sequence)))
            codes = encode(record.sequence)
            for first, stop in true_runs(codes != UNKNOWN_CODE).tolist():
                known = codes[first:stop]
                runs = [(0, len(known))] if held_out is None else true_runs(~held_out.covers(known)).tolist()
                self.stretches.extend(
                    Fragment(record.name, first + low, False, known[low:high].copy())
                    for low, high in runs
                    if high - low >= SHORTEST_STRETCH
                )
        if not self.stretches:
            names = ", ".join(map(str, paths))
            raise InputError(f"{names}: has no stretch of {SHORTEST_STRETCH} bases of A, C, G and T to use.")
        self.ends = np.cumsum([len(stretch.codes) for stretch in self.stretches])

    def draw(self, random: np.random.Generator, bases: int) -> Fragment:
        """From either strand. It is shorter than asked if its stretch is."""
        stretch = self.stretches[self.ends.searchsorted(random.integers(self.ends[-1]), "right")]
        offset = int(random.integers(max(len(stretch.codes) - bases, 0) + 1))
        codes, is_reverse = stretch.codes[offset : offset + bases], bool(random.integers(2))
        return Fragment(
            stretch.contig,
            stretch.start + offset,
            is_reverse,
            opposite_strand(codes) if is_reverse else codes,
        )
