"""The model and feature extractor that a recipe starts from."""

import contextlib
import inspect
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypeVar

from transformers import PreTrainedConfig, PreTrainedModel, set_seed

from hf_genome.errors import InputError, brief_cause
from hf_genome.inference.checkpoints import load_extractor, load_model
from hf_genome.models.signal_extractor import SignalFeatureExtractor
from hf_genome.training.arguments import RecipeArguments
from hf_genome.training.growth import copy_weights
from hf_genome.training.resuming import checkpoint_to_resume

FROM_SCRATCH = "trained from scratch with hf_genome"

Model = TypeVar("Model", bound=PreTrainedModel)
Extractor = TypeVar("Extractor", bound=SignalFeatureExtractor)
Settings = TypeVar("Settings")


def starting_extractor(
    arguments: RecipeArguments, model_type: str, extractor_class: type[Extractor], from_data: dict[str, Any]
) -> Extractor:
    checkpoint_to_resume(arguments)  # Fails now, rather than after the data has loaded.
    name = arguments.model_name_or_path
    inherited = load_extractor(name, model_type, extractor_class).to_dict() if name else from_data
    return build_settings(extractor_class, inherited, arguments.settings("extractor"), "--extractor")


def starting_model(
    arguments: RecipeArguments, model_class: type[Model], may_lack: tuple[str, ...] = (), **from_data: Any
) -> Model:
    """A checkpoint's weights go into the model that its configuration, as changed by the user, describes."""
    name, changes = arguments.model_name_or_path, arguments.settings("config")
    set_seed(arguments.seed)  # For the weights that the checkpoint lacks.
    parent = load_model(name, model_class, may_lack) if name else None
    if parent is None:
        inherited = from_data | {"origin": FROM_SCRATCH}
    else:
        inherited = parent.config.to_diff_dict() | {"origin": "", "accuracy": ""}
    config: PreTrainedConfig = build_settings(model_class.config_class, inherited, changes, "--config")
    set_seed(arguments.seed)
    with naming_flag("--config"):
        model = model_class(config)
    if parent is not None:
        copy_weights(parent, model)
        credit(model, "fine-tuned from", parent)
    return model


def credit(model: PreTrainedModel, relation: str, source: PreTrainedModel) -> None:
    """Adds all of `source`'s origin to the model's. Its licence is in there, and `publish` looks for it."""
    origin = source.config.origin or Path(source.name_or_path).name
    addition = f"{relation}: {origin.removeprefix(f'{relation}: ')}"
    model.config.origin = f"{model.config.origin}; {addition}" if model.config.origin else addition


def build_settings(
    settings_class: type[Settings], inherited: dict[str, Any], changes: dict[str, Any], flag: str
) -> Settings:
    known = inspect.signature(settings_class).parameters.keys() | settings_class().__dict__.keys()
    if unknown := changes.keys() - known:
        raise InputError(f"{flag}: {settings_class.__name__} has no setting {', '.join(sorted(unknown))}.")
    with naming_flag(flag):
        return settings_class(**inherited | changes)


@contextlib.contextmanager
def naming_flag(flag: str) -> Iterator[None]:
    try:
        yield
    except (TypeError, ValueError, RuntimeError, AttributeError, ZeroDivisionError) as error:
        raise InputError(f"{flag}: {brief_cause(error)}.") from error
