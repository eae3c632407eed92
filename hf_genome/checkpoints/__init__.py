"""The shipped checkpoints, each a folder beside this file, and what a name for a model means."""

import logging
import os
from pathlib import Path

from hf_genome.errors import InputError

logger = logging.getLogger(__name__)

FOLDER = Path(__file__).resolve().parent
DEFAULT_BASECALLER, DEFAULT_METHYLATION_CALLER = "palamut-small", "rockfish-small"
DEFAULT_SEQUENCE_MODEL = "dnabert-small"

# By model type, the pipeline's task.
TASKS = {"quartznet": "basecalling", "rockfish": "methylation-calling", "dnabert": "fill-mask"}
STRONGER_WEIGHTS = {
    "quartznet": "Bonito v2, for research use only "
    "(`pip download --no-deps ont-bonito==0.2.3`, then `hf-genome convert`)",
    "rockfish": "the Rockfish authors' weights, for Guppy's basecalls "
    "(https://zenodo.org/records/10867175, then `hf-genome convert`)",
    "dnabert": "the DNABERT authors' weights (`hf download zhihan1996/DNA_bert_6`, then `hf-genome convert`)",
}


def shipped_names() -> list[str]:
    return sorted(config.parent.name for config in FOLDER.glob("*/config.json"))


def checkpoint(name: str) -> str:
    """The folder of a shipped checkpoint, for `from_pretrained` or `pipeline`."""
    if name not in shipped_names():
        raise InputError(f"{name}: no such checkpoint ships with hf_genome. It has {_listed()}.")
    return str(FOLDER / name)


def resolve_model(model: str | os.PathLike[str] | None, default: str = "") -> str:
    """What to give `from_pretrained` for a shipped name, a folder or a Hub id. None is the shipped `default`.

    As in transformers, a local checkpoint comes first. So a model is used under the name it was saved under.
    """
    if model is None:
        return checkpoint(default)
    name, path = os.fspath(model), Path(model)
    if name in shipped_names():
        if not (path / "config.json").exists():
            return checkpoint(name)
        if not is_shipped(path):
            logger.warning("Using the folder ./%s, not the shipped checkpoint of that name.", name)
        return f"./{name}"
    if path.is_file() or (path / "config.toml").exists():
        raise InputError(f"{name}: not a checkpoint folder. Run `hf-genome convert` on it first.")
    if not name or (not path.exists() and (name.count("/") != 1 or name.startswith((".", "/")))):
        raise InputError(
            f"{name or 'an empty model name'}: no such folder, not a shipped checkpoint ({_listed()}), "
            "and not a Hub id of the form owner/name."
        )
    return name


def is_shipped(folder: str | Path) -> bool:
    return bool(folder) and Path(folder).is_dir() and Path(folder).resolve().parent == FOLDER


def _listed() -> str:
    return ", ".join(shipped_names()) or "none"
