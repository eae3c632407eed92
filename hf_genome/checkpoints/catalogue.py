"""Describes the shipped checkpoints from their files, without loading them."""

import json
import math
from pathlib import Path
from typing import Any

from safetensors import safe_open

from hf_genome.checkpoints import (
    DEFAULT_BASECALLER,
    DEFAULT_METHYLATION_CALLER,
    DEFAULT_SEQUENCE_MODEL,
    STRONGER_WEIGHTS,
    TASKS,
    checkpoint,
    shipped_names,
)

# A batch norm's tensors that are measured, not learned.
STATISTICS = (".running_mean", ".running_var", ".num_batches_tracked")


def catalogue() -> list[dict[str, Any]]:
    return [_describe(Path(checkpoint(name))) for name in shipped_names()]


def _describe(folder: Path) -> dict[str, Any]:
    config, extractor = _settings(folder / "config.json"), _settings(folder / "preprocessor_config.json")
    weights = folder / "model.safetensors"
    with safe_open(weights, "numpy") as tensors:
        names = tensors.keys()
        shapes = [tensors.get_slice(name).get_shape() for name in names if not name.endswith(STATISTICS)]
    return {
        "name": folder.name,
        "task": TASKS.get(config["model_type"]),
        "default": folder.name in (DEFAULT_BASECALLER, DEFAULT_METHYLATION_CALLER, DEFAULT_SEQUENCE_MODEL),
        "chemistry": extractor.get("chemistry"),
        "sample_rate": extractor.get("sampling_rate"),
        "parameters": sum(map(math.prod, shapes)),
        "bytes": weights.stat().st_size,
        "origin": config.get("origin"),
        "accuracy": config.get("accuracy"),
        "stronger": STRONGER_WEIGHTS.get(config["model_type"]),
        "card": str(folder / "README.md"),
    }


def _settings(path: Path) -> dict[str, Any]:
    return json.loads(path.read_bytes()) if path.exists() else {}
