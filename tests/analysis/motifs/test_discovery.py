"""Planted sites, with a matrix's weights standing in for a model."""

import itertools
from collections import Counter

import numpy as np
import pytest
from scipy.stats import chisquare

from benchmarks.ctcf_motif import read_jaspar
from hf_genome.analysis.motifs.controls import are_novel, dinucleotide_shuffle, matched_lengths
from hf_genome.analysis.motifs.discovery import find_motifs
from hf_genome.analysis.motifs.matrices import align, best_matches, consensus
from hf_genome.dna import decode, encode, opposite_strand

BASES = 100


def sharp(text):
    return 0.02 + 0.92 * np.eye(4)[encode(text)]


GATA, SPACED = sharp("AGATAAG"), np.vstack([sharp("TCGGA"), np.full((6, 4), 0.25), sharp("ACATC")])


def plant(shares, count, seed, share=0.7):
    """Sequences, their importance with noise, and for each its site's start and strand, or None."""
    random, rows = np.random.default_rng(seed), []
    weights = np.log((shares + 0.01) / 0.26)
    for _ in range(count):
        codes, track, site = random.integers(4, size=BASES).astype(np.uint8), random.normal(0, 1, BASES), None
        if random.random() < share:
            bases = (random.random((len(shares), 1)) > shares.cumsum(1)[:, :3]).sum(1)
            losses = (4 * weights[range(len(bases)), bases] - weights.sum(1)) / 3
            start, is_reverse = site = int(random.integers(BASES - len(bases) + 1)), random.random() < 0.5
            codes[start : start + len(bases)] = opposite_strand(bases) if is_reverse else bases
            track[start : start + len(bases)] += losses[::-1] if is_reverse else losses
        rows.append((codes, track, site))
    return map(list, zip(*rows, strict=True))


def test_jaspars_ctcf_is_recovered_with_its_sites(shared):
    jaspar = read_jaspar(shared / "data/dna/motifs/MA0139.1.jaspar")
    sequences, importance, truth = plant(jaspar, 300, 0)
    [motif] = find_motifs(sequences, importance).motifs
    best = align(jaspar, motif.shares)
    assert best.correlation > 0.97 and best.overlap >= 17 and len(motif.shares) <= 21
    right = 0
    for sequence, start, is_reverse in motif.sites:
        on_other = is_reverse != best.is_reverse
        offset = len(jaspar) - best.shift - len(motif.shares) if on_other else best.shift
        right += truth[sequence] == (start - offset, on_other)
    assert right > 0.9 * len(motif.sites) and right > 0.85 * sum(map(bool, truth))


def test_a_short_and_a_spaced_motif_are_told_apart():
    parts = zip(plant(GATA, 200, 1), plant(SPACED, 120, 2), strict=True)
    sequences, importance, _ = (first + second for first, second in parts)
    motifs = find_motifs(sequences, importance).motifs
    assert len(motifs) == 2
    for shares in GATA, SPACED:
        assert max(align(shares, motif.shares).correlation for motif in motifs) > 0.95


@pytest.mark.parametrize("seed", range(3))
def test_a_motif_that_the_model_ignores_is_not_reported(seed):
    sequences, _, _ = plant(sharp("CCACCAGGGGGCGC"), 400, seed, share=1)
    found = find_motifs(sequences, list(np.random.default_rng(seed).normal(size=(400, BASES))))
    assert not found.motifs and found.unused


def test_a_motif_that_the_negatives_have_too_is_not_reported():
    sequences, importance, _ = plant(GATA, 300, 3)
    negatives, _, _ = plant(GATA, 300, 4)
    found = find_motifs(sequences, importance, negatives=negatives)
    assert found.candidates and not found.motifs


def test_the_models_favourites_are_no_evidence_of_enrichment():
    random = np.random.default_rng(0)
    sample = list(random.integers(4, size=(2000, BASES), dtype=np.uint8))
    scores, starts, _ = best_matches(np.log(GATA), sample)
    top = scores.argsort()[-200:]
    importance = random.normal(size=(len(top), BASES)) + 4 * (
        abs(np.arange(BASES) - starts[top, None] - 3) <= 3
    )
    favourites = [sample[row] for row in top]
    assert find_motifs(favourites, list(importance)).motifs
    assert not find_motifs(favourites, list(importance), sample).motifs


def test_overlapping_copies_are_no_evidence():
    random = np.random.default_rng(0)
    loci = random.integers(4, size=(3, BASES + 40), dtype=np.uint8)
    tracks = random.normal(size=loci.shape) + 4 * (abs(np.arange(BASES + 40) - 70) < 5)
    sequences, importance = (
        [row[at : at + BASES] for row in own for at in range(40)] for own in (loci, tracks)
    )
    found = find_motifs(sequences, importance)
    assert found.distinct == 3 and not found.motifs


@pytest.mark.parametrize("texts", [["ACGT"], ["N" * 30, "ACGTN" * 9], ["A" * 60] * 40])
def test_too_little_gives_no_motif(texts):
    assert not find_motifs(list(map(encode, texts)), [np.zeros(len(text)) for text in texts]).motifs


def test_copies_are_told_on_either_strand_but_adapters_pass():
    first, second, adapter = np.random.default_rng(0).integers(4, size=(3, BASES), dtype=np.uint8)
    tagged = [np.append(adapter[:40], own) for own in (first, second)]
    assert are_novel([*tagged, opposite_strand(first[20:])]).tolist() == [True, True, False]


def test_shuffles_are_uniform_among_those_with_the_same_pairs():
    text, random = "ACAGCANGAC", np.random.default_rng(0)
    pairs = sorted(itertools.pairwise(text))
    orders = {text[0] + "".join(own) + text[-1] for own in itertools.permutations(text[1:-1])}
    possible = {own for own in orders if sorted(itertools.pairwise(own)) == pairs}
    counts = Counter(decode(dinucleotide_shuffle(encode(text), random)) for _ in range(1500))
    assert set(counts) == possible and chisquare(list(counts.values())).pvalue > 0.001


def test_sets_are_cut_to_the_same_lengths():
    first, second = matched_lengths([np.arange(9), np.arange(3)], [np.arange(5)] * 4)
    assert [own.tolist() for own in first] == [[0, 1, 2], [2, 3, 4, 5, 6]]
    assert list(map(len, second)) == [3, 3, 5, 5]


def test_alignment_is_pearsons_correlation_with_uniform_padding():
    whole = np.random.default_rng(0).dirichlet([0.3] * 4, 12)
    best = align(whole, whole[2:9][::-1, ::-1])
    padded = np.pad(whole[2:9], ((2, 3), (0, 0)), constant_values=0.25)
    assert best == (pytest.approx(np.corrcoef(whole.ravel(), padded.ravel())[0, 1]), 2, True, 7)
    assert align(whole, whole[2:9], as_part=True).correlation == pytest.approx(1)
    assert consensus(np.array([[0.9, 0, 0.1, 0], [0.5, 0, 0.4, 0.1], [0.25] * 4])) == "ARN"
