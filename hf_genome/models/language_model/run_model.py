"""The run model: what a run's other reads say follows each context.

Its settings were tuned on real E. coli and human reads; docs/benchmarks.md has the method.
"""

import hashlib
import math

import numpy as np

from hf_genome.dna import opposite_strand
from hf_genome.kernels.language import Scoring, occurrences, predict_along
from hf_genome.kernels.language.contexts import CONTEXT_BASES
from hf_genome.kernels.language.occurrences import BUCKET_ENTRIES, FLANK_BASES, TAGS, Occurrences

SCORING = Scoring(alpha=2.0, levelling=0.35, cap=7.5)
PRIOR_WEIGHT = 0.7
GRADE_EDGES, GRADE_WEIGHTS = (0.6, 0.85, 0.97), (0.25, 0.44, 0.7, 1.0)  # By the decoder's confidence.
FLANK_GAIN = 1.3  # For each further base that matches.

BYTES_PER_BASE = 10  # Four for each strand, in a table that is four fifths full.
ROOMY_BYTES_PER_BASE = 32  # While the budget allows, so that a locus seldom shares its bucket.
LEAST_COVERAGE = 8  # What the table must hold of a genome.
SEED_SURPLUS = 4  # Bases beyond those that make a seed unique, so that 1 in 256 or fewer matches by chance.
SHORTEST_SEED = 13
_BUCKET_BYTES = 4 * BUCKET_ENTRIES


def capacity(memory_bytes: int) -> int:
    """The called bases that a table of that size takes."""
    return memory_bytes // BYTES_PER_BASE


def largest_genome(memory_bytes: int) -> int:
    return capacity(memory_bytes) // LEAST_COVERAGE


def grades(confidence: np.ndarray) -> np.ndarray:
    return np.searchsorted(GRADE_EDGES, confidence).astype(np.uint8)


class RunModel:
    """Reads are known by their number, and see only those of their own barcode."""

    def __init__(self, bases: int, memory_bytes: int) -> None:
        buckets = min(bases * ROOMY_BYTES_PER_BASE, memory_bytes) // _BUCKET_BYTES + 1
        unique_bases = math.ceil(math.log(2 * bases + 1, 4))
        seed_bases = min(max(unique_bases + SEED_SURPLUS, SHORTEST_SEED), CONTEXT_BASES - FLANK_BASES)
        weights = np.outer(FLANK_GAIN ** np.arange(FLANK_BASES + 1), GRADE_WEIGHTS).astype(np.float32)
        self._table = Occurrences(occurrences.empty_entries(buckets), seed_bases, weights, PRIOR_WEIGHT)
        self.error_rate = 0.0  # Of the counted calls, as their qualities claim.

    @property
    def seed_bases(self) -> int:
        return self._table.seed_bases

    def add(self, number: int, barcode: str, codes: np.ndarray, grades: np.ndarray) -> None:
        table = self.without(number, barcode)
        occurrences.add(table, codes.copy(), grades)
        occurrences.add(table, opposite_strand(codes), grades[::-1].copy())

    def without(self, number: int, barcode: str) -> Occurrences:
        """The model for one read, with its own counts taken out."""
        salt = int.from_bytes(hashlib.sha256(barcode.encode()).digest()[:7]) if barcode else 0
        return self._table._replace(tag=number % TAGS, salt=salt)


def shared_bases(table: Occurrences, codes: np.ndarray) -> int:
    """How many of a read's bases some other read has too, after the same seed."""
    probabilities = predict_along(table, None, codes.copy())
    return int(np.count_nonzero(probabilities[np.arange(len(codes)), codes] > 0.26))
