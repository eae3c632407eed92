"""Finds motifs in one half of the sequences, and tests them on the other."""

import zlib
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.stats import hypergeom, wilcoxon

from hf_genome.analysis.motifs.clustering import FEWEST_SITES, Cluster, cluster_seqlets, gather
from hf_genome.analysis.motifs.controls import are_novel, dinucleotide_shuffle, matched_lengths
from hf_genome.analysis.motifs.matrices import (
    base_shares,
    best_matches,
    consensus,
    information,
    probabilities,
    site_weights,
)
from hf_genome.analysis.motifs.seqlets import Seqlets, find_seqlets
from hf_genome.io.motif_files import Evidence, Motif, Site

SIGNIFICANCE = 0.01  # For both tests, after multiplying by the number of candidates.
THRESHOLD_QUANTILES = 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.85, 0.9, 0.95  # Of sequences' best matches.
LEAST_CONTRAST = 0.4  # Even random weights have slight but steady likes, which many sites make significant.
SHUFFLES, SHUFFLED_BASES = (
    10,
    200_000,
)  # Each sequence gets so many, or fewer once they make up so many bases.


class Findings(NamedTuple):
    """`distinct` counts the explained sequences that repeat no other.

    `unused` counts the candidates that are enriched, but that the model does not rely on.
    """

    motifs: list[Motif]
    background: np.ndarray
    distinct: int
    seqlets: int
    candidates: int
    unused: int


class _Halves(NamedTuple):
    """The first half and its shuffles. The rest is held out."""

    first: list[np.ndarray]
    shuffled: list[np.ndarray]
    explained: list[np.ndarray]
    importance: list[np.ndarray]
    tested: list[np.ndarray]
    controls: list[np.ndarray]


def find_motifs(
    explained: Sequence[np.ndarray],
    importance: Sequence[np.ndarray],
    sample: Sequence[np.ndarray] | None = None,
    negatives: Sequence[np.ndarray] = (),
    floor: float = 0.0,
) -> Findings:
    """Sequences are as `dna.encode` gives them. Each of the `explained` has an importance for each base.

    If the model's scores chose them, give a `sample` drawn without regard to the model. Its favourites would
    be enriched in whatever it likes. Without `negatives`, the controls are shuffles.
    """
    everything = {codes.tobytes(): codes for codes in (*explained, *(sample or ()))}
    novel = {
        key for key, is_novel in zip(everything, are_novel(everything.values()), strict=True) if is_novel
    }
    rows = {codes.tobytes(): row for row, codes in enumerate(explained)}
    distinct = np.array([row for key, row in rows.items() if key in novel], int)
    is_held = np.array([_is_held_out(codes.tobytes()) for codes in explained])
    held = distinct[is_held[distinct]]
    drawn = dict.fromkeys(codes.tobytes() for codes in sample or explained)
    tested = [everything[key] for key in drawn if key in novel and _is_held_out(key)]

    background, seqlets = base_shares(explained), find_seqlets(explained, importance, floor)
    seqlets = seqlets.take(np.isin(seqlets.owners, distinct))
    candidates = cluster_seqlets(seqlets.take(~is_held[seqlets.owners]), background)
    enriched = []
    if candidates and len(held) and tested:
        first = [explained[row] for row in np.setdiff1d(distinct, held)]
        tested, controls = matched_lengths(tested, negatives) if negatives else (tested, _shuffles(tested))
        second = [explained[row] for row in held], [importance[row] for row in held]
        halves = _Halves(first, _shuffles(first), *second, tested, controls)
        tests = ((own, _test(own.motif, halves, background, len(candidates))) for own in candidates)
        enriched = [(own, evidence) for own, evidence in tests if evidence.enrichment_e < SIGNIFICANCE]
    passed = sorted((pair for pair in enriched if _is_used(pair[1])), key=lambda pair: pair[1].enrichment_e)
    counts = len(distinct), len(seqlets), len(candidates), len(enriched) - len(passed)
    return Findings(_rebuilt(passed, seqlets, background), background, *counts)


def _is_used(evidence: Evidence) -> bool:
    """Seqlets at random places would hold enough sites of a common motif for clustering to find it."""
    return evidence.importance_e < SIGNIFICANCE and evidence.contrast >= LEAST_CONTRAST


def _is_held_out(key: bytes) -> bool:
    return zlib.crc32(key) >= 2**31


def _shuffles(sequences: list[np.ndarray]) -> list[np.ndarray]:
    random, times = np.random.default_rng(0), np.clip(SHUFFLED_BASES // sum(map(len, sequences)), 1, SHUFFLES)
    return [dinucleotide_shuffle(codes, random) for codes in sequences for _ in range(times)]


def _enrichment(scores: np.ndarray, controls: np.ndarray, least: float) -> tuple[float, int, int]:
    """Fisher's exact p-value, and how many of each set have a match."""
    hits, control_hits = (int((own >= least).sum()) for own in (scores, controls))
    chance = hypergeom.sf(hits - 1, len(scores) + len(controls), hits + control_hits, len(scores))
    return float(chance), hits, control_hits


def _test(counts: np.ndarray, halves: _Halves, background: np.ndarray, tries: int) -> Evidence:
    """The score that makes a match is chosen in the first half, as the matrix was."""
    weights = site_weights(counts, background)
    first, shuffled, tested, controls = (
        best_matches(weights, own).scores
        for own in (halves.first, halves.shuffled, halves.tested, halves.controls)
    )
    choices = np.quantile(first, THRESHOLD_QUANTILES, method="higher") - 1e-3  # Strands round differently.
    least = min(choices, key=lambda own: _enrichment(first, shuffled, own)[0])
    chance, hits, control_hits = _enrichment(tested, controls, least)

    bits, gains, spreads = information(probabilities(counts, background), background), [], []
    matches = best_matches(weights, halves.explained)
    for score, start, is_reverse, track in zip(*matches, halves.importance, strict=True):
        if score >= least and np.isfinite(score) and len(track) > len(weights):
            site = slice(start, start + len(weights))
            rest = np.delete(track, site)
            gains.append(np.average(track[site], weights=bits[::-1] if is_reverse else bits) - rest.mean())
            spreads.append(rest.std())
    reliance, contrast = 1.0, 0.0
    if np.count_nonzero(gains) >= FEWEST_SITES:
        reliance = float(wilcoxon(gains, alternative="greater", method="asymptotic").pvalue)
        contrast = float(np.mean(gains) / max(np.mean(spreads), 1e-20))
    return Evidence(
        hits, len(tested), control_hits, len(controls), chance * tries, reliance * tries, contrast
    )


def _rebuilt(passed: list[tuple[Cluster, Evidence]], seqlets: Seqlets, background: np.ndarray) -> list[Motif]:
    """From the seqlets of both halves. Each goes to the most enriched motif that it fits."""
    motifs: list[Motif] = []
    free = np.arange(len(seqlets))
    for candidate, evidence in passed:
        if len(free) and (cluster := gather(candidate, seqlets, free, background)).is_motif:
            free = np.setdiff1d(free, cluster.members)
            counts, (starts, is_reverse) = cluster.motif, cluster.site_starts(seqlets)
            places = zip(
                seqlets.owners[cluster.members].tolist(), starts.tolist(), is_reverse.tolist(), strict=True
            )
            shares = (counts + 1e-6) / (counts + 1e-6).sum(1, keepdims=True)
            sites = sorted(Site(*place) for place in places)
            motifs.append(Motif(f"motif_{len(motifs) + 1}", consensus(shares), shares, sites, evidence))
    return motifs
