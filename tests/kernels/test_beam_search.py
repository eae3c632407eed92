import itertools
import math
from collections import Counter

import fast_ctc_decode
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.inputs import simulated_probabilities
from hf_genome.kernels.beam_search import beam_search, cpu, pieces
from tests.kernels.ahead_of_time import assert_compiles_without_spills


def spell(path):
    return "".join("NACGT"[label] for label in path.emitted if label)


def random_probabilities(frames, seed, sharpness=2):
    return (sharpness * torch.randn(frames, 5, generator=torch.Generator().manual_seed(seed))).softmax(1)


def confident(labels, probability=0.9):
    """One frame for each letter, with "-" for a blank."""
    rows = torch.eye(5)[["-ACGT".index(label) for label in labels]]
    return rows * probability + (1 - rows) * (1 - probability) / 4


def enumerated_scores(probabilities, weights=None):
    """Every sequence's probability, summed over all the paths that collapse to it, times its weights."""
    rows, totals = probabilities.double().tolist(), Counter()
    for path in itertools.product(range(5), repeat=len(rows)):
        sequence = "".join("NACGT"[label] for label, _ in itertools.groupby(path) if label)
        totals[sequence] += math.prod(row[label] for row, label in zip(rows, path, strict=True))
    if weights is not None:
        order = round(math.log(len(weights), 4))
        for sequence in totals:
            digits = sequence.translate(str.maketrans("ACGT", "0123"))
            for end in range(order, len(digits)):
                totals[sequence] *= float(weights[int("0" + digits[end - order : end], 4), int(digits[end])])
    return totals


@given(st.integers(1, 5), st.integers(0, 10**6), st.sampled_from([None, 0, 1, 2]), st.sampled_from([0.5, 2]))
def test_a_wide_beam_equals_exhaustive_enumeration(frames, seed, order, sharpness):
    probabilities = random_probabilities(frames, seed, sharpness)
    weights = None if order is None else 5 * random_probabilities(4**order, seed + 1, 1)[:, :4]
    scores = enumerated_scores(probabilities, weights)
    found = spell(beam_search(probabilities, beam_size=1024, cut=0, ngram_weights=weights))
    assert scores[found] == pytest.approx(max(scores.values()), rel=1e-5)


@pytest.mark.parametrize("width", [2, 5, 32])
@pytest.mark.parametrize("cut", [0, 1e-3, 0.1])
def test_equals_fast_ctc_decode(width, cut):
    for seed in range(10):
        probabilities = simulated_probabilities(1000, seed)
        expected, _ = fast_ctc_decode.beam_search(probabilities, "NACGT", width, cut)
        assert spell(beam_search(torch.from_numpy(probabilities), beam_size=width, cut=cut)) == expected


def test_greedy_equals_fast_ctc_decode_with_its_moves_and_qualities():
    probabilities = simulated_probabilities(3000)
    text, frames = fast_ctc_decode.viterbi_search(probabilities, "NACGT", qstring=True)
    path = beam_search(torch.from_numpy(probabilities), beam_size=1)
    assert spell(path) == text[: len(frames)]
    assert np.flatnonzero(path.emitted).tolist() == frames
    ours = -10 * np.log10(np.maximum(1 - path.confidence[frames], 1e-4))
    np.testing.assert_allclose(ours, [ord(letter) - 33 for letter in text[len(frames) :]], atol=0.51)


@pytest.mark.parametrize("width", [1, 5, 32])
def test_bases_are_placed_at_their_peaks_not_where_they_first_became_possible(width):
    path = beam_search(confident("--A---CC--C-T"), beam_size=width)
    assert spell(path) == "ACCT"
    assert np.flatnonzero(path.emitted).tolist() == [2, 6, 10, 12]
    np.testing.assert_allclose(path.confidence[path.emitted > 0], 0.9, rtol=1e-6)


def test_reads_are_decoded_apart_and_gaps_are_left_empty():
    path = beam_search(confident("AAGAAT"), np.array([[0, 1], [1, 2], [3, 3], [3, 6]]))
    assert path.emitted.tolist() == [1, 1, 0, 1, 0, 4]


def test_the_cut_never_removes_a_frames_best_label():
    assert spell(beam_search(confident("AC-T", 0.4), cut=0.99)) == "ACT"


