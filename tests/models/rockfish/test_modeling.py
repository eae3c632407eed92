import math
import subprocess
import sys

import numpy as np
import pytest
import torch
from transformers import AutoModel, Trainer, TrainingArguments

from hf_genome import RockfishConfig, RockfishFeatureExtractor, RockfishModel
from hf_genome.models.rockfish.packed import PackedRockfish
from tests.kernels.test_attention import force_kernel
from tests.models.rockfish.networks import random_windows, tiny_model

CPU = torch.device("cpu")
NO_DROPOUT = {"dropout": 0.0, "position_dropout": 0.0}


def padded(windows):
    return RockfishFeatureExtractor()(windows, "pt")


@pytest.mark.parametrize(
    ("name", "parameters"), [("r9-small", 4_367_110), ("r9-base", 59_175_174), ("r10", 34_731_269)]
)
def test_presets_have_the_published_sizes(name, parameters):
    with torch.device("meta"):
        assert RockfishModel(RockfishConfig.preset(name)).num_parameters() == parameters


@pytest.mark.parametrize("implementation", ["eager", "sdpa", "hf_genome"])
@torch.no_grad()
def test_a_window_does_not_depend_on_its_batch_or_the_attention(tiny_rockfish, implementation):
    model = AutoModel.from_pretrained(tiny_rockfish, attn_implementation=implementation)
    windows = random_windows([40, 3, 17])
    alone = torch.cat([tiny_model()(**padded(window)).logits for window in windows.split(1)])
    torch.testing.assert_close(model(**padded(windows)).logits, alone)


@pytest.mark.parametrize("scheme", ["alignment", "absolute"])
@pytest.mark.parametrize(
    ("precision", "tolerance"), [("float32", 1e-5), ("bfloat16", 0.03), ("float16", 0.005)]
)
@pytest.mark.parametrize(
    "shape", [{}, {"hidden_size": 48, "num_attention_heads": 1}, {"hidden_size": 20}], ids=str
)
def test_the_packed_network_equals_the_plain_one(one_thread, scheme, precision, tolerance, shape):
    model, windows = tiny_model(position_scheme=scheme, **shape), random_windows([1, 248, 16, 33])
    expected = model(**padded(windows)).logits.detach()
    torch.testing.assert_close(
        PackedRockfish(model, CPU, precision)(windows), expected, atol=tolerance, rtol=0
    )


@pytest.mark.parametrize(
    ("precision", "tolerance"), [("float16", 0.005), pytest.param("bfloat16", 0.03, marks=pytest.mark.gpu)]
)
def test_whole_model_through_the_triton_kernels(triton_device, monkeypatch, precision, tolerance):
    model, windows = tiny_model(), random_windows([1, 35])
    expected, launches = model(**padded(windows)).logits.detach(), force_kernel(monkeypatch)
    actual = PackedRockfish(model, triton_device, precision)(windows)
    torch.testing.assert_close(actual.cpu(), expected, atol=tolerance, rtol=0)
    assert launches


def test_the_loss_takes_soft_labels_and_has_no_auxiliary_parts_in_evaluation():
    labels = torch.tensor([0.0, 0.3, 1.0])
    output = tiny_model()(**padded(random_windows([20, 30, 9])), labels=labels)
    called = output.logits.sigmoid()
    torch.testing.assert_close(
        output.loss, -(labels * called.log() + (1 - labels) * (1 - called).log()).mean()
    )


def test_training_adds_the_weighted_tasks_and_reaches_every_weight():
    model = tiny_model(signal_loss_weight=0.2, diversity_loss_weight=0.3).train()
    output = model(**padded(random_windows([20, 90, 60])), labels=torch.tensor([0.0, 1, 1]))
    parts = output.losses
    weighted = parts["modification"] + 0.1 * parts["base"] + 0.2 * parts["signal"] + 0.3 * parts["diversity"]
    torch.testing.assert_close(output.loss, weighted)
    output.loss.backward()
    assert [name for name, weight in model.named_parameters() if not weight.grad.any()] == []


def test_the_diversity_loss_undoes_a_collapsed_codebook():
    model, batch = tiny_model(codebook_size=8).train(), padded(random_windows([100, 100]))
    with torch.no_grad():
        model.codebook.weight[0] = 10 * model.signal_embedding.bias
    optimiser, history = torch.optim.Adam(model.codebook.parameters(), 0.1), []
    for _ in range(60):
        loss = model(**batch, labels=torch.zeros(2)).losses["diversity"]
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        history.append(loss.item())
    assert history[0] > 0.8 * math.log(8)
    assert history[-1] < 0.05


def test_bases_are_hidden_at_the_papers_rates():
    shown, chosen = tiny_model()._hide_bases(torch.zeros(2000, 31, dtype=torch.long))
    assert chosen.float().mean() == pytest.approx(0.15, abs=0.005)
    assert (shown == 5).float().mean() == pytest.approx(0.05, abs=0.005)
    assert ((shown > 0) & (shown < 5)).float().mean() == pytest.approx(0.08, abs=0.005)
    assert not shown[~chosen].any()


def test_padding_never_enters_a_loss_and_a_task_of_weight_0_hides_nothing():
    model = tiny_model(signal_mask_prob=1.0, base_loss_weight=0.0, **NO_DROPOUT).train()
    batch, labels = padded(random_windows([5, 40])), torch.tensor([0.0, 1])
    before = model(**batch, labels=labels).losses
    batch["signal_blocks"][0, 5:] = 9
    torch.testing.assert_close(model(**batch, labels=labels).losses, before)
    model.config.signal_loss_weight = 0.0
    torch.testing.assert_close(model(**batch, labels=labels).logits, model.eval()(**batch).logits)


def test_trainer_teaches_it_a_shift_in_the_signal(tmp_path):
    windows, labels = random_windows([12] * 64), np.arange(64) % 2
    windows.blocks[np.repeat(labels, 12) == 1] += 1
    batch = padded(windows)
    examples = [
        {name: values[row] for name, values in batch.items()} | {"labels": float(labels[row])}
        for row in range(64)
    ]
    arguments = TrainingArguments(
        tmp_path, max_steps=60, learning_rate=3e-3, use_cpu=True, report_to=[], save_strategy="no"
    )
    trainer = Trainer(tiny_model(), arguments, train_dataset=examples)
    trainer.train()
    assert ((trainer.predict(examples).predictions > 0) == labels).mean() > 0.9


def test_remote_code_loads_without_an_import(tiny_rockfish, tmp_path, monkeypatch):
    script = """
import sys, transformers
call = transformers.pipeline("methylation-calling", model=sys.argv[1], trust_remote_code=True)
assert (type(call.model).__name__, call.feature_extractor.motif) == ("RockfishModel", "CG")
"""
    monkeypatch.setenv("HF_MODULES_CACHE", str(tmp_path))
    subprocess.run([sys.executable, "-c", script, tiny_rockfish], check=True)
