"""Converts a Bonito QuartzNet model into a Hub-format checkpoint."""

import hashlib
import io
import re
import tomllib
from pathlib import Path
from typing import Any

from hf_genome.dna import CTC_LABELS
from hf_genome.errors import InputError
from hf_genome.models.conversion import Conversion, load_foreign, model_from_tensors, save_converted
from hf_genome.models.quartznet.bonito_files import BonitoFiles, find_bonito_files
from hf_genome.models.quartznet.configuration import QuartzNetConfig
from hf_genome.models.quartznet.features import QuartzNetFeatureExtractor
from hf_genome.models.quartznet.modeling import QuartzNetForCTC

# By the SHA-256 of the weights file. docs/benchmarks.md gives the method behind the accuracy.
_RELEASES = {
    "aaa9d7fbc95ff36c978edbad8088dd9cd9e733ffe4c0b1dc516bfb2484cb4b6e": (
        "Bonito dna_r9.4.1@v1 by Oxford Nanopore, for research use only",
        "median identity 0.951 on 50 real phage lambda reads",
    ),
    "bea025b81cc1a12a4c8c6d6dcc47328182c69a7ad5a46af42d6c9f9bbcca730e": (
        "Bonito dna_r9.4.1@v2 by Oxford Nanopore, for research use only",
        "median identity 0.954 on 50 real phage lambda reads",
    ),
}

_KEY_RULES = (
    (r"decoder\.layers\.0\.(\w+)", r"head.\1"),
    (r"encoder\.encoder\.(\d+)\.residual\.0\.(.+)", r"quartznet.blocks.\1.residual.\2"),
    (r"encoder\.encoder\.(\d+)\.residual\.1\.(.+)", r"quartznet.blocks.\1.residual.norm.\2"),
)
# Each repeat takes four places in Bonito's list: convolution, norm, activation and dropout.
_REPEAT_KEY = re.compile(r"encoder\.encoder\.(\d+)\.conv\.(\d+)\.(.+)")


def convert_bonito(
    source: Path, out_dir: Path, chemistry: str | None = None, sample_rate: int | None = None
) -> Conversion:
    """Write the model in the folder or release archive `source` to the new folder `out_dir`."""
    extractor = QuartzNetFeatureExtractor(chemistry or "r9.4.1", sample_rate or 4000, "noisiest_section")
    files = find_bonito_files(source)
    config = _read_config(source, files)
    if files.weights is None:
        raise InputError(f"{source}: there is no weights_N.tar beside config.toml.")
    weights = files.weights()
    checksum = hashlib.sha256(weights).hexdigest()
    config.origin, config.accuracy = _RELEASES.get(checksum, (f"the Bonito model {files.name}", ""))
    tensors = load_foreign(io.BytesIO(weights), source)
    if not isinstance(tensors, dict):
        raise InputError(f"{source}: the weights file is not a plain state dict.")
    model = model_from_tensors(source, QuartzNetForCTC, config, tensors, _rename)
    conversion = Conversion(config.origin, len(tensors), model.num_parameters())
    card = {
        "license": "other",
        "license_name": "oxford-nanopore-public-license-1.0",
        "license_link": "LICENSE" if files.licence else "https://github.com/nanoporetech/bonito",
        "tags": ["nanopore", "basecalling", "quartznet"],
    }
    save_converted(out_dir, model, extractor, conversion, checksum, card, files.licence)
    return conversion


def _read_config(source: Path, files: BonitoFiles) -> QuartzNetConfig:
    try:
        settings = tomllib.loads(files.config.decode("utf-8-sig"))
    except ValueError as error:
        raise InputError(f"{source}: config.toml is not valid TOML ({error}).") from error
    model = settings.get("model")
    package = model.get("package", "bonito.ctc") if isinstance(model, dict) else "bonito.ctc"
    if package != "bonito.ctc" or "global_norm" in settings:
        raise InputError(
            f"{source}: {files.name} is a CRF model ({package}), whose scores a CTC search cannot decode. "
            "Only QuartzNet models convert: dna_r9.4.1@v1 and @v2, in ont-bonito 0.1.5 and 0.2.3."
        )
    try:
        if "".join(settings["labels"]["labels"]) != CTC_LABELS or settings["input"]["features"] != 1:
            raise ValueError(f"only one input feature and the labels {CTC_LABELS} are supported")
        quality = settings.get("qscore", {})
        return QuartzNetConfig(
            blocks=[_read_block(block) for block in settings["block"]],
            hidden_act=settings["encoder"]["activation"],
            quality_scale=float(quality.get("scale", 1)),
            quality_bias=float(quality.get("bias", 0)),
        )
    except KeyError as error:
        raise InputError(f"{source}: config.toml has no {error}, so it is no Bonito QuartzNet.") from error
    except (TypeError, ValueError) as error:
        raise InputError(f"{source}: config.toml cannot be converted: {error}.") from error


def _read_block(block: dict[str, Any]) -> dict[str, Any]:
    [kernel_size], [stride], [dilation] = block["kernel"], block["stride"], block["dilation"]
    if stride > 1 and (block["separable"] or block["repeat"] > 1):
        raise ValueError("Bonito applies the stride of a separable or repeated block more than once")
    if kernel_size % 2 == 0:
        raise ValueError("Bonito adds a frame for each kernel of even width")
    return {
        "channels": block["filters"],
        "kernel_size": kernel_size,
        "repeats": block["repeat"],
        "stride": stride,
        "dilation": dilation,
        **{name: block[name] for name in ("separable", "residual", "dropout")},
    }


def _rename(key: str) -> str:
    key = key.removeprefix("module.")
    if match := _REPEAT_KEY.fullmatch(key):
        repeat, place = divmod(int(match[2]), 4)
        name = {0: match[3].replace("pointwise.", "conv."), 1: f"norm.{match[3]}"}.get(place)
        return f"quartznet.blocks.{match[1]}.layers.{repeat}.{name}"
    for pattern, replacement in _KEY_RULES:
        if match := re.fullmatch(pattern, key):
            return match.expand(replacement)
    return key
