"""The oracle is the transformers model, given one tile at a time by the JSON tokenizer."""

import itertools
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

from hf_genome import (
    DnaBertForMaskedLM,
    DnaBertForPreTraining,
    DnaBertForSequenceClassification,
    DnaBertForTokenClassification,
    SequenceScorer,
)
from hf_genome.dna import encode, reverse_complement
from hf_genome.errors import InputError
from hf_genome.inference.runtime import Runtime
from hf_genome.models.dnabert.kmers import MASK, input_ids
from hf_genome.models.dnabert.packed import PackedDnaBert, Request
from hf_genome.models.dnabert.tiling import tile_starts
from hf_genome.models.dnabert.tokenization import kmer_tokenizer
from tests.models.dnabert.networks import random_dna, tiny_dnabert

TOKENIZERS = {k: kmer_tokenizer(k) for k in (3, 4)}
SEQUENCES = [random_dna(bases, bases) for bases in (4, 64, 17, 65, 66, 151, 5, 40, 300)]
SEQUENCES.append("acgtNNacgRtagcatgcaaatcg")


def scorer_of(model, precision="float32", threads=2, batch_size=1):
    return SequenceScorer(model, Runtime.choose("cpu", precision, threads), batch_size)


def assert_all_close(actual, expected, tolerance=1e-4):
    for ours, theirs in zip(actual, expected, strict=True):
        assert ours.dtype == np.float32 and ours.shape == theirs.shape
        np.testing.assert_allclose(ours, theirs, atol=tolerance)


@torch.no_grad()
def tiles_of(model, sequence, both_strands):
    """Each tile's start, and its first output for each strand."""
    window, tokenizer = model.config.window_bases, TOKENIZERS[model.config.kmer_size]
    for start in tile_starts(len(sequence), window):
        tile = sequence[start : start + window]
        strands = [tile, reverse_complement(tile)][: 1 + both_strands]
        yield start, model(**tokenizer(strands, return_tensors="pt"))[0].numpy()


