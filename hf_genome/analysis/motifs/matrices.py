"""Position weight matrices. Each is [width, 4] in the order ACGT, so its other strand is `[::-1, ::-1]`."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import rel_entr

from hf_genome.dna import BASES, IUPAC, UNKNOWN_CODE

PSEUDOCOUNTS = 3.0  # In each column, spread as the background is.
EDGE_BITS = 0.1  # A column with less must be paid for by those beyond it.
CHANCE_BITS = 10.0  # Over all its sites, one random column in 300 has more.

ONE_HOT = np.eye(UNKNOWN_CODE + 1, len(BASES), dtype=np.float32)
_LETTERS = {frozenset(bases): letter for letter, bases in IUPAC.items()}


class Alignment(NamedTuple):
    """`shift` is the first matrix's column under the start of the second, after reversing that."""

    correlation: float
    shift: int
    is_reverse: bool
    overlap: int


class Matches(NamedTuple):
    """Each sequence's best, on either strand. The score is -inf if it has no run of known bases so long."""

    scores: np.ndarray
    starts: np.ndarray
    is_reverse: np.ndarray


def base_shares(sequences: Sequence[np.ndarray]) -> np.ndarray:
    """Over both strands."""
    counts = np.bincount(np.concatenate(sequences), minlength=len(BASES))[: len(BASES)] + 1
    return (counts + counts[::-1]) / (2 * counts.sum())


def probabilities(counts: np.ndarray, background: np.ndarray) -> np.ndarray:
    return (counts + PSEUDOCOUNTS * background) / (counts.sum(-1, keepdims=True) + PSEUDOCOUNTS)


def site_weights(counts: np.ndarray, background: np.ndarray) -> np.ndarray:
    """A site's log odds against the background is the sum of its bases' weights."""
    return np.log(probabilities(counts, background) / background)


def information(shares: np.ndarray, background: np.ndarray | float = 0.25) -> np.ndarray:
    """Bits in each column."""
    return rel_entr(shares, background).sum(-1) / np.log(2)


def informative_columns(counts: np.ndarray, background: np.ndarray) -> slice:
    """The run of columns that most exceeds what a flank has. It may span a spacer, or be empty."""
    floor = np.maximum(EDGE_BITS, CHANCE_BITS / counts.sum(1).clip(1))
    totals = np.append(0, (information(probabilities(counts, background), background) - floor).cumsum())
    stop = int((totals - np.minimum.accumulate(totals)).argmax())
    return slice(int(totals[: stop + 1].argmin()), stop)


def consensus(shares: np.ndarray) -> str:
    """In each column, the IUPAC letter for the bases that are over half as common as the commonest."""
    common = shares > shares.max(1, keepdims=True) / 2
    return "".join(_LETTERS[frozenset(np.array(list(BASES))[own])] for own in common)


def align(first: np.ndarray, second: np.ndarray, as_part: bool = False) -> Alignment:
    """The best Pearson correlation of two matrices of shares, over shifts and strands.

    Where only one has a column, the other counts as uniform, so a part of a motif scores below the whole.
    With `as_part`, the first's columns beyond the second are left out.
    """
    ours, found = first - 0.25, []
    for is_reverse, theirs in enumerate([second - 0.25, second[::-1, ::-1] - 0.25]):
        for shift in range(1 - len(theirs), len(ours)):
            start, stop = max(shift, 0), min(shift + len(theirs), len(ours))
            product = (ours[start:stop] * theirs[start - shift : stop - shift]).sum()
            scale = np.linalg.norm(ours[start:stop] if as_part else ours) * np.linalg.norm(theirs)
            found.append(Alignment(float(product / max(scale, 1e-12)), shift, bool(is_reverse), stop - start))
    return max(found)


def best_matches(weights: np.ndarray, sequences: Sequence[np.ndarray]) -> Matches:
    starts = np.cumsum([0, *(len(own) + 1 for own in sequences)])
    gap = np.full(len(weights), UNKNOWN_CODE, np.uint8)
    codes = np.concatenate([*(part for own in sequences for part in (own, gap[:1])), gap])
    strands = np.zeros((2, starts[-1]), np.float32)
    for total, own in zip(strands, (weights, weights[::-1, ::-1]), strict=True):
        for at, column in enumerate(np.pad(own, ((0, 0), (0, 1)), constant_values=-np.inf)):
            total += column.take(codes[at : at + len(total)])
    places = np.array([own.argmax() for own in np.split(strands.max(0), starts[1:])[:-1]], np.int64)
    best = strands[:, starts[:-1] + places]
    return Matches(best.max(0), places, best[1] > best[0])
