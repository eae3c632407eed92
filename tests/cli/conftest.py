import functools
import sys

import pytest

from benchmarks.command import run_python
from benchmarks.inputs import simulated_signal, write_pod5
from hf_genome.cli.main import app
from hf_genome.errors import InputError
from hf_genome.inference import run_report
from tests.cli.jobs import contents, make_jobs

COMMAND = [sys.executable, "-m", "hf_genome"]


@pytest.fixture
def command(capfd):
    """Runs a command in this process, to save importing torch again. Gives its output and messages."""

    def run(*arguments):
        capfd.readouterr()
        app(list(map(str, arguments)), standalone_mode=False)
        return capfd.readouterr()

    return run


@pytest.fixture
def refused(command, tmp_path):
    def run(message, *arguments):
        before = set(tmp_path.rglob("*"))
        with pytest.raises(InputError, match=message):
            command(*arguments)
        assert set(tmp_path.rglob("*")) == before

    return run


def run_process(*arguments, **options):
    """Runs a command as a user would."""
    return run_python(*COMMAND[1:], *arguments, timeout=900, **options)


@pytest.fixture(scope="session", autouse=True)
def real_run_report():
    """Drawing would double the time of a tiny run, so reports are empty unless a test puts this back."""
    real = run_report.write_run_report
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(run_report, "write_run_report", lambda folder: (folder / "report.html").touch())
        yield real


@pytest.fixture
def reads(tmp_path):
    return write_pod5(tmp_path / "reads.pod5", [simulated_signal(3000, seed) for seed in range(4)])


@pytest.fixture(scope="session")
def jobs(tiny_checkpoint, tiny_rockfish, tmp_path_factory):
    return make_jobs(tmp_path_factory.mktemp("jobs"), tiny_checkpoint, tiny_rockfish)


@pytest.fixture(scope="session")
def single_run(jobs, tmp_path_factory):
    """A function from a job's name to the contents of its outputs, when one process does it in one go."""

    @functools.cache
    def run(name):
        app(jobs[name].line(folder := tmp_path_factory.mktemp("single")), standalone_mode=False)
        return contents(folder)

    return run
