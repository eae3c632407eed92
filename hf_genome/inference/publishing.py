"""A checkpoint as a complete Hub repository: weights, settings, shim, card and licence, and nothing else."""

import contextlib
import re
import tempfile
from collections.abc import Iterator
from importlib import resources
from pathlib import Path
from typing import Any

import jinja2
import torch
from huggingface_hub import CommitOperationAdd, HfApi, ModelCard, get_token
from huggingface_hub.utils import validate_repo_id
from safetensors.torch import load, save_file
from transformers import AutoFeatureExtractor
from transformers.utils import cached_file

from hf_genome import checkpoints
from hf_genome.checkpoints.catalogue import STATISTICS
from hf_genome.errors import InputError, OutputError, brief_cause
from hf_genome.inference.checkpoints import (
    auto_class_of,
    load_as_saved,
    naming_load_errors,
    refuse_damaged_weights,
)
from hf_genome.io.output import atomic_folder
from hf_genome.models.dnabert.tokenization import kmer_tokenizer

LICENCE_FILES = ("LICENSE", "LICENSE.txt", "LICENSE.md", "LICENCE", "LICENCE.txt", "NOTICE")
TOKENIZER_FILES = ("tokenizer.json", "tokenizer_config.json", "special_tokens_map.json", "vocab.txt")
SIGNAL_MODELS = ("quartznet", "rockfish")
HALF_TOLERANCE = 1e-3  # Rounding alone moves a tensor by at most half of this share of its norm.


class Repository:
    """Everything is loaded and checked on construction, so that what is written is known to load."""

    def __init__(self, name: str, half: bool = False) -> None:
        self.name, self.half = name, half
        self.model = load_as_saved(name)
        refuse_damaged_weights(self.model)
        with naming_load_errors(name):
            is_signal_model = self.model.config.model_type in SIGNAL_MODELS
            self.extractor = AutoFeatureExtractor.from_pretrained(name) if is_signal_model else None
            self.files = {
                file: Path(path).read_bytes()
                for file in ("README.md", *LICENCE_FILES, *TOKENIZER_FILES)
                if (path := cached_file(name, file, _raise_exceptions_for_missing_entries=False))
            }
        self.card = self._complete_card(self.files.pop("README.md", b""))
        if self.card.data.get("license") == "apache-2.0" and self._licence_file is None:
            self.files["LICENSE"] = (resources.files(checkpoints) / "LICENSE").read_bytes()

    @property
    def licence_name(self) -> str:
        return self.card.data.get("license_name") or self.card.data.get("license") or "none recorded"

    def save(self, path: Path, repo_id: str | None = None) -> None:
        with atomic_folder(path) as folder:
            self.model.save_pretrained(folder)
            for weights in folder.glob("*.safetensors"):
                _store_compactly(weights, self.half)
            if self.extractor is not None:
                self.extractor.save_pretrained(folder)
            if (
                config := self.model.config
            ).model_type == "dnabert":  # The checkpoint's own files replace it.
                kmer_tokenizer(config.kmer_size, config.max_position_embeddings).save_pretrained(folder)
            card = str(self.card).replace("THIS_FOLDER", repo_id or "THIS_FOLDER")
            for name, content in (self.files | {"README.md": card.encode()}).items():
                (folder / name).write_bytes(content)

    def upload(self, repo_id: str, public: bool) -> tuple[str, bool]:
        """In one commit. Gives the address, and whether it is private. Visibility is never changed."""
        with tempfile.TemporaryDirectory() as temporary:
            folder, api = Path(temporary, "repository"), HfApi()
            self.save(folder, repo_id)
            with _naming_upload_errors(repo_id):
                url = api.create_repo(repo_id, private=not public, exist_ok=True)
                is_private = bool(api.model_info(repo_id).private)
            if not (is_private or public):
                raise InputError(f"{repo_id}: already exists and is public. Pass --public to upload to it.")
            with _naming_upload_errors(repo_id):
                files = [CommitOperationAdd(file.name, file) for file in sorted(folder.iterdir())]
                api.create_commit(repo_id, files, commit_message="Upload with hf-genome publish")
        return str(url), is_private

    @property
    def _licence_file(self) -> str | None:
        return next((name for name in self.files if name.startswith("LICEN")), None)

    def _complete_card(self, content: bytes) -> ModelCard:
        """The checkpoint's own card or a generated one, with the front matter that it lacks."""
        config, origin = self.model.config, getattr(self.model.config, "origin", "")
        is_research_only = "research use only" in origin
        from_bonito = bool(re.search("Bonito dna_r|the Bonito model", origin))
        try:
            card = ModelCard(content.decode("utf-8-sig").strip() + "\n")
        except Exception as error:  # YAML's errors, and the card parser's own, have no common base.
            raise InputError(
                f"{self.name}: README.md is not UTF-8, or its front matter is invalid."
            ) from error
        if not card.text.strip():
            template = (resources.files(__package__) / "generated_card.md").read_text(encoding="utf-8")
            card.text = jinja2.Template(f"\n{template}", keep_trailing_newline=True).render(
                name=Path(self.name).resolve().name,
                config=config,
                auto_class=auto_class_of(config),
                extractor=self.extractor,
                parameters=self.model.num_parameters(),
                from_bonito=from_bonito,
                licence=card.data.get("license"),
                licence_file=self._licence_file,
            )
        data: Any = card.data
        data.library_name = data.library_name or "transformers"
        data.tags = data.tags or ["genomics", *["nanopore"] * (self.extractor is not None), config.model_type]
        if is_research_only and data.license not in (None, "other"):
            raise InputError(
                f"{self.name}: README.md gives the licence {data.license}, but the weights are not free to "
                f"relicense ({origin}). Correct or remove its `license:` line."
            )
        if data.license is None and from_bonito:
            data.license, data.license_name = "other", "oxford-nanopore-public-license-1.0"
            data.license_link = self._licence_file or "https://github.com/nanoporetech/bonito"
        elif data.license is None and self._licence_file:
            data.license, data.license_name, data.license_link = (
                "other",
                "see-license-file",
                self._licence_file,
            )
        return card


