"""Converts a checkpoint in the published DNABERT's layout, pre-trained or fine-tuned, into one of ours."""

import hashlib
import json
import re
from pathlib import Path
from typing import Any

import torch
from huggingface_hub.errors import StrictDataclassError
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor
from transformers import PreTrainedModel
from transformers.activations import ACT2FN

from hf_genome.errors import InputError, brief_cause
from hf_genome.io.output import refuse_used_folder
from hf_genome.io.text import read_lines
from hf_genome.models.conversion import Conversion, load_foreign, model_from_tensors, save_converted
from hf_genome.models.dnabert import modeling
from hf_genome.models.dnabert.configuration import DnaBertConfig
from hf_genome.models.dnabert.kmers import KMER_SIZES, vocabulary_size
from hf_genome.models.dnabert.tokenization import backend_tokenizer, kmer_tokenizer

WEIGHTS_FILES = "model.safetensors", "pytorch_model.bin"
# The rest is left behind, such as auto_map, and the `rnn` and `split` of the authors' fork.
KEPT_SETTINGS = (
    *("vocab_size", "hidden_size", "num_hidden_layers", "num_attention_heads", "intermediate_size"),
    *("hidden_act", "max_position_embeddings", "type_vocab_size", "layer_norm_eps", "initializer_range"),
    *("hidden_dropout_prob", "attention_probs_dropout_prob", "classifier_dropout", "problem_type"),
)
POSITION_IDS, POOLER = "bert.embeddings.position_ids", "bert.pooler."
# A file may hold both of a tied pair, or only the second.
TIES = {
    "cls.predictions.decoder.weight": "bert.embeddings.word_embeddings.weight",
    "cls.predictions.decoder.bias": "cls.predictions.bias",
}


def dnabert_folder(source: Path) -> Path | None:
    """The folder, if `source` is laid out as transformers saves a model, or is the weights file in one."""
    if source.is_file():
        return source.parent if source.name in WEIGHTS_FILES else None
    return source if any((source / name).is_file() for name in ("config.json", *WEIGHTS_FILES)) else None


def convert_dnabert(source: Path, out_dir: Path) -> Conversion:
    """The source's code is never run. Its tokenizer settings, which may say to lower the case, are unread."""
    refuse_used_folder(out_dir)
    settings = _read_settings(source)
    _check_vocabulary(source, settings["vocab_size"])
    tensors, checksum = _read_tensors(source)
    computed = _take_position_ids(source, tensors)
    model_class, unused = _choose_class(tensors, str(settings.get("architectures")))
    dropped = sorted(key for key in tensors if key.startswith(unused))
    tensors = {key: tensor for key, tensor in tensors.items() if key not in dropped}

    config = _make_config(source, settings, tensors)
    kept, has_pooler = len(tensors), f"{POOLER}dense.weight" in tensors
    if "cls.predictions.bias" in tensors:
        tensors = {twin: tensors[key] for twin, key in TIES.items() if key in tensors} | tensors
        pairs = [(tensors[twin], tensors[key]) for twin, key in TIES.items() if key in tensors]
        config.tie_word_embeddings = all(torch.equal(*pair) for pair in pairs)
    if model_class is modeling.DnaBertModel:
        model = model_from_tensors(
            source, lambda own: model_class(own, has_pooler), config, tensors, _without_prefix
        )
    else:
        model = model_from_tensors(source, model_class, config, tensors, str)
    model.tie_weights()

    conversion = Conversion(config.origin, kept, model.num_parameters(), computed, dropped)
    licence = (source / "LICENSE").read_bytes() if (source / "LICENSE").is_file() else None
    card = {
        "license": "other",
        "license_name": "dnabert-authors",
        "license_link": "LICENSE" if licence else "https://github.com/jerryji1993/DNABERT",
        "tags": ["genomics", "dnabert"],
    }
    tokenizer = kmer_tokenizer(config.kmer_size, config.max_position_embeddings)
    config.architectures = [model_class.__name__]
    save_converted(out_dir, model, tokenizer, conversion, checksum, card, licence)
    return conversion


def _read_settings(source: Path) -> dict[str, Any]:
    try:
        settings = dict(json.loads((source / "config.json").read_bytes()))
    except (OSError, ValueError, TypeError) as error:
        raise InputError(f"{source}: config.json is missing, or is not a model's settings.") from error
    kind, size = settings.get("model_type") or "bert", settings.get("vocab_size")
    if "hf_genome_shim" in str(settings.get("auto_map")):
        raise InputError(f"{source}: is already an hf_genome checkpoint. Give it as --model.")
    if "alibi_starting_size" in settings:
        fault = "is DNABERT-2 or a relative, with other layers and a BPE vocabulary"
    elif kind != "bert":
        fault = f"is a {kind} model"
    elif size not in [vocabulary_size(k) for k in KMER_SIZES]:
        fault = f"is a BERT whose {size} tokens are not the k-mers of any k from 3 to 6"
    elif settings.get("position_embedding_type", "absolute") != "absolute" or settings.get("is_decoder"):
        fault = "is a BERT decoder, or has relative positions"
    elif "ForLongSequence" in str(settings.get("architectures")):
        fault = "has the dnalong or dnalongcat head, for which tiling stands in here"
    else:
        return settings
    raise InputError(f"{source}: {fault}. Only the original DNABERT and its plain fine-tunes convert.")


