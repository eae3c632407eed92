import json
import subprocess
import sys

import pytest
import torch
from transformers import (
    AutoConfig,
    AutoFeatureExtractor,
    AutoModel,
    AutoModelForCTC,
    Trainer,
    TrainingArguments,
)

from benchmarks.inputs import simulated_signal
from hf_genome import QuartzNetConfig, QuartzNetFeatureExtractor, QuartzNetForCTC, QuartzNetModel
from tests.kernels.test_beam_search import enumerated_scores
from tests.models.quartznet.networks import BLOCK_LISTS, block, tiny_model


def features(*lengths):
    return QuartzNetFeatureExtractor()(
        [simulated_signal(length, length) for length in lengths], return_tensors="pt"
    )


def test_the_default_is_the_papers_network():
    model = QuartzNetForCTC(QuartzNetConfig())
    assert (model.num_parameters(), len(model.state_dict()), model.config.stride) == (6_678_533, 226, 3)


@pytest.mark.parametrize("name", BLOCK_LISTS)
@torch.no_grad()
def test_a_read_does_not_depend_on_its_batch(name):
    model, lengths = tiny_model(name), (400, 101, 257)
    batch = features(*lengths)
    batch["input_values"][batch["attention_mask"] == 0] = 7
    together = model(**batch)
    for row, length in enumerate(lengths):
        alone = model(**features(length)).logits[0]
        assert len(alone) == together.frame_lengths[row] == -(-length // model.config.stride)
        torch.testing.assert_close(together.logits[row, : len(alone)], alone, atol=1e-4, rtol=1e-4)


def test_padding_does_not_change_a_training_step():
    batch, labels = features(300, 300), torch.tensor([[1, 2, 3, 4], [4, 4, -100, -100]])
    padded = {name: torch.nn.functional.pad(values, (0, 200)) for name, values in batch.items()}
    models = tiny_model().train(), tiny_model().train()
    for model, inputs in zip(models, (batch, padded), strict=True):
        model(**inputs, labels=labels).loss.backward()
    gradients = [{name: weight.grad for name, weight in model.named_parameters()} for model in models]
    torch.testing.assert_close(*gradients, atol=1e-3, rtol=1e-3)
    torch.testing.assert_close(*(model.state_dict() for model in models), atol=1e-5, rtol=1e-4)


def test_the_loss_is_the_negative_log_probability_of_the_labels_per_base():
    mask = torch.tensor([[1] * 15, [1] * 10 + [0] * 5])
    output = tiny_model()(torch.randn(2, 15), mask, labels=torch.tensor([[1, 1, 3], [4, 2, -100]]))
    probabilities = output.logits.detach().exp()
    likelihoods = torch.tensor(
        [enumerated_scores(probabilities[0])["AAG"], enumerated_scores(probabilities[1, :4])["TC"]]
    )
    torch.testing.assert_close(
        output.loss, (-likelihoods.log() / torch.tensor([3, 2])).mean(), atol=1e-4, rtol=1e-4
    )


def test_a_new_model_learns():
    torch.manual_seed(0)
    model, batch = QuartzNetForCTC(QuartzNetConfig(BLOCK_LISTS["like_bonito"])), features(120, 150)
    labels, optimiser = torch.randint(1, 5, (2, 12)), torch.optim.Adam(model.parameters(), 1e-2)
    for _ in range(60):
        optimiser.zero_grad()
        loss = model(**batch, labels=labels).loss
        loss.backward()
        optimiser.step()
    assert loss < 0.2


def test_trainer_batches_reads_and_labels_of_different_lengths(tmp_path):
    examples = [
        {"input_values": features(100 * size)["input_values"][0], "labels": [1, 2] * size} for size in (2, 3)
    ]
    arguments = TrainingArguments(tmp_path, max_steps=1, use_cpu=True, report_to=[], save_strategy="no")
    trainer = Trainer(
        tiny_model(), arguments, train_dataset=examples, processing_class=QuartzNetFeatureExtractor()
    )
    labels = torch.tensor([[1, 2, 1, 2, -100, -100], [1, 2] * 3])
    expected = tiny_model().train()(**features(200, 300), labels=labels).loss.item()
    assert trainer.train().training_loss == pytest.approx(expected, rel=1e-3)


@torch.no_grad()
def test_auto_classes_load_what_was_saved(tiny_checkpoint):
    inputs = AutoFeatureExtractor.from_pretrained(tiny_checkpoint)(simulated_signal(300), return_tensors="pt")
    original, encoder = tiny_model(), AutoModel.from_pretrained(tiny_checkpoint)
    assert type(encoder) is QuartzNetModel
    assert AutoConfig.from_pretrained(tiny_checkpoint).blocks == original.config.blocks
    assert torch.equal(encoder(**inputs).last_hidden_state, original.quartznet(**inputs).last_hidden_state)
    assert torch.equal(
        AutoModelForCTC.from_pretrained(tiny_checkpoint)(**inputs).logits, original(**inputs).logits
    )


def test_remote_code_loads_without_an_import_and_saves_no_model_code(tiny_checkpoint, tmp_path, monkeypatch):
    script = """
import sys, numpy, transformers
assert "hf_genome" not in sys.modules
basecall = transformers.pipeline("basecalling", model=sys.argv[1], trust_remote_code=True)
assert basecall(numpy.random.default_rng(0).normal(90, 10, 900))["sequence"]
encoder = transformers.AutoModel.from_pretrained(sys.argv[1], trust_remote_code=True)
assert type(encoder).__name__ == "QuartzNetModel"
basecall.save_pretrained(sys.argv[2])
"""
    monkeypatch.setenv("HF_MODULES_CACHE", str(tmp_path / "modules"))
    subprocess.run([sys.executable, "-c", script, tiny_checkpoint, tmp_path / "saved"], check=True)
    assert [path.name for path in (tmp_path / "saved").glob("*.py")] == ["hf_genome_shim.py"]
    saved, original = (
        json.loads((folder / "config.json").read_text()) for folder in (tmp_path / "saved", tiny_checkpoint)
    )
    assert saved == original


@pytest.mark.parametrize(
    "imports",
    ["transformers, hf_genome", "hf_genome.models.quartznet.modeling", "hf_genome.pipelines.basecalling"],
)
def test_registration_works_in_any_import_order(imports):
    script = f"import {imports}; import transformers; transformers.AutoConfig.for_model('quartznet')"
    subprocess.run([sys.executable, "-c", script], check=True)


def test_mistakes_are_refused():
    with pytest.raises(ValueError, match="kernel_size"):
        QuartzNetConfig([block(8, 0)])
    with pytest.raises(ValueError, match="at the right"):
        tiny_model()(torch.randn(1, 3), torch.tensor([[0, 1, 1]]))
    with pytest.raises(ValueError, match="1 to 4"):
        tiny_model()(torch.randn(1, 30), labels=torch.tensor([[5]]))
    with pytest.raises(ValueError, match="5000 Hz"):
        QuartzNetFeatureExtractor()(simulated_signal(200), sampling_rate=5000)