def check_repo_id(repo_id: str) -> None:
    """The checks that need no connection."""
    try:
        validate_repo_id(repo_id)
        _, _ = repo_id.split("/")
    except ValueError as error:
        raise InputError(f"{repo_id}: not a Hub id of the form ORG/NAME.") from error
    if not get_token():
        raise InputError(f"{repo_id}: uploading needs a token. Run `hf auth login`, or set HF_TOKEN.")


def _store_compactly(weights: Path, half: bool) -> None:
    """As float16 if asked, or if that changes nothing. They load as config.json's dtype, float32."""
    tensors = load(weights.read_bytes())
    halved = {name: tensor.half() for name, tensor in tensors.items() if _suits_half(name, tensor)}
    if half or all(torch.equal(tensor.float(), tensors[name]) for name, tensor in halved.items()):
        save_file(tensors | halved, weights, metadata={"format": "pt"})


def _suits_half(name: str, tensor: torch.Tensor) -> bool:
    """A batch norm divides by its statistics, which can lie far outside float16's range, and they are few."""
    if name.endswith(STATISTICS) or not tensor.is_floating_point():
        return False
    return bool((tensor.half().double() - tensor).norm() <= HALF_TOLERANCE * tensor.double().norm())


@contextlib.contextmanager
def _naming_upload_errors(repo_id: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # The Hub's client passes on the errors of its HTTP and storage libraries.
        cause = getattr(error, "server_message", None) or brief_cause(error)
        raise OutputError(
            f"{repo_id}: cannot be uploaded ({cause.rstrip('.')}). "
            "Check the connection, and that your token may write there."
        ) from error
