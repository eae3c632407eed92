import functools
import os
import subprocess
from pathlib import Path

import pytest
import torch
from hypothesis import settings

from benchmarks.bonito_release import fetch_release
from hf_genome.kernels.precision import best_precision

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")

if not torch.cuda.is_available():
    os.environ["TRITON_INTERPRET"] = "1"  # Triton reads this when it is imported.


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "triton_device" in item.fixturenames:
            item.add_marker("triton")


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("needs a CUDA device")
    if item.get_closest_marker("needs_16_bits") and not _has_16_bits():
        pytest.skip("takes minutes without 16-bit hardware")


def _has_16_bits():
    return best_precision(torch.device("cuda" if torch.cuda.is_available() else "cpu")) != "float32"


@pytest.fixture
def triton_device(monkeypatch, caplog):
    """The GPU, or else the CPU with kernels sent to Triton's interpreter. A fallback fails the test."""
    pytest.importorskip("triton")
    from hf_genome.kernels import selection

    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    monkeypatch.setattr(selection, "TRITON_DEVICE_TYPES", {device.type})
    yield device
    fallbacks = [record for record in caplog.get_records("call") if record.name == selection.__name__]
    if fallbacks:
        selection._passes.cache_clear()
        pytest.fail(fallbacks[0].getMessage())


@pytest.fixture(scope="session")
def shared():
    """The folder that holds data/ and golden/."""
    folder = Path(os.environ.get("HF_GENOME_TEST_DATA", Path(__file__).parents[2] / "shared"))
    if not (folder / "data").is_dir():
        unavailable(f"no real test data in {folder}; set HF_GENOME_TEST_DATA")
    return folder.resolve()


@pytest.fixture(scope="session")
def bonito_archive():
    """A function from a release's version to its archive."""

    def fetch(version):
        try:
            return fetch_release(version)
        except subprocess.CalledProcessError as error:
            unavailable(f"pip could not fetch ont-bonito {version}: {error.stderr[-300:]}")

    return fetch


@pytest.fixture(scope="session")
def bonito(bonito_archive, tmp_path_factory):
    """A function from a release's version to its converted checkpoint."""
    from hf_genome.models.quartznet.convert import convert_bonito

    @functools.cache
    def convert(version):
        folder = tmp_path_factory.mktemp("bonito") / f"bonito-{version}"
        convert_bonito(bonito_archive(version), folder)
        return folder

    return convert


@pytest.fixture(scope="session")
def tiny_checkpoint(tmp_path_factory):
    from hf_genome import QuartzNetFeatureExtractor
    from tests.models.quartznet.networks import tiny_model

    folder = tmp_path_factory.mktemp("models") / "tiny"
    tiny_model().save_pretrained(folder)
    QuartzNetFeatureExtractor().save_pretrained(folder)
    return folder


def unavailable(reason):
    (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(reason)


@pytest.fixture(scope="session")
def golden_rockfish(shared, tmp_path_factory):
    """A function from the name of a checkpoint that the authors' code wrote to its converted folder."""
    from hf_genome.models.rockfish.convert import convert_rockfish

    @functools.cache
    def convert(name):
        folder = tmp_path_factory.mktemp("rockfish") / name
        convert_rockfish(shared / f"golden/rockfish/{name}.ckpt", folder)
        return folder

    return convert


@pytest.fixture(scope="session")
def tiny_rockfish(tmp_path_factory):
    """For R9.4.1 and moves of any stride."""
    from hf_genome import RockfishFeatureExtractor
    from tests.models.rockfish.networks import tiny_model

    folder = tmp_path_factory.mktemp("models") / "tiny-rockfish"
    tiny_model().save_pretrained(folder)
    RockfishFeatureExtractor().save_pretrained(folder)
    return folder


@pytest.fixture
def one_thread():
    """As in an engine's worker, which is where the Numba attention is used."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


def pytest_make_parametrize_id(val, argname):
    """gzip's bytes hold the time, and the workers must agree on every test's id."""
    return argname if isinstance(val, bytes) else None
