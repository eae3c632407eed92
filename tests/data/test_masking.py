import itertools

import numpy as np
import pytest

from hf_genome.data.masking import Masking, pair_bases
from hf_genome.dna import decode
from hf_genome.models.dnabert.kmers import FIRST_KMER, MASK, centre_kmers, kmer_codes
from hf_genome.models.dnabert.tokenization import kmer_tokenizer


def masked(masking, rows, tokens):
    """With the true ids, and each token's label or -100."""
    random, bases = np.random.default_rng(0), pair_bases(tokens, masking.k)
    codes, splits = (
        random.integers(4, size=(rows, bases), dtype=np.uint8),
        random.integers(8, bases - 7, rows),
    )
    batch = masking(random, codes, splits)
    labels, is_real = np.full(rows * tokens, -100), batch["labels"] >= 0
    labels[batch["scored_tokens"][is_real]] = batch["labels"][is_real]
    labels = labels.reshape(rows, tokens)
    return codes, splits, batch, np.where(labels >= 0, labels, batch["input_ids"]), labels


@pytest.mark.parametrize("span_bases", [None, 1, 5])
@pytest.mark.parametrize("k", [3, 4, 5, 6])
def test_with_its_labels_put_back_a_row_is_the_tokenizers_pair(k, span_bases):
    codes, splits, batch, truth, labels = masked(Masking(k, 0.3, span_bases), 12, 64)
    texts = [(decode(row[:split]), decode(row[split:])) for row, split in zip(codes, splits, strict=True)]
    expected = kmer_tokenizer(k)(texts)
    assert truth.tolist() == expected["input_ids"]
    assert batch["token_type_ids"].tolist() == expected["token_type_ids"]
    assert len(batch["labels"]) % 128 == 0 and labels[labels >= 0].min() >= FIRST_KMER


@pytest.mark.parametrize(("k", "span_bases"), list(itertools.product([3, 4, 5, 6], [1, 4])))
def test_no_visible_kmer_gives_a_masked_one_away(k, span_bases):
    """Reads every base off the visible k-mers, as a model could."""
    codes, splits, batch, _, _ = masked(Masking(k, 0.25, span_bases), 40, 64)
    kmers, expected = kmer_codes(k), []
    for row, (ids, split) in enumerate(zip(batch["input_ids"], splits, strict=True)):
        for first, bases in (1, split), (split - k + 3, codes.shape[1] - split):
            own, seen = ids[first : first + bases - k + 1], {}
            for start in np.flatnonzero(own != MASK):
                for place, base in enumerate(kmers[own[start] - FIRST_KMER], start):
                    assert seen.setdefault(place, base) == base  # So a random span is consistent.
            hidden = [place for place in range(bases) if place not in seen]
            for start in np.flatnonzero(own == MASK):
                assert any(start <= place < start + k for place in hidden)
            centres = centre_kmers(bases, k)
            expected += [(row * 64 + first + centres[place], place - centres[place]) for place in hidden]
    scored, offsets = batch["hidden_bases"].T
    assert expected and list(zip(batch["scored_tokens"][scored], offsets, strict=True)) == expected


@pytest.mark.parametrize(
    ("k", "span_bases", "share"), [(3, 1, 0.15), (6, 6, 0.15), (4, 3, 0.3), (6, None, 0.15)]
)
def test_the_shares(k, span_bases, share):
    _, _, batch, truth, labels = masked(Masking(k, share, span_bases), 2000, 256)
    assert (labels >= 0).sum() / (truth >= FIRST_KMER).sum() == pytest.approx(share, abs=0.003)
    shown, labels = batch["input_ids"][labels >= 0], labels[labels >= 0]
    # Where spans overlap the mask wins, and a random base is the true one a quarter of the time.
    assert (shown == MASK).mean() == pytest.approx(0.81, abs=0.025)
    assert (shown == labels).mean() == pytest.approx(0.105, abs=0.02)
    assert ((shown != MASK) & (shown != labels)).mean() == pytest.approx(0.085, abs=0.02)


def test_the_thesiss_masking_hides_next_to_nothing():
    spans, tokens = (len(masked(Masking(6, 0.15, own), 100, 512)[2]["hidden_bases"]) for own in (3, None))
    assert tokens < spans / 20
