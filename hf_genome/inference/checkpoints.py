"""Loads the checkpoint that a user named, with errors that say what is wrong with it."""

import contextlib
import hashlib
from collections.abc import Collection, Iterator
from typing import TypeVar

import transformers
from safetensors import SafetensorError
from transformers import AutoConfig, PreTrainedConfig, PreTrainedModel

from hf_genome.checkpoints import resolve_model
from hf_genome.errors import InputError, brief_cause
from hf_genome.models.packaged import PackagedSettings
from hf_genome.models.quartznet.features import QuartzNetFeatureExtractor
from hf_genome.models.quartznet.modeling import QuartzNetForCTC
from hf_genome.models.signal_extractor import SignalFeatureExtractor

Config = TypeVar("Config", bound=PreTrainedConfig)
Model = TypeVar("Model", bound=PreTrainedModel)
Extractor = TypeVar("Extractor", bound=SignalFeatureExtractor)


def load_extractor(name: str, model_type: str, extractor_class: type[Extractor]) -> Extractor:
    """No weights are read, so reads can be checked against the checkpoint first."""
    name = resolve_model(name)
    with naming_load_errors(name):
        _check_type(name, model_type)
        return extractor_class.from_pretrained(name)


def load_config(name: str, config_class: type[Config]) -> Config:
    name = resolve_model(name)
    with naming_load_errors(name):
        _check_type(name, config_class.model_type)
        return config_class.from_pretrained(name)


def _check_type(name: str, wanted: str | None) -> None:
    found = PreTrainedConfig.get_config_dict(name)[0].get("model_type")
    if not found:
        raise ValueError("config.json is missing or has no type")
    if found == "bert" and wanted in (None, "dnabert"):
        raise ValueError("it is a bert model. If it is a DNABERT, run `hf-genome convert` on its folder")
    if wanted not in (None, found):
        raise ValueError(f"it is a {found} model, not {wanted}")


def load_model(name: str, model_class: type[Model], may_lack: tuple[str, ...] = ()) -> Model:
    """Weights whose names start with one of `may_lack` are random if the checkpoint has none."""
    name = resolve_model(name)
    with naming_load_errors(name):
        model, report = model_class.from_pretrained(name, output_loading_info=True)
    refuse_missing_weights(name, [key for key in report["missing_keys"] if not key.startswith(may_lack)])
    return model


def load_as_saved(name: str, model_type: str | None = None) -> PreTrainedModel:
    """In float32, and in the class that saved it, so that no head is lost or made up."""
    with naming_load_errors(name):
        _check_type(name, model_type)
        config = AutoConfig.from_pretrained(name, trust_remote_code=False)
        if not isinstance(config, PackagedSettings):
            raise ValueError(f"it is a {config.model_type} model, not one of hf_genome's")
        model, report = getattr(transformers, auto_class_of(config)).from_pretrained(
            name, output_loading_info=True
        )
    missing = set(report["missing_keys"])
    if missing == {"pooler.dense.weight", "pooler.dense.bias"}:  # A DNABERT with no head may have no pooler.
        model.pooler, missing = None, set()
    refuse_missing_weights(name, missing)
    return model.float()


def auto_class_of(config: PreTrainedConfig) -> str:
    saved_as = config.architectures or ()
    return next((auto for auto, own in config.auto_classes.items() if own in saved_as), "AutoModel")


def refuse_missing_weights(name: str, missing: Collection[str]) -> None:
    if missing:  # transformers has filled them with random numbers.
        raise InputError(f"{name}: the checkpoint lacks weights, such as {min(missing)}.")


def refuse_damaged_weights(model: PreTrainedModel) -> None:
    if not all(tensor.isfinite().all() for tensor in model.state_dict().values()):
        raise InputError(f"{model.config.name_or_path}: the weights hold NaN or infinity, so are damaged.")


def weights_checksum(model: PreTrainedModel) -> str:
    """Of the values, so it does not depend on the model's name, its files or its device."""
    digest = hashlib.sha256()
    for _, tensor in sorted(model.state_dict().items()):
        if tensor.is_floating_point():
            digest.update(tensor.float().cpu().flatten().numpy())
    return digest.hexdigest()[:12]


def load_basecaller(name: str) -> tuple[QuartzNetForCTC, QuartzNetFeatureExtractor]:
    extractor = load_extractor(name, "quartznet", QuartzNetFeatureExtractor)
    return load_model(name, QuartzNetForCTC), extractor


@contextlib.contextmanager
def naming_load_errors(name: str) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, TypeError, RuntimeError, SafetensorError) as error:
        raise InputError(f"{name}: cannot be loaded: {brief_cause(error)}.") from error
