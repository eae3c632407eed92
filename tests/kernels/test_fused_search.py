import math

import numpy as np
import pytest
import torch

from benchmarks.inputs import simulated_probabilities
from hf_genome import GruConfig, GruLanguageModel, NgramConfig
from hf_genome.inference.fusion import stored_search
from hf_genome.kernels.beam_search import beam_search, fused_search
from hf_genome.kernels.beam_search.cpu import Search
from hf_genome.kernels.language import Scoring, factor_table
from hf_genome.models.language_model.counting import count_ngrams
from tests.kernels.test_beam_search import confident, enumerated_scores, random_probabilities, spell


@pytest.fixture(scope="module", params=["n-gram", "GRU"])
def model(request):
    if request.param == "n-gram":
        return count_ngrams(["AACAGTTTCAAGAACCA"], NgramConfig([2, 3], 0.5))
    torch.manual_seed(0)
    gru = GruLanguageModel(GruConfig(8, 2))
    for weight in gru.parameters():
        weight.data *= 5
    return gru


def search(probabilities, settings, model):
    return fused_search(probabilities, np.array([[0, len(probabilities)]]), settings, model.predictor())


@pytest.mark.parametrize("scoring", [Scoring(1.0), Scoring(0.4, 1.0, 2.0)])
def test_a_wide_beam_finds_the_best_of_all_sequences(model, scoring):
    fused, changed = {}, 0
    for seed in range(12):
        probabilities = random_probabilities(4, seed, 1)
        scores = enumerated_scores(probabilities)
        for sequence in scores.keys() - fused.keys():
            total = model.log_probabilities(sequence).sum() + len(sequence) * math.log(scoring.bonus)
            fused[sequence] = math.exp(scoring.alpha * total) * max(len(sequence), 1) ** scoring.beta
        found = spell(search(probabilities, Search(400, 0.0, scoring), model))
        best = max(score * fused[sequence] for sequence, score in scores.items())
        assert scores[found] * fused[found] == pytest.approx(best, rel=1e-3)
        changed += found != max(scores, key=scores.get)
    assert changed >= 3


@pytest.mark.parametrize("width", [2, 5, 32])
def test_at_alpha_0_it_is_the_plain_search(model, width):
    probabilities = torch.from_numpy(simulated_probabilities(2000, width))
    fused, plain = (
        search(probabilities, stored_search(width, Scoring(0.0)), model),
        beam_search(probabilities, beam_size=width),
    )
    np.testing.assert_array_equal(fused, plain)


def test_the_gpus_table_gives_the_same_path():
    model, scoring = count_ngrams(["AACAGTTTCAAGAACCA"], NgramConfig([3])), Scoring(0.7, 3.0)
    probabilities = torch.from_numpy(simulated_probabilities(2000, 0))
    table = factor_table(model.predictor(), scoring, 2)
    fused = search(probabilities, Search(5, 1e-3, scoring), model)
    on_table = beam_search(probabilities, ngram_weights=torch.from_numpy(table))
    # The table gives the first two bases no factor, which is the same for every path that has them.
    assert spell(fused)[3:] == spell(on_table)[3:] != spell(beam_search(probabilities))[3:]


@pytest.mark.parametrize("unit", ["A-", "AC", "ACG"])
def test_recombining_keeps_long_repeats_whole(model, unit):
    labels = f"GT{unit * 45}TG"
    path = search(confident(labels, 0.995), Search(8, 1e-3, Scoring(0.01), recombines=True), model)
    assert spell(path) == labels.replace("-", "")