def test_neutral_weights_equal_plain_search():
    probabilities = torch.from_numpy(simulated_probabilities(2000))
    fused = beam_search(probabilities, ngram_weights=torch.ones(64, 4))
    np.testing.assert_array_equal(fused.emitted, beam_search(probabilities).emitted)


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"probabilities": confident("AC").log()}, ValueError, "log-probabilities"),
        ({"probabilities": confident("AC") * torch.nan}, FloatingPointError, "NaN"),
        ({"probabilities": confident("AC").T}, ValueError, "shape"),
        ({"probabilities": confident("AC") * 0}, ValueError, "add up"),
        ({"reads": np.array([[0, 3]])}, ValueError, "within the 2 frames"),
        ({"beam_size": 0}, ValueError, "beam size"),
        ({"ngram_weights": torch.ones(8, 4)}, ValueError, "n-gram"),
        ({"ngram_weights": torch.ones(4, 4), "beam_size": 1}, ValueError, "greedy"),
    ],
)
def test_bad_arguments_are_refused(arguments, error, message):
    with pytest.raises(error, match=message):
        beam_search(**{"probabilities": confident("AC"), **arguments})


@given(st.lists(st.integers(0, 1500), min_size=1, max_size=4), st.sampled_from([0, 24]))
def test_pieces_tile_each_read_and_are_cut_at_its_likeliest_blanks(lengths, run_in):
    stops = np.cumsum(np.array(lengths) + 7)
    reads, probabilities = np.stack([stops - lengths, stops], axis=1), random_probabilities(int(stops[-1]), 0)
    spans = pieces.split_at_confident_frames(probabilities, reads, run_in).tolist()
    covered = [frame for _, kept, stop in spans for frame in range(kept, stop)]
    assert covered == [frame for start, stop in reads for frame in range(start, stop)]
    for start, kept, stop in spans:
        assert stop - start <= pieces.PIECE_FRAMES + pieces.CUT_CHOICES + run_in
        if kept in reads[:, 0]:
            assert start == kept
        else:
            assert start == kept - run_in
            assert probabilities[kept, 0] > probabilities[:, 0].quantile(0.8)


def assert_triton_equals_twin(device, probabilities, reads, width, weights=None):
    run_in = 0 if weights is None else 8 * round(math.log(len(weights), 4))
    spans = pieces.split_at_confident_frames(probabilities, np.array(reads), run_in).numpy()
    table = None if weights is None else weights.numpy()
    emitted, confidence = cpu.decode_spans(probabilities.numpy(), spans, cpu.Search(width, 1e-3), table)
    on_device = None if weights is None else weights.to(device)
    path = beam_search(probabilities.to(device), np.array(reads), width, ngram_weights=on_device)
    assert emitted.any()
    np.testing.assert_array_equal(path.emitted, emitted)
    np.testing.assert_allclose(path.confidence, confidence, atol=1e-6)


@pytest.mark.parametrize(
    ("probabilities", "reads"),
    [
        pytest.param(confident("G"), [[0, 1]], id="one frame"),
        pytest.param(random_probabilities(30, 1), [[0, 1], [3, 3], [3, 20], [22, 30]], id="ragged"),
        pytest.param(torch.full((12, 5), 0.2), [[0, 12]], id="ties"),
        pytest.param(confident("AAA-A-AA--AAA-A-A", 0.55), [[0, 17]], id="homopolymer"),
        pytest.param(confident("AC--GGT", 1.0), [[0, 7]], id="certain"),
    ],
)
def test_triton_equals_twin(triton_device, probabilities, reads):
    assert_triton_equals_twin(triton_device, probabilities, reads, 5)


@pytest.mark.parametrize(("width", "order"), [(3, None), (12, None), (5, 2)])
def test_triton_equals_twin_across_cuts(triton_device, monkeypatch, width, order):
    monkeypatch.setattr(pieces, "PIECE_FRAMES", 18)
    monkeypatch.setattr(pieces, "CUT_CHOICES", 4)
    weights = None if order is None else 5 * random_probabilities(4**order, 3, 1)[:, :4].contiguous()
    assert_triton_equals_twin(triton_device, random_probabilities(40, 2), [[0, 40]], width, weights)


@pytest.mark.gpu
@pytest.mark.parametrize(("width", "order"), [(2, None), (5, None), (5, 5), (16, None), (32, None), (32, 11)])
def test_triton_equals_twin_on_long_reads(triton_device, width, order):
    probabilities = torch.from_numpy(simulated_probabilities(300_000))
    weights = None if order is None else 5 * random_probabilities(4**order, 3, 1)[:, :4].contiguous()
    reads = [[0, 5], [100, 250_000], [250_000, 300_000]]
    assert_triton_equals_twin(triton_device, probabilities, reads, width, weights)


def launch_every_configuration():
    from hf_genome.kernels.beam_search import gpu

    for width, weights in itertools.product([5, 16, 32], [None, torch.ones(16, 4)]):
        gpu.decode_spans(confident("ACGT"), torch.tensor([[0, 0, 4]]), 480, width, 1e-3, weights)


def test_compiles_without_spills():
    assert_compiles_without_spills(f"{__name__}:launch_every_configuration")
