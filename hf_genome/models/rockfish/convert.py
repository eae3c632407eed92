"""Converts a checkpoint of Rockfish's authors into a Hub-format checkpoint."""

import hashlib
import io
import re
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from hf_genome.errors import InputError
from hf_genome.models.conversion import Conversion, load_foreign, model_from_tensors, save_converted
from hf_genome.models.rockfish.configuration import RockfishConfig
from hf_genome.models.rockfish.features import RockfishFeatureExtractor
from hf_genome.models.rockfish.layers import absolute_positions, frequencies
from hf_genome.models.rockfish.modeling import RockfishModel

SAMPLE_RATE_BY_BLOCK_SIZE = {5: 4000, 6: 5000}

# Applied in turn. They cover the current R9 names, those of torch's stock encoder, and flash-attn's for R10.
_RENAMINGS = {
    r"^signal_encoder\.layers\.": "encoder.",
    r"^alignment_decoder\.layers\.": "decoder.",
    r"^ref_embedding\.": "base_embedding.",
    r"^bases_norm\.": "base_norm.",
    r"^fc_mod\.": "head.",
    r"^fc_mask\.": "base_head.",
    r"\.(sa_norm|norm1)\.": ".self_attention.norm.",
    r"\.mha_norm\.": ".cross_attention.norm.",
    r"\.(ff_norm|norm2)\.": ".feed_forward.norm.",
    r"\.(ff_block\.layers\.0|linear1)\.": ".feed_forward.expansion.",
    r"\.(ff_block\.layers\.3|linear2)\.": ".feed_forward.output.",
    r"\.self_attn\.": ".self_attention.",
    r"\.(mha|cross_attn)\.": ".cross_attention.",
    r"\.(in_proj_|Wqkv\.)": ".projection.",
    r"\.out_proj\.": ".output.",
}
_TRAINING_SETTINGS = {
    "pos_dropout": ["position_dropout"],
    "attn_dropout": ["dropout"],
    "signal_mask_prob": ["signal_mask_prob"],
    "bases_mask_prob": ["base_mask_prob"],
    "bases_rand_mask_prob": ["base_random_prob"],
    "alpha": ["base_loss_weight", "signal_loss_weight", "diversity_loss_weight"],
}


def convert_rockfish(
    source: Path, out_dir: Path, chemistry: str | None = None, sample_rate: int | None = None
) -> Conversion:
    content = source.read_bytes()
    saved = load_foreign(io.BytesIO(content), source)
    try:
        tensors, settings = dict(saved["state_dict"]), dict(saved["hyper_parameters"])
        variant = "r9" if "signal_pe.div_term" in tensors else "r10"
        config = _read_config(tensors, settings, variant)
        window_bases = len(tensors["ref_pe.pe"])
    except (KeyError, IndexError) as error:
        raise InputError(f"{source}: has no {error}, so it is not a whole Rockfish checkpoint.") from error
    except (TypeError, ValueError, AttributeError) as error:
        raise InputError(f"{source}: is not a Rockfish checkpoint ({error}).") from error
    config.origin = f"Rockfish {variant.upper()} weights from {source.name}"

    sample_rate = sample_rate or SAMPLE_RATE_BY_BLOCK_SIZE.get(config.block_size)
    if sample_rate is None:
        raise InputError(
            f"{source}: a block size of {config.block_size} implies no rate. Pass --sample-rate."
        )
    extractor = RockfishFeatureExtractor.preset(
        variant,
        **{"chemistry": chemistry} if chemistry else {},
        **dict.fromkeys(["block_size", "move_stride"], config.block_size),
        sampling_rate=sample_rate,
        window_bases=window_bases,
    )

    count, tables = len(tensors), _check_position_tables(source, tensors, config.hidden_size, variant)
    weights = _join_cross_projections({key: value for key, value in tensors.items() if key not in tables})
    model = model_from_tensors(source, RockfishModel, config, weights, _rename)
    conversion = Conversion(config.origin, count - len(tables), model.num_parameters(), tables)
    card = {
        "license": "other",
        "license_name": "rockfish-authors",
        "license_link": "https://github.com/lbcb-sci/rockfish",
    }
    checksum = hashlib.sha256(content).hexdigest()
    save_converted(
        out_dir,
        model,
        extractor,
        conversion,
        checksum,
        card | {"tags": ["nanopore", "methylation", "rockfish"]},
    )
    return conversion


def _read_config(tensors: dict[str, Tensor], settings: dict[str, Any], variant: str) -> RockfishConfig:
    """Sizes come from the shapes. The head count leaves no trace in them, so it has no default."""
    width, block_size = tensors["signal_embedding.weight"].shape
    layers = {key.split(".")[2] for key in tensors if key.startswith("alignment_decoder.layers.")}
    return RockfishConfig(
        hidden_size=width,
        intermediate_size=len(tensors["alignment_decoder.layers.0.ff_block.layers.0.weight"]),
        num_hidden_layers=len(layers),
        num_attention_heads=int(settings["nhead"]),
        block_size=block_size,
        position_scheme="alignment" if variant == "r9" else "absolute",
        has_mask_token=len(tensors["ref_embedding.weight"]) == 6,
        has_base_head="fc_mask.weight" in tensors,
        codebook_size=len(tensors.get("codebook.weight", ())),
        **{
            name: float(settings[key])
            for key, names in _TRAINING_SETTINGS.items()
            if key in settings
            for name in names
        },
    )


def _check_position_tables(source: Path, tensors: dict[str, Tensor], width: int, variant: str) -> list[str]:
    """The tables are computed rather than stored, so they must be what the formula gives."""

    def absolute(rows: Tensor) -> Tensor:
        return absolute_positions(rows, width)

    rates = frequencies(width, 4)
    r9 = {
        "signal_pe.div_term": lambda _: rates,
        "signal_pe.pe_cos": lambda rows: (rows[:, None] * rates).sin(),  # The authors' names are swapped.
        "signal_pe.pe_sin": lambda rows: (rows[:, None] * rates).cos(),
    }
    formulas = {"ref_pe.pe": absolute, **(r9 if variant == "r9" else {"signal_pe.pe": absolute})}
    for key, formula in formulas.items():
        stored = tensors.get(key, torch.empty(0)).float()
        expected = formula(torch.arange(len(stored)))
        if stored.shape != expected.shape or not torch.allclose(stored, expected, atol=5e-3):
            raise InputError(
                f"{source}: {key} is missing, or is not the position table that Rockfish defines."
            )
    return list(formulas)


def _join_cross_projections(tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    for key in [key for key in tensors if ".Wq." in key]:
        rest = key.replace(".Wq.", ".Wkv.")
        if rest in tensors and tensors[rest].shape[1:] == tensors[key].shape[1:]:
            tensors[key.replace(".Wq.", ".Wqkv.")] = torch.cat([tensors.pop(key), tensors.pop(rest)])
    return tensors


def _rename(key: str) -> str:
    for pattern, replacement in _RENAMINGS.items():
        key = re.sub(pattern, replacement, key)
    return key
