"""The corpus, and the pairs and batches that are drawn from it."""

import re

import numpy as np
import pytest

from hf_genome.data import corpus as corpus_module
from hf_genome.data.corpus import Corpus
from hf_genome.data.masking import Masking
from hf_genome.data.pair_batches import PairBatches, length_shares
from hf_genome.data.segment_pairs import ChunkPairs, PeakPairs, read_peaks
from hf_genome.dna import decode, reverse_complement
from hf_genome.errors import InputError
from tests.models.dnabert.networks import random_dna

DNA = random_dna(120_000)
GAPPED = f"{DNA[:30_000]}{'N' * 5000}{DNA[35_000:35_040]}R{DNA[35_041:].lower()}"
IS_NEXT = np.arange(600) % 2 == 0


def corpus_of(folder, **contigs):
    (folder / "genome.fa").write_text("".join(f">{name}\n{bases}\n" for name, bases in contigs.items()))
    return Corpus([folder / "genome.fa"])


def drawn(source, bases):
    """For each segment, found by its text alone: its start and stop in DNA, and whether it is reversed."""
    pairs = source.draw(np.random.default_rng(0), IS_NEXT, bases)
    for row, split in zip(map(decode, source.codes(pairs)), pairs.splits, strict=True):
        assert len(row) == bases
        yield [located(text) for text in (row[:split], row[split:])]


def located(text):
    is_reverse = text not in DNA
    start = DNA.index(reverse_complement(text) if is_reverse else text)
    return start, start + len(text), is_reverse


def covered(pairs):
    is_covered = np.zeros(len(DNA), bool)
    for start, stop, _ in (segment for pair in pairs for segment in pair):
        is_covered[start:stop] = True
    return is_covered


def test_the_sides_share_out_the_gap_free_bases_however_the_scan_is_cut(tmp_path, monkeypatch):
    whole = corpus_of(tmp_path, a=GAPPED)
    monkeypatch.setattr(corpus_module, "SCAN_BASES", 1000)
    corpus = corpus_of(tmp_path, a=GAPPED)
    assert list(corpus.training.sequences()) == list(whole.training.sequences())
    assert 0.02 <= corpus.held_out.sizes.sum() / 115_000 < 0.03
    sides = corpus.training, corpus.held_out
    texts = sorted((text for side in sides for text in side.sequences()), key=DNA.index)
    assert "".join(texts) == "".join(re.findall("[ACGT]{100,}", GAPPED.upper()))


@pytest.mark.parametrize("first", [0, 1], ids=["bedtools", "samtools"])
def test_no_held_out_base_is_trained_on_although_excerpts_overlap(tmp_path, first):
    excerpts = {f"a:{at + first}-{at + 1000}": DNA[at : at + 1000] for at in range(0, 119_000, 370)}
    corpus = corpus_of(tmp_path, a=GAPPED, **excerpts)
    held_out = covered([map(located, corpus.held_out.sequences())])
    assert not (covered([map(located, corpus.training.sequences())]) & held_out).any()
    trained, validated = (covered(drawn(ChunkPairs(own), 250)) for own in (corpus.training, corpus.held_out))
    assert not (trained & held_out).any() and not (validated & ~held_out).any()
    assert trained.mean() > 0.5 and validated.any()


@pytest.mark.parametrize("side", ["training", "held_out"])
def test_true_pairs_follow_on_either_strand_and_false_ones_lie_apart(tmp_path, side):
    pairs = list(drawn(ChunkPairs(getattr(corpus_of(tmp_path, a=DNA[:3000]), side)), 130))
    for is_next, (first, second) in zip(IS_NEXT, pairs, strict=True):
        gap = max(first[0], second[0]) - min(first[1], second[1])
        assert (gap == 0 and first[2] == second[2] == (first[0] > second[0])) if is_next else gap > 0
    assert 0.4 < np.mean([first[2] for first, _ in pairs]) < 0.6
    assert len({first[1] - first[0] for first, _ in pairs}) > 80


def test_peaks_pair_with_their_own_flank_or_the_same_flank_of_another(tmp_path):
    peaks = [(start, start + 20 + start % 170) for start in range(1000, 119_000, 1500)]
    lines = [f"a\t{start}\t{stop}" for start, stop in peaks] + ["b\t5\t90", "a\t1001\t1015", "a\t700\t701"]
    (tmp_path / "peaks.bed").write_text("\n".join(lines))
    corpus = corpus_of(tmp_path, a=GAPPED)
    table, counts = read_peaks(tmp_path / "peaks.bed", corpus)
    assert table[:, 1:].tolist() == list(map(list, peaks)) and list(counts.values()) == [1, 1, 1]
    pairs, roles = list(drawn(PeakPairs(corpus.training, table), 130)), set()
    edges = {edge: number for number, peak in enumerate(peaks) for edge in peak}
    for is_next, pair in zip(IS_NEXT, pairs, strict=True):
        first, second = pair
        owners = edges[first[0 if first[2] else 1]], edges[second[1 if second[2] else 0]]
        assert (owners[0] == owners[1]) == is_next
        inside = [
            peaks[at][0] <= own[0] and own[1] <= peaks[at][1] for at, own in zip(owners, pair, strict=True)
        ]
        roles.add((is_next, *inside))
    assert roles == {(is_next, first, not first) for is_next in (True, False) for first in (True, False)}
    assert not (covered(pairs) & ~covered([map(located, corpus.training.sequences())])).any()


def test_batches_have_the_same_tokens_at_each_length_that_fits(tmp_path):
    shares = length_shares(512, 0.1)
    assert shares == pytest.approx({64: 0.36, 128: 0.36, 256: 0.18, 512: 0.1})
    corpus = corpus_of(tmp_path, **{f"a{at}": DNA[at : at + 300] for at in range(0, 30_000, 300)})
    batches = PairBatches(ChunkPairs(corpus.training), Masking(4, 0.15, 3), shares, 1024)
    pool = batches(0, np.random.default_rng(0))
    assert {batch["input_ids"].shape for batch in pool} == {(16, 64), (8, 128), (4, 256)}
    assert {batch["next_sentence_label"].float().mean().item() for batch in pool} == {0.5}


@pytest.mark.parametrize(
    ("bases", "message"),
    [("MKVLAAGIVG" * 500, "no stretch"), ("N" * 5000, "no stretch"), (DNA[:900], "too little")],
    ids=["protein", "gap", "short"],
)
def test_a_genome_with_too_little_dna(tmp_path, bases, message):
    with pytest.raises(InputError, match=f"genome.fa: .*{message}"):
        corpus_of(tmp_path, a=bases)
