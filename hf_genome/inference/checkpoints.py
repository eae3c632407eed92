"""Loads the checkpoint that a user named, with errors that say what is wrong with it."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import TypeVar

from safetensors import SafetensorError
from transformers import PreTrainedConfig, PreTrainedModel

from hf_genome.errors import InputError
from hf_genome.models.quartznet.features import QuartzNetFeatureExtractor
from hf_genome.models.quartznet.modeling import QuartzNetForCTC
from hf_genome.models.signal_extractor import SignalFeatureExtractor

Model = TypeVar("Model", bound=PreTrainedModel)
Extractor = TypeVar("Extractor", bound=SignalFeatureExtractor)


def load_extractor(name: str, model_type: str, extractor_class: type[Extractor]) -> Extractor:
    """`name` is a folder or a Hub id. No weights are read, so reads can be checked against it first."""
    path = Path(name)
    if path.is_file() or (path / "config.toml").exists():
        raise InputError(f"{name}: not a checkpoint folder. Run `hf-genome convert` on it first.")
    if not path.exists() and (name.count("/") != 1 or name.startswith((".", "/"))):
        raise InputError(f"{name}: no such folder, and not a Hub id of the form owner/name.")
    with _naming_errors(name):
        found = PreTrainedConfig.get_config_dict(name)[0].get("model_type")
        if found != model_type:
            raise ValueError(
                f"it is a {found} model, not {model_type}"
                if found
                else "config.json is missing or has no type"
            )
        return extractor_class.from_pretrained(name)


def load_model(name: str, model_class: type[Model]) -> Model:
    with _naming_errors(name):
        model, report = model_class.from_pretrained(name, output_loading_info=True)
    if report["missing_keys"]:  # transformers would fill them with random numbers.
        raise InputError(f"{name}: the checkpoint lacks weights, such as {min(report['missing_keys'])}.")
    return model


def load_basecaller(name: str) -> tuple[QuartzNetForCTC, QuartzNetFeatureExtractor]:
    extractor = load_extractor(name, "quartznet", QuartzNetFeatureExtractor)
    return load_model(name, QuartzNetForCTC), extractor


@contextlib.contextmanager
def _naming_errors(name: str) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, TypeError, RuntimeError, SafetensorError) as error:
        cause = str(error).strip().partition("\n")[0].rstrip(".")
        raise InputError(f"{name}: cannot be loaded: {cause}.") from error
