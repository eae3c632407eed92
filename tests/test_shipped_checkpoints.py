"""The checkpoints that really ship."""

from pathlib import Path

import pytest
import torch
from huggingface_hub import ModelCard
from transformers import AutoFeatureExtractor, AutoModel, pipeline

import hf_genome
from hf_genome.checkpoints.catalogue import catalogue
from hf_genome.models.dnabert.tokenization import hide_base

SIGNAL_MODELS = "palamut-small", "rockfish-small", "rockfish-tiny"
ALU = "GGCCGGGCGCGGTGGCTCACGCCTGTAATCCCAGCACTTTGGGAGGCCGAGGCGGGCGGATCACCTGAGGTCAGGAGTTCGAGACCAGCCTGGCCAACATGG"


@pytest.mark.parametrize("name", [*SIGNAL_MODELS, "dnabert-small"])
def test_it_is_stored_as_half_loads_as_float32_and_is_described(name):
    model, report = AutoModel.from_pretrained(hf_genome.checkpoint(name), output_loading_info=True)
    assert not report["missing_keys"]
    assert {tensor.dtype for tensor in model.parameters()} == {torch.float32}
    [row] = (row for row in catalogue() if row["name"] == name)
    assert row["bytes"] < 3 * row["parameters"]
    assert row["origin"] and row["accuracy"]
    assert ModelCard.load(row["card"]).data.license
    assert (Path(__file__).parents[1] / f"model_cards/{name}.md").read_bytes() == Path(
        row["card"]
    ).read_bytes()


@pytest.mark.parametrize("name", SIGNAL_MODELS)
def test_signal_models_are_for_the_reads_that_inspect_says(name):
    extractor = AutoFeatureExtractor.from_pretrained(hf_genome.checkpoint(name))
    assert (extractor.chemistry, extractor.sampling_rate) == ("r9.4.1", 4000)


def test_dnabert_fills_in_the_commonest_human_repeat():
    fill = pipeline("fill-mask", hf_genome.checkpoint("dnabert-small"))
    k, places = fill.model.config.kmer_size, range(10, 90, 4)
    guesses = fill([hide_base(ALU.lower(), at, k) for at in places], top_k=1)
    is_right = [own[0][0]["token_str"][-1] == ALU[at] for at, own in zip(places, guesses, strict=True)]
    assert sum(is_right) >= 0.8 * len(places)


@pytest.mark.parametrize(
    ("task", "name"), [("basecalling", "palamut-small"), ("methylation-calling", "rockfish-small")]
)
def test_a_pipeline_has_a_default_model(task, name):
    assert pipeline(task).model.name_or_path == hf_genome.checkpoint(name)
