import pytest

from benchmarks.training_inputs import write_simulation_files
from hf_genome.data.demonstration_genome import write_demonstration_genome
from recipes import train_rockfish
from tests.cli.conftest import command, reads  # noqa: F401
from tests.training.runs import train


@pytest.fixture(autouse=True)
def _tiny_models_are_fastest_on(one_thread):
    pass


@pytest.fixture(scope="session")
def files(tmp_path_factory):
    return write_simulation_files(tmp_path_factory.mktemp("simulation"))


@pytest.fixture(scope="session")
def dialects(tmp_path_factory):
    return write_demonstration_genome(tmp_path_factory.mktemp("genome") / "dialects.fa")


@pytest.fixture(scope="session")
def simulated(files):
    """Settings that train on simulated reads, and validate on others."""
    return files | {"traces": None, "validation_file": files["traces"]}


@pytest.fixture(scope="session")
def teacher(simulated, tmp_path_factory):
    """A Rockfish from scratch, with every loss."""
    settings = {"max_steps": 120, "per_device_train_batch_size": 16, "learning_rate": 0.01, "move_shift": 0.5}
    settings["extractor"] = {"window_bases": 9, "min_blocks": 4}
    folder = tmp_path_factory.mktemp("runs") / "teacher"
    return train(train_rockfish, folder, **simulated, **settings, level_residuals=True, logging_steps=20)