def _check_vocabulary(source: Path, size: int) -> None:
    """The weights mean nothing under other ids."""
    path = source / "vocab.txt"
    if not path.is_file():
        raise InputError(f"{source}: has no vocab.txt. Copy it from the model that this was trained from.")
    tokenizer = backend_tokenizer(next(k for k in KMER_SIZES if vocabulary_size(k) == size))
    words = list(read_lines(path))
    if len(words) != size:
        raise InputError(f"{path}: has {len(words):,} tokens, but config.json says {size:,}.")
    for index, (line, word) in enumerate(words):
        if word != (expected := tokenizer.id_to_token(index)):
            raise InputError(f"{path}: line {line} is {word[:20]!r}, where DNABERT has {expected}.")


def _read_tensors(source: Path) -> tuple[dict[str, Tensor], str]:
    """Under the names that a model with a head gives them today, and the file's checksum."""
    path = next((source / name for name in WEIGHTS_FILES if (source / name).is_file()), None)
    if path is None:
        raise InputError(f"{source}: has neither {' nor '.join(WEIGHTS_FILES)}.")
    try:
        with path.open("rb") as file:
            saved = load_file(path) if path.suffix == ".safetensors" else load_foreign(file, path)
            file.seek(0)
            checksum = hashlib.file_digest(file, "sha256").hexdigest()
    except (OSError, SafetensorError) as error:
        raise InputError(f"{path}: is unreadable, truncated or damaged ({brief_cause(error)}).") from error
    if not isinstance(saved, dict) or not all(isinstance(tensor, Tensor) for tensor in saved.values()):
        raise InputError(f"{path}: is not a plain state dict.")
    return {_modern_name(str(key)): tensor for key, tensor in saved.items()}, checksum


def _modern_name(key: str) -> str:
    key = key.removeprefix("module.").replace("Norm.gamma", "Norm.weight").replace("Norm.beta", "Norm.bias")
    return re.sub(r"^(?=embeddings\.|encoder\.|pooler\.)", "bert.", key)


def _without_prefix(key: str) -> str:
    return key.removeprefix("bert.")


def _take_position_ids(source: Path, tensors: dict[str, Tensor]) -> list[str]:
    if (ids := tensors.pop(POSITION_IDS, None)) is None:
        return []
    if ids.flatten().tolist() != list(range(ids.numel())):
        raise InputError(f"{source}: {POSITION_IDS} does not count up from 0, as BERT's does.")
    return [POSITION_IDS]


def _choose_class(tensors: dict[str, Tensor], saved_as: str) -> tuple[type[PreTrainedModel], tuple[str, ...]]:
    """By the heads that are there. Old versions of transformers saved a pooler even where nothing used it."""
    has_pooler = f"{POOLER}dense.weight" in tensors
    if "classifier.weight" in tensors:
        if "TokenClassification" in saved_as or not (has_pooler or "SequenceClassification" in saved_as):
            return modeling.DnaBertForTokenClassification, ("cls.", POOLER)
        return modeling.DnaBertForSequenceClassification, ("cls.",)
    if "cls.seq_relationship.weight" in tensors:
        return modeling.DnaBertForPreTraining, ()
    if any(key.startswith("cls.") for key in tensors):
        return modeling.DnaBertForMaskedLM, (POOLER,)
    return modeling.DnaBertModel, ()


def _make_config(source: Path, settings: dict[str, Any], tensors: dict[str, Tensor]) -> DnaBertConfig:
    kept = {name: settings[name] for name in KEPT_SETTINGS if name in settings}
    try:
        if "classifier.weight" in tensors:
            # The authors' fork wrote two names, however many classes there were.
            count, names = len(tensors["classifier.weight"]), dict(settings.get("id2label") or {})
            names = names if len(names) == count else {}
            kept["id2label"] = {at: str(names.get(str(at), f"LABEL_{at}")) for at in range(count)}
            kept["label2id"] = {name: at for at, name in kept["id2label"].items()}
        config = DnaBertConfig(**kept)
        if config.hidden_act not in ACT2FN or config.hidden_size % config.num_attention_heads:
            raise ValueError("hidden_act is unknown, or the heads do not divide hidden_size")
    except (ValueError, TypeError, ZeroDivisionError, StrictDataclassError) as error:
        raise InputError(f"{source}: config.json is not valid ({brief_cause(error)}).") from error
    config.origin = f"DNABERT-{config.kmer_size} weights from {source.resolve().name}"
    return config
