"""Oxford Nanopore's Bonito releases, fetched with pip and cached. They are the peer and the oracle."""

import hashlib
import importlib.util
import os
import subprocess
import sys
import tarfile
import tempfile
import tomllib
from pathlib import Path

import torch

CHECKSUMS = {
    "0.1.5": "4482aca7dfc73884df0fca6fb1310aa71edd1f927f4072c17ffb957b076594a0",
    "0.2.3": "44e49c86a7031a9168b581b469a388735acae43126d6f34f0d0daa0302b7447e",
}


def fetch_release(version: str) -> Path:
    cache = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"), "hf_genome", "bonito")
    archive = cache / f"ont-bonito-{version}.tar.gz"
    if not _is_genuine(archive, version):
        cache.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=cache) as folder:  # Another process may be fetching it too.
            words = "download", "--no-deps", "-d", folder, f"ont-bonito=={version}"
            subprocess.run([sys.executable, "-m", "pip", *words], check=True, capture_output=True, text=True)
            Path(folder, archive.name).replace(archive)
        if not _is_genuine(archive, version):
            raise RuntimeError(f"{archive} does not have the checksum of the release")
    return archive


def _is_genuine(archive: Path, version: str) -> bool:
    return archive.exists() and hashlib.sha256(archive.read_bytes()).hexdigest() == CHECKSUMS[version]


def release_model(version: str) -> torch.nn.Module:
    """The release's own model class, with its weights."""
    with tempfile.TemporaryDirectory() as folder, tarfile.open(fetch_release(version)) as archive:
        archive.extractall(folder, filter="data")
        package = Path(folder, f"ont-bonito-{version}", "bonito")
        specification = importlib.util.spec_from_file_location("bonito_model", package / "model.py")
        module = importlib.util.module_from_spec(specification)
        specification.loader.exec_module(module)
        files = package / "models" / "dna_r9.4.1"
        model = module.Model(tomllib.loads((files / "config.toml").read_text()))
        state = torch.load(files / "weights_1.tar", map_location="cpu", weights_only=True)
    model.load_state_dict({key.removeprefix("module."): value for key, value in state.items()})
    return model.eval()
