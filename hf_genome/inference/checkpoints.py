"""Loads the checkpoint that a user named, with errors that say what is wrong with it."""

from pathlib import Path

from safetensors import SafetensorError

from hf_genome.errors import InputError
from hf_genome.models.quartznet.configuration import QuartzNetConfig
from hf_genome.models.quartznet.features import QuartzNetFeatureExtractor
from hf_genome.models.quartznet.modeling import QuartzNetForCTC


def load_basecaller(name: str) -> tuple[QuartzNetForCTC, QuartzNetFeatureExtractor]:
    """`name` is a folder or a Hub id."""
    path = Path(name)
    if path.is_file() or (path / "config.toml").exists():
        raise InputError(f"{name}: not a checkpoint folder. Run `hf-genome convert` on a Bonito model first.")
    if not path.exists() and (name.count("/") != 1 or name.startswith((".", "/"))):
        raise InputError(f"{name}: no such folder, and not a Hub id of the form owner/name.")
    try:
        model_type = QuartzNetConfig.get_config_dict(name)[0].get("model_type")
        if model_type != QuartzNetConfig.model_type:
            raise ValueError(
                f"it is a {model_type} model" if model_type else "config.json is missing or has no type"
            )
        model, report = QuartzNetForCTC.from_pretrained(name, output_loading_info=True)
        extractor = QuartzNetFeatureExtractor.from_pretrained(name)
    except (OSError, ValueError, TypeError, RuntimeError, SafetensorError) as error:
        cause = str(error).strip().splitlines()[0].rstrip(".")
        raise InputError(f"{name}: cannot be loaded as a basecaller: {cause}.") from error
    if report["missing_keys"]:  # transformers would fill them with random numbers.
        raise InputError(f"{name}: the checkpoint lacks weights, such as {min(report['missing_keys'])}.")
    return model, extractor