def stitched(model, sequence, both_strands, per_base):
    """A row for each base or k-mer, from the tile whose middle is nearest."""
    k, best = model.config.kmer_size, {}
    for start, strands in tiles_of(model, sequence, both_strands):
        rows = strands[:, 1:-1]
        if per_base:
            rows = np.pad(rows, ((0, 0), ((k - 1) // 2, k // 2), (0, 0)), "edge")
        rows = (rows[0] + rows[1, ::-1]) / 2 if both_strands else rows[0]
        for place, row in enumerate(rows):
            distance = abs(place - (len(rows) - 1) / 2)
            if distance <= best.get(start + place, [np.inf])[0]:
                best[start + place] = distance, row
    return np.stack([best[place][1] for place in sorted(best)])


def softmax(logits):
    return torch.tensor(logits).softmax(-1).numpy()


@pytest.mark.parametrize("both_strands", [False, True])
@pytest.mark.parametrize(
    "changes",
    [{}, {"kmer_size": 4, "convolution_size": 0}, {"hidden_size": 24, "hidden_act": "relu"}],
    ids=str,
)
def test_embeddings_are_the_models(changes, both_strands):
    model = tiny_dnabert(**changes)
    embed = scorer_of(model).embed
    bases = [stitched(model, sequence, both_strands, True) for sequence in SEQUENCES]
    assert [len(rows) for rows in bases] == list(map(len, SEQUENCES))
    assert_all_close(embed(SEQUENCES, per_base=True, both_strands=both_strands), bases)
    means = [stitched(model, sequence, both_strands, False).mean(0) for sequence in SEQUENCES]
    assert_all_close(embed(SEQUENCES, both_strands=both_strands), means)
    tiles = [[own[:, 0] for _, own in tiles_of(model, sequence, both_strands)] for sequence in SEQUENCES]
    assert_all_close(embed(SEQUENCES, "cls", both_strands=both_strands), [np.mean(x, (0, 1)) for x in tiles])


@pytest.mark.parametrize("both_strands", [False, True])
@pytest.mark.parametrize(
    ("problem_type", "num_labels", "squash"),
    [
        (None, 3, softmax),
        ("multi_label_classification", 3, lambda logits: 1 / (1 + np.exp(-logits))),
        ("regression", 2, np.array),
        (None, 1, np.array),
    ],
)
def test_scores_come_from_the_mean_of_the_tiles_logits(problem_type, num_labels, squash, both_strands):
    model = tiny_dnabert(DnaBertForSequenceClassification, problem_type=problem_type, num_labels=num_labels)
    logits = [[own for _, own in tiles_of(model, sequence, both_strands)] for sequence in SEQUENCES]
    expected = [squash(np.mean(own, (0, 1))) for own in logits]
    assert_all_close(scorer_of(model).predict(SEQUENCES, both_strands), expected)


@pytest.mark.parametrize("both_strands", [False, True])
def test_a_token_classifier_scores_each_base(both_strands):
    model = tiny_dnabert(DnaBertForTokenClassification, num_labels=3, kmer_size=4)
    expected = [softmax(stitched(model, sequence, both_strands, True)) for sequence in SEQUENCES]
    assert_all_close(scorer_of(model).predict(SEQUENCES, both_strands), expected)


def test_with_both_strands_the_strand_given_does_not_matter():
    scorer = scorer_of(tiny_dnabert(DnaBertForSequenceClassification))
    others = map(reverse_complement, SEQUENCES)
    assert_all_close(scorer.predict(others, both_strands=True), list(scorer.predict(SEQUENCES, True)))


@pytest.mark.parametrize("precision", ["bfloat16", "float16"])
def test_sixteen_bits_stay_near(precision):
    model = tiny_dnabert(hidden_size=64, initializer_range=0.1)
    exact = list(scorer_of(model).embed(SEQUENCES, per_base=True))
    assert_all_close(scorer_of(model, precision).embed(SEQUENCES, per_base=True), exact, 0.08)


def test_the_triton_kernels_give_the_models_states(triton_device):
    model = tiny_dnabert(num_hidden_layers=2)
    ids = [input_ids(encode(sequence), 3) for sequence in (SEQUENCES[2], SEQUENCES[6])]
    wanted = [np.array([0, 16, 3]), np.array([2])]
    states = PackedDnaBert(model, triton_device, "float32")(list(map(Request, ids, wanted)))
    expected = [model(torch.tensor(own)[None])[0][0, places] for own, places in zip(ids, wanted, strict=True)]
    torch.testing.assert_close(states.cpu(), torch.cat(expected), atol=1e-4, rtol=0)


@pytest.mark.parametrize("model_class", [DnaBertForMaskedLM, DnaBertForPreTraining])
@torch.no_grad()
def test_log_probabilities_at_chosen_tokens(model_class):
    model = tiny_dnabert(model_class)
    ids = [input_ids(encode(SEQUENCES[at]), 3) for at in (1, 2)]
    places = [[7, 8, 9], [15, 1]]
    for own, hidden in zip(ids, places, strict=True):
        own[hidden] = MASK
    outputs = [model(torch.tensor(own)[None])[0][0].log_softmax(1).numpy() for own in ids]
    scorer = scorer_of(model)
    assert_all_close(scorer.log_probabilities(ids, places), map(np.ndarray.__getitem__, outputs, places))
    with pytest.raises(InputError, match="sequence 2 needs one or more places, each from 0 to 16"):
        list(scorer.log_probabilities(ids, [[1], [17]]))
    with pytest.raises(InputError, match="no trained head"):
        scorer.predict(SEQUENCES)


@torch.no_grad()
def test_logits_of_token_ids():
    model = tiny_dnabert(DnaBertForSequenceClassification)
    ids, scorer = [input_ids(encode(SEQUENCES[at]), 3) for at in (1, 2, 0)], scorer_of(model)
    assert_all_close(scorer.logits(ids), [model(torch.tensor(own)[None]).logits[0].numpy() for own in ids])
    assert scorer.logits([]).shape == (0, 2)
    with pytest.raises(InputError, match="sequence 1 must be 1 to 64 token ids"):
        scorer.logits([np.full(65, 7)])
    with pytest.raises(InputError, match="no masked-language head"):
        scorer.log_probabilities(ids, [[1]] * 3)


def test_mistakes_name_the_sequence():
    embed = scorer_of(tiny_dnabert()).embed
    for bad, message in (
        ("AC", "at least 3 bases"),
        ("MKVLHEEPQ", "not DNA"),
        ("", "empty"),
        (None, "NoneType"),
    ):
        with pytest.raises(InputError, match=f"sequence 2 .*{message}"):
            list(embed(["ACGT", bad]))
    with pytest.raises(InputError, match="mean or cls"):
        embed(["ACGT"], "max")
    assert_all_close(embed("ACG CGT GTA"), list(embed(["acgta"])))


def test_one_sequence_on_several_cores_gives_the_same(monkeypatch):
    model, network, cores = tiny_dnabert(), PackedDnaBert.__call__, []
    expected, default = list(scorer_of(model).embed(SEQUENCES[1])), torch.get_num_threads()

    def noting_cores(self, requests):
        cores.append(torch.get_num_threads())
        return network(self, requests)

    monkeypatch.setattr(PackedDnaBert, "__call__", noting_cores)
    monkeypatch.setattr("hf_genome.inference.sequence_scoring.PRODUCTS_A_CORE", 1)
    assert_all_close(scorer_of(model, threads=3).embed(SEQUENCES[1]), expected)
    with ThreadPoolExecutor() as new_thread:
        assert cores == [3] and new_thread.submit(torch.get_num_threads).result() == default


def test_an_endless_input_streams_and_its_threads_stop():
    before, taken = threading.active_count(), itertools.count()
    results = scorer_of(tiny_dnabert()).embed(SEQUENCES[1] for _ in taken)
    next(results)
    del results
    assert next(taken) < 100
    assert threading.active_count() == before


def test_a_long_record_takes_no_memory_for_each_base():
    scorer, sequence = scorer_of(tiny_dnabert(num_hidden_layers=1), threads=1), random_dna(60_000)
    list(scorer.embed(SEQUENCES))
    tracemalloc.start()
    rows = sum(len(piece.values) for piece in scorer.embed_pieces([("x", sequence)], "mean", True, False))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert rows == len(sequence)
    assert peak < 6 * len(sequence)  # Its token ids alone would take 8 bytes a base.


def test_batches_shrink_when_memory_runs_out(monkeypatch, caplog):
    scorer, network = scorer_of(tiny_dnabert()), PackedDnaBert.__call__
    expected = list(scorer.embed(SEQUENCES))

    def cramped(self, requests):
        if len(requests) > 2:
            raise torch.OutOfMemoryError
        return network(self, requests)

    monkeypatch.setattr(PackedDnaBert, "__call__", cramped)
    assert_all_close(scorer.embed(SEQUENCES), expected)
    assert scorer.batch_tokens < 256 and "Out of memory" in caplog.text
