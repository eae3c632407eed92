import math
import random
from collections import Counter

import numpy as np
import pytest
import torch
from transformers import AutoModel

from hf_genome import GruConfig, GruLanguageModel, NgramConfig
from hf_genome.dna import encode, reverse_complement
from hf_genome.errors import InputError
from hf_genome.kernels.language import predict_along
from hf_genome.models.language_model import counting, modeling
from hf_genome.models.language_model.counting import count_ngrams
from hf_genome.models.language_model.run_model import RunModel, shared_bases


def dna(bases, seed, letters="ACGT"):
    return "".join(random.Random(seed).choices(letters, k=bases))


def plain_log_probabilities(training, sequence, orders, weight, least=1):
    strands = [strand for text in training for strand in (text.upper(), reverse_complement(text.upper()))]
    seen = Counter(text[at : at + n] for text in strands for n in orders for at in range(len(text) - n + 1))
    scores = []
    for place, base in enumerate(sequence):
        chance = 0.25
        for n in orders:
            context = sequence[max(place - n + 1, 0) : place]
            total = sum(seen[context + other] for other in "ACGT")
            if len(context) == n - 1 and "N" not in context and total >= least:
                chance = (seen[context + base] + weight * chance) / (total + weight)
        scores.append(math.nan if base == "N" else math.log(chance))
    return scores


@pytest.mark.parametrize(
    ("orders", "weight", "least"), [([1], 4, 1), ([3], 4, 1), ([6], 4, 3), ([18], 4, 1), ([2, 5, 17], 1.5, 1)]
)
def test_ngrams_equal_counting_in_plain_python(orders, weight, least, monkeypatch, tmp_path):
    monkeypatch.setattr(counting, "BLOCK_BASES", 70)
    monkeypatch.setattr(modeling, "SCORED_AT_ONCE", 90)
    training = [dna(900, 0, "AACGTacgt" * 9 + "N"), "ACG", "", "A" * 400, dna(300, 1)]
    sequence = training[0][:150].upper() + reverse_complement(training[-1])[:80] + dna(40, 2) + "A" * 20
    count_ngrams(training, NgramConfig(orders, weight), least).save_pretrained(tmp_path)
    np.testing.assert_allclose(
        AutoModel.from_pretrained(tmp_path).log_probabilities(sequence),
        plain_log_probabilities(training, sequence, orders, weight, least),
        atol=1e-5,
    )


def test_too_many_ngrams_are_refused(monkeypatch):
    monkeypatch.setattr(counting, "BLOCK_BASES", 100)
    monkeypatch.setattr(counting, "MOST_NGRAMS", 1000)
    with pytest.raises(InputError, match="limit of 1,000 distinct"):
        count_ngrams([dna(2000, 0)], NgramConfig([12]))


@pytest.mark.parametrize(("width", "layers"), [(128, 1), (7, 3)])
def test_the_compiled_gru_equals_torchs(width, layers, tmp_path):
    torch.manual_seed(0)
    model = GruLanguageModel(GruConfig(width, layers))
    sequence = dna(60, 0)
    ids = torch.tensor(encode(sequence).astype(int))[None]
    output = model(ids, labels=ids)
    expected = output.logits.log_softmax(2).gather(2, ids[..., None]).flatten().detach()
    model.save_pretrained(tmp_path)
    found = AutoModel.from_pretrained(tmp_path).log_probabilities(f"{sequence}N{sequence}")
    np.testing.assert_allclose(found, [*expected, math.nan, *expected], atol=2e-4)
    assert output.loss.item() == pytest.approx(-expected.mean())


def counted(*reads):
    model = RunModel(10_000, 10**6)
    for number, (sequence, barcode) in enumerate(reads):
        model.add(number, barcode, encode(sequence), np.full(len(sequence), 3, np.uint8))
    return model


def test_a_read_sees_other_reads_of_its_barcode_on_either_strand_and_never_itself():
    locus, lone = dna(500, 0), dna(500, 1)
    model = counted((locus, "a"), (reverse_complement(locus), "a"), (locus, "b"), (lone + lone, "a"))
    assert shared_bases(model.without(0, "a"), encode(locus)) == 500 - model.seed_bases
    assert shared_bases(model.without(2, "b"), encode(locus)) < 3
    assert shared_bases(model.without(3, "a"), encode(lone)) < 3


def test_a_substitution_keeps_the_thread_and_a_deletion_loses_it():
    locus = dna(200, 0)
    table, codes = counted((locus, ""), (locus, "")).without(5, ""), encode(locus)
    changed = codes.copy()
    changed[100] ^= 1

    def unpredicted(codes):
        return np.count_nonzero(predict_along(table, None, codes)[np.arange(len(codes)), codes][50:] < 0.5)

    assert unpredicted(changed) == 1
    assert unpredicted(np.delete(codes, 100)) >= table.seed_bases - 2
