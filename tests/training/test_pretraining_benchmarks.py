import json
import math
from collections import Counter

import numpy as np
import pytest
import torch

from benchmarks import dnabert_heldout, dnabert_layers
from benchmarks.markov import MarkovModels
from benchmarks.zipf import count_codons
from hf_genome import DnaBertForPreTraining
from hf_genome.dna import encode, reverse_complement
from hf_genome.io.genome import Genome
from hf_genome.models.dnabert.tokenization import hide_base, kmer_tokenizer
from tests.models.dnabert.networks import random_dna, saved, tiny_dnabert
from tests.training.runs import DNABERT


def test_markov_bits_follow_from_the_chance_of_the_whole_context():
    text, context = random_dna(3000), "GATTC"
    words = Counter(own[at : at + 3] for own in (text, reverse_complement(text)) for at in range(2998))

    def chance(bases):
        triples = [bases[at : at + 3] for at in range(len(bases) - 2)]
        return math.prod(words[own] / sum(words[own[:2] + base] for base in "ACGT") for own in triples)

    expected = chance("GAT"), chance(context) / sum(chance(f"GA{base}TC") for base in "ACGT")
    *_, bits = MarkovModels([encode(text)], 2).bits(encode(context)[None], 1e-9)
    assert 2 ** -bits[:, 0] == pytest.approx(expected)


@torch.no_grad()
def test_the_models_bits_are_those_of_a_base_hidden_in_text():
    model, tokenizer, text = tiny_dnabert(DnaBertForPreTraining), kmer_tokenizer(3), random_dna(40)
    logits = model(**tokenizer(hide_base(text, 20, 3), return_tensors="pt")).prediction_logits[0, 20]
    weights = {kmer: logits[at].exp() for kmer, at in tokenizer.get_vocab().items() if kmer.isalpha()}
    expected = sum(own for kmer, own in weights.items() if kmer[1] == text[20]) / sum(weights.values())
    assert 2 ** -dnabert_heldout.model_bits(
        model, encode(text)[None], np.array([20])
    ).item() == pytest.approx(expected.item(), rel=1e-4)


def test_nothing_beats_guessing_on_random_dna(tmp_path, capsys):
    (tmp_path / "genome.fa").write_text(f">a\n{random_dna(100_000)}\n")
    model = saved(tiny_dnabert(DnaBertForPreTraining), tmp_path / "model")
    dnabert_heldout.main([model, str(tmp_path / "genome.fa"), "--order", "3", "--pairs", "200"])
    rows = [line.strip("| ").split(" | ") for line in capsys.readouterr().out.splitlines()]
    bits = [
        float(cell)
        for name, *cells in rows
        if name.startswith(("Markov", "DNABERT"))
        for cell in cells
        if cell
    ]
    assert len(bits) == 18 and min(bits) > 1.99
    assert [float(cell) for cell in rows[-1][1:]] == pytest.approx([0.5, 0.5], abs=0.12)


def test_each_depth_gets_a_row(dialects, tmp_path, capsys):
    words = ["--genome", str(dialects), "--layers", "1", "2", "--max_steps", "2", "--max_eval_samples", "8"]
    dnabert_layers.main([*words, "--config", json.dumps(DNABERT), "--plot", str(tmp_path / "plot.png")])
    first, second = (line.split(" | ") for line in capsys.readouterr().out.splitlines()[2:4])
    assert (first[0], second[0]) == ("| 1", "| 2") and first[1] != second[1]
    assert 0 < (tmp_path / "plot.png").stat().st_size < 60_000


def test_real_codons_are_in_frame(shared):
    folder = shared / "data/dna/hg38"
    codons = count_codons(Genome(folder / "genome.fa.gz", unpack=True), folder / "ensembl91.chr9.gtf")
    assert codons.total() > 5000 and not codons.keys() & {"TAA", "TAG", "TGA"}
