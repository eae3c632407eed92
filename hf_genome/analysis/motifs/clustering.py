"""Groups seqlets, and aligns each group on both strands into a matrix of counts."""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.special import expit, logsumexp

from hf_genome.analysis.motifs.matrices import (
    align,
    information,
    informative_columns,
    probabilities,
    site_weights,
)
from hf_genome.analysis.motifs.seqlets import REACH, Seqlets

SHIFT = 8  # A matrix may lie this far to either side of a seqlet's centre.
WIDTH = 2 * (REACH - SHIFT) + 1
PLACINGS = 2 * SHIFT + 1  # On each strand.
NEIGHBOURS = 12  # A first matrix comes from the seqlet with the most like it, and these.
ROUNDS = 12
MOST_PRIOR = 0.2  # That a seqlet holds a site. With more, a vague matrix would take in several motifs.
MOST_SEEDS = 12
FEWEST_SITES, FEWEST_COLUMNS = 8, 5
SAME_MOTIF = 0.85  # The correlation above which two clusters are merged.


class Cluster(NamedTuple):
    """`counts` is [WIDTH, 4], and `columns` the motif in it. Each member has its placing's number."""

    counts: np.ndarray
    columns: slice
    members: np.ndarray
    placings: np.ndarray

    @property
    def motif(self) -> np.ndarray:
        return self.counts[self.columns]

    @property
    def is_motif(self) -> bool:
        return len(self.members) >= FEWEST_SITES and len(self.motif) >= FEWEST_COLUMNS

    def site_starts(self, seqlets: Seqlets) -> tuple[np.ndarray, np.ndarray]:
        """Each member's first base on its sequence's forward strand, and whether it lies on the other."""
        is_reverse, shifts = np.divmod(self.placings, PLACINGS)
        offsets = np.where(
            is_reverse, REACH + 1 - shifts - self.columns.stop, shifts + self.columns.start - REACH
        )
        return seqlets.centres[self.members] + offsets, is_reverse.astype(bool)


def cluster_seqlets(seqlets: Seqlets, background: np.ndarray) -> list[Cluster]:
    """Each cluster takes its members out of the running before the next is seeded."""
    clusters: list[Cluster] = []
    likeness, placings = _likeness(seqlets)
    is_free, may_seed = np.ones(len(seqlets), bool), np.ones(len(seqlets), bool)
    for _ in range(MOST_SEEDS):
        free, seeds = np.flatnonzero(is_free), np.flatnonzero(is_free & may_seed)
        if len(free) < FEWEST_SITES or not len(seeds):
            break
        nearest = min(NEIGHBOURS, len(free))
        density = np.partition(likeness[np.ix_(seeds, free)], -nearest, 1)[:, -nearest:].sum(1)
        seed = seeds[density.argmax()]
        group = free[likeness[seed, free].argsort()[-nearest:]]
        may_seed[[seed, *group]] = False
        first = _placed(seqlets.bases[group])[np.arange(nearest), placings[seed, group]]
        cluster = refine(first.sum(0), seqlets, free, background, (group, first))
        if cluster.is_motif:
            is_free[cluster.members] = False
            _add_or_merge(clusters, cluster, seqlets, background)
    return clusters


def refine(
    counts: np.ndarray,
    seqlets: Seqlets,
    rows: np.ndarray,
    background: np.ndarray,
    counted: tuple[np.ndarray, np.ndarray] | None = None,
    rounds: int = ROUNDS,
) -> Cluster:
    """Expectation-maximisation over the sorted `rows`, each of which holds one site or none.

    `counted` gives the rows that are already in `counts`, and their bases. A seqlet is always scored without
    its own, or any group would come to fit itself. A placing is likelier as far as the matrix's information
    lies on important bases, which keeps a motif to what the model uses.
    """
    bases = _placed(seqlets.bases[rows])
    importance = _placed(seqlets.importance[rows, :, None])[..., 0]
    own, share = np.zeros((len(rows), WIDTH, 4), np.float32), MOST_PRIOR
    if counted:
        own[rows.searchsorted(counted[0])] = counted[1]
    flat = bases.reshape(len(rows), 2 * PLACINGS, -1)
    for _ in range(rounds):
        weights = site_weights((counts - own).clip(0), background).astype(np.float32)
        priors = (importance @ information(probabilities(counts, background), background)) ** 2 + 1e-20
        scores = (flat @ weights.reshape(len(rows), -1, 1))[..., 0] + np.log(priors / priors.sum(1)[:, None])
        evidence = logsumexp(scores, 1)
        belonging = expit(evidence + np.log(share / (1 - share)))
        chances = np.exp(scores - evidence[:, None]) * belonging[:, None]
        own = (chances.astype(np.float32)[:, None] @ flat).reshape(own.shape)
        counts, share = own.sum(0), float(np.clip(belonging.mean(), 0.01, MOST_PRIOR))
    members = np.flatnonzero(belonging > 0.5)
    placings = scores[members].argmax(1)
    counts = bases[members, placings].sum(0)
    return Cluster(counts, informative_columns(counts, background), rows[members], placings)


def gather(cluster: Cluster, seqlets: Seqlets, rows: np.ndarray, background: np.ndarray) -> Cluster:
    """The sites of a finished motif among other seqlets. More rounds could drift to another motif."""
    counts = np.zeros_like(cluster.counts)
    counts[cluster.columns] = cluster.motif
    return refine(counts, seqlets, rows, background, rounds=1)


def _add_or_merge(clusters: list[Cluster], new: Cluster, seqlets: Seqlets, background: np.ndarray) -> None:
    """Weak sites of a long motif tend to gather as a cluster of one of its parts."""
    for number, old in enumerate(clusters):
        part, whole = sorted((new, old), key=lambda own: len(own.motif))
        shares = probabilities(whole.motif, background), probabilities(part.motif, background)
        if align(*shares, as_part=True).correlation > SAME_MOTIF:
            larger = max(old, new, key=lambda own: len(own.members))
            merged = refine(larger.counts, seqlets, np.union1d(old.members, new.members), background)
            clusters[number] = merged if merged.is_motif else larger
            return
    clusters.append(new)


def _placed(tracks: np.ndarray) -> np.ndarray:
    """[n, 2 * REACH + 1, channels] to [n, 2 * PLACINGS, WIDTH, channels], with the forward strand first."""
    strands = [sliding_window_view(own, WIDTH, 1) for own in (tracks, tracks[:, ::-1, ::-1])]
    return np.ascontiguousarray(np.concatenate(strands, 1).swapaxes(2, 3))


def _likeness(seqlets: Seqlets) -> tuple[np.ndarray, np.ndarray]:
    """[n, n] each: the cosine of two seqlets' importance-weighted bases, and the column's best placing."""
    count = len(seqlets)
    tracks = _placed(seqlets.bases * seqlets.importance[..., None]).reshape(count, 2 * PLACINGS, 4 * WIDTH)
    tracks /= np.linalg.norm(tracks, axis=2, keepdims=True).clip(1e-20)
    best, placings = np.full((count, count), -1, np.float32), np.zeros((count, count), np.uint8)
    for placing in range(2 * PLACINGS):
        cosines = tracks[:, SHIFT] @ tracks[:, placing].T
        np.copyto(placings, placing, where=cosines > best)
        np.maximum(best, cosines, out=best)
    return best, placings
