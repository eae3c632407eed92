"""Seqlets: the short windows that matter most to a model."""

import dataclasses
from collections.abc import Sequence

import numpy as np
from scipy.ndimage import convolve1d

from hf_genome.analysis.motifs.matrices import ONE_HOT
from hf_genome.dna import UNKNOWN_CODE

CORE_BASES = 9  # Importance is summed over this many.
APART_BASES = 15  # The least distance between two seqlets, so that one site seldom gives two.
REACH = 23  # Bases kept on either side of a seqlet's centre.
BASES_PER_SEQLET = 50  # A sequence gives at most one for so many of its bases.
DEVIATIONS = 2.0  # A core's sum must lie this far above the median of all cores.
MOST_SEQLETS = 2000  # Comparing them takes time and memory by the square.


@dataclasses.dataclass(frozen=True)
class Seqlets:
    """`bases` is [n, 2 * REACH + 1, 4], one-hot and 0 where unknown. `importance` is never below 0."""

    owners: np.ndarray
    centres: np.ndarray
    bases: np.ndarray
    importance: np.ndarray

    def __len__(self) -> int:
        return len(self.owners)

    def take(self, rows: np.ndarray) -> "Seqlets":
        return Seqlets(self.owners[rows], self.centres[rows], self.bases[rows], self.importance[rows])


def find_seqlets(sequences: Sequence[np.ndarray], importance: Sequence[np.ndarray], floor: float) -> Seqlets:
    """Strongest first. No core's sum is under `floor`."""
    # A sequence that scores high loses a little by any change, which says nothing of where.
    tracks = [own - np.median(own) for own in importance]
    sums = [convolve1d(own, np.ones(CORE_BASES), mode="constant") for own in tracks]
    low, middle = np.quantile(np.concatenate(sums), [0.16, 0.5])  # Sites widen only the upper side.
    least = max(middle + DEVIATIONS * (middle - low), floor)
    peaks = [(own[centre], owner, centre) for owner, own in enumerate(sums) for centre in _peaks(own, least)]
    chosen = np.array([peak[1:] for peak in sorted(peaks, reverse=True)[:MOST_SEQLETS]], int).reshape(-1, 2)
    codes = np.full((len(chosen), 2 * REACH + 1), UNKNOWN_CODE)
    weights = np.zeros(codes.shape, np.float32)
    for row, (owner, centre) in enumerate(chosen):
        start, stop = max(centre - REACH, 0), min(centre + REACH + 1, len(tracks[owner]))
        inside = row, slice(start - centre + REACH, stop - centre + REACH)
        codes[inside], weights[inside] = sequences[owner][start:stop], tracks[owner][start:stop].clip(0)
    return Seqlets(chosen[:, 0], chosen[:, 1], ONE_HOT[codes], weights)


def _peaks(sums: np.ndarray, least: float) -> list[int]:
    free, centres = sums.copy(), list[int]()
    while len(centres) < max(len(sums) // BASES_PER_SEQLET, 1) and free[centre := int(free.argmax())] > least:
        centres.append(centre)
        free[max(centre - APART_BASES + 1, 0) : centre + APART_BASES] = -np.inf
    return centres
