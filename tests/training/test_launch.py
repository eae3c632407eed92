"""`accelerate launch` with two processes, which talk to each other and to the Hub's stand-in on loopback."""

import json
import os
import socket
import subprocess
import sys
import threading
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from huggingface_hub import ModelCard

from hf_genome import DnaBertForPreTraining
from recipes import distill_rockfish, finetune_dnabert, pretrain_dnabert, train_basecaller, train_rockfish
from tests.cli.stand_in_hub import TOKEN, StandInHub
from tests.cli.test_publish import OWN_FILES
from tests.models.dnabert.networks import saved, tiny_dnabert
from tests.training.planted import planted, write_table
from tests.training.runs import ROCKFISH, WINDOWS, are_equal, flags, results, train, weights

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="names Linux's loopback interface")

# Nothing in it is random but the data, so one process can repeat what two do.
PLAIN = ROCKFISH | {"dropout": 0.0, "position_dropout": 0.0, "has_base_head": False, "codebook_size": 0}
PLAIN_STEPS = {"optimizer": "adamw", "optim": "sgd", "learning_rate": 0.1}
COMPARABLE = {"train_file": WINDOWS, "config": PLAIN} | PLAIN_STEPS


def launch(commands, hub, home):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    environment = {
        name: value
        for name, value in os.environ.items()
        if not (name.startswith(("HF_", "HUGGING", "ACCELERATE_")) or name.upper().endswith("_PROXY"))
    }
    environment |= {"ACCELERATE_USE_CPU": "true", "GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}
    environment |= {"HF_ENDPOINT": hub.url, "HF_HOME": str(home), "HF_TOKEN": TOKEN}
    environment |= {"HF_HUB_DISABLE_TELEMETRY": "1", "HF_HUB_DISABLE_XET": "1", "CUDA_VISIBLE_DEVICES": ""}
    line = [sys.executable, "-m", "accelerate.commands.accelerate_cli", "launch", "--multi_gpu"]
    line += ["--num_processes", "2", "--main_process_ip", "127.0.0.1", "--main_process_port", str(port)]
    line += ["--module", "tests.training.launched", json.dumps(commands)]
    root = Path(__file__).parents[2]
    result = subprocess.run(line, env=environment, cwd=root, capture_output=True, text=True, timeout=400)
    assert result.returncode == 0, result.stderr


@pytest.fixture(scope="module")
def labelled(tmp_path_factory):
    """Some sequences have several tiles."""
    folder = tmp_path_factory.mktemp("labelled")
    table = write_table(folder / "train.csv", "binary", planted(90, lengths=(30, 50, 150)))
    start = saved(tiny_dnabert(DnaBertForPreTraining), folder / "start")
    return {"train_file": table, "model_name_or_path": start, "dropout": 0, "per_device_eval_batch_size": 2}


@pytest.fixture(scope="module")
def launched(files, simulated, dialects, labelled, tiny_rockfish, tmp_path_factory):
    folder = tmp_path_factory.mktemp("launched")
    guided = simulated | {"guidance": 1, "max_steps": 4, "save_steps": 2, "max_eval_samples": 37}
    upload = {"push_to_hub": True, "hub_model_id": "org/basecaller"}
    runs = {
        "rockfish": (train_rockfish, files | COMPARABLE),
        "student": (distill_rockfish, {"train_file": WINDOWS, "teacher": tiny_rockfish}),
        "dnabert": (pretrain_dnabert, {"genome": dialects} | PLAIN_STEPS),
        "tuned": (finetune_dnabert, labelled | PLAIN_STEPS),
        "whole": (train_basecaller, guided),
        "resumed": (
            train_basecaller,
            guided | upload | {"resume_from_checkpoint": folder / "whole/checkpoint-2"},
        ),
    }
    commands = [
        [recipe.__file__, *flags(recipe, folder / name, **own)] for name, (recipe, own) in runs.items()
    ]
    with StandInHub() as hub:
        threading.Thread(target=hub.serve_forever, daemon=True).start()
        try:
            launch(commands, hub, folder / "home")
        finally:
            hub.shutdown()
    return SimpleNamespace(repos=hub.repos, **{name: folder / name for name in runs})


def test_every_recipe_runs_with_a_world_size_of_2(launched):
    for out in launched.rockfish, launched.student, launched.dnabert, launched.tuned, launched.whole:
        assert results(out)["world_size"] == 2 and "eval_loss" in results(out)
        assert len(list(out.glob("checkpoint-2/rng_state_[01].pth"))) == 2


def test_two_processes_equal_one_that_accumulates_the_batches_of_two_workers(launched, files, tmp_path):
    doubled = {"gradient_accumulation_steps": 2, "dataloader_num_workers": 2}
    alone = train(train_rockfish, tmp_path, **files, **COMPARABLE, **doubled)
    torch.testing.assert_close(weights(launched.rockfish), weights(alone), rtol=0, atol=1e-6)
    assert results(launched.rockfish)["eval_auc"] == results(alone)["eval_auc"]


def test_two_processes_pretrain_and_validate_as_one_does(launched, dialects, tmp_path):
    doubled = {"gradient_accumulation_steps": 2, "dataloader_num_workers": 2}
    alone = train(pretrain_dnabert, tmp_path, genome=dialects, **PLAIN_STEPS, **doubled)
    torch.testing.assert_close(weights(launched.dnabert), weights(alone), rtol=0, atol=1e-6)
    for name in "eval_loss", "eval_bits_per_hidden_base", "eval_distal_accuracy":
        assert results(launched.dnabert)[name] == pytest.approx(results(alone)[name], abs=1e-5)


def test_two_processes_fine_tune_and_validate_as_one_does(launched, labelled, tmp_path):
    doubled = {"gradient_accumulation_steps": 2, "dataloader_num_workers": 2}
    alone = train(finetune_dnabert, tmp_path, **labelled, **PLAIN_STEPS, **doubled)
    torch.testing.assert_close(weights(launched.tuned), weights(alone), rtol=0, atol=1e-6)
    for name in "eval_loss", "eval_auc", "eval_accuracy":
        assert results(launched.tuned)[name] == pytest.approx(results(alone)[name], abs=1e-5)


def test_two_processes_resume_bit_for_bit(launched):
    assert are_equal(launched.whole, launched.resumed)


def test_only_the_finished_model_and_its_card_are_uploaded(launched):
    ((name, repo),) = launched.repos.items()
    assert (name, repo.private, repo.files.keys()) == ("org/basecaller", True, OWN_FILES)
    assert repo.files["model.safetensors"] == (launched.resumed / "model.safetensors").read_bytes()
    card = ModelCard(repo.files["README.md"].decode())
    assert (card.data.library_name, "quartznet" in card.data.tags) == ("transformers", True)
    assert "Origin: trained from scratch" in card.text and 'from_pretrained("org/basecaller")' in card.text
