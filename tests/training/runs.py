"""Runs the recipes on tiny models."""

import json
from pathlib import Path

import torch
from safetensors.torch import load_file

from hf_genome.training.launch import run_recipe
from recipes import distill_rockfish, pretrain_dnabert, train_basecaller, train_rockfish

STORED = Path(__file__).parents[1] / "data/stored"
CHUNKS, WINDOWS = STORED / "chunks-v1", STORED / "windows-v1"

BLOCKS = [
    {"channels": 32, "kernel_size": 9, "stride": 3},
    {"channels": 32, "kernel_size": 9, "repeats": 2, "separable": True, "residual": True, "dropout": 0.05},
]
ROCKFISH = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
DNABERT = ROCKFISH | {"kmer_size": 3, "max_position_embeddings": 128, "convolution_size": 5}
TINY = {
    pretrain_dnabert: {"config": DNABERT, "max_eval_samples": 16},
    train_basecaller: {"config": {"blocks": BLOCKS, "hidden_act": "swish"}, "chunk_samples": 300},
    train_rockfish: {"config": ROCKFISH},
    distill_rockfish: {"config": ROCKFISH},
}
QUICK = {"max_steps": 2, "per_device_train_batch_size": 4, "logging_steps": 1, "max_eval_samples": 100}


def flags(recipe, folder, **settings):
    """A setting of None is left out. The CPU and float32 give the same results on every machine."""
    plain = {"output_dir": folder, "use_cpu": True, "mixed_precision": False, "disable_tqdm": True}
    tiny = {} if "model_name_or_path" in settings else TINY[recipe]
    settings = {name: value for name, value in (plain | QUICK | tiny | settings).items() if value is not None}
    return [
        word
        for name, value in settings.items()
        for word in (f"--{name}", json.dumps(value) if isinstance(value, dict) else str(value))
    ]


def train(recipe, folder, **settings):
    run_recipe(recipe.main, *recipe.ARGUMENTS, words=flags(recipe, folder, **settings))
    return folder


def results(folder):
    return json.loads((folder / "train_results.json").read_text())


def logged(folder, name):
    last = max(folder.glob("checkpoint-*"), key=lambda path: int(path.name.partition("-")[2]))
    lines = json.loads((last / "trainer_state.json").read_text())["log_history"]
    return [line[name] for line in lines if name in line]


def weights(folder):
    return load_file(folder / "model.safetensors")


def are_equal(*folders):
    first, second = map(weights, folders)
    return first.keys() == second.keys() and all(torch.equal(first[name], second[name]) for name in first)
