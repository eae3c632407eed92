import contextlib
import io
import multiprocessing
import os
import pickle
import subprocess
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial
from types import SimpleNamespace

import pytest
import torch

from benchmarks import command, gpu_basecalling, gpu_check
from benchmarks.beam_search import ours, posteriors
from benchmarks.inputs import write_genome
from benchmarks.table import row
from hf_genome.cli.main import app
from hf_genome.io.reference import Reference
from hf_genome.kernels import selection
from tests.models.quartznet.networks import tiny_model


def run_in_this_process(line, **_):
    """Saves importing torch for each command."""
    with contextlib.redirect_stderr(io.StringIO()) as errors:
        app(list(map(str, line[3:])), standalone_mode=False)
    return subprocess.CompletedProcess(line, 0, "", errors.getvalue())


def test_the_rehearsal_fills_every_row(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(command, "subprocess", SimpleNamespace(run=run_in_this_process))
    monkeypatch.setattr(gpu_basecalling, "random_v2_model", tiny_model)
    status = gpu_check.main(["--rehearse"], ThreadPoolExecutor)
    report = (tmp_path / "gpu-check.md").read_text()
    assert status == 0, report
    steps = pickle.loads(pickle.dumps(list(gpu_check.timings("cpu", None, None, None))))  # As for a worker.
    assert report.count("x |\n") == len(steps)
    assert all(f"| {name}" in report for name, _ in steps)
    assert torch.__version__ in report


def test_the_decoder_is_timed_on_posteriors_that_spell_the_simulated_genome(tmp_path):
    [call] = ours(posteriors(None, None, "cpu", 1), 5, "cpu")()
    [hit] = Reference(write_genome(tmp_path / "genome.fa")).align(call)
    assert hit.mlen > 1200


def test_a_step_that_fails_or_crashes_loses_no_other(tmp_path):
    def working(name):
        return name, partial(list, [row(name, "peer", "things/s", 1, 2)])

    steps = [
        working("first"),
        ("raises", partial(int, "x")),
        ("crashes", partial(os._exit, 1)),
        working("last"),
    ]
    new_worker = partial(ProcessPoolExecutor, 1, multiprocessing.get_context("spawn"))
    assert not gpu_check.run_steps(steps, "heading", tmp_path / "report.md", new_worker)
    report = (tmp_path / "report.md").read_text()
    for text in "| first |", "| last |", "Failed: raises", "invalid literal", "Failed: crashes", "2 failed":
        assert text in report


def test_failing_tests_are_reported(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    (tmp_path / "test_one.py").write_text("import pytest\n@pytest.mark.gpu\ndef test_wrong(): assert 0\n")
    with pytest.raises(RuntimeError, match=r"FAILED test_one\.py::test_wrong"):
        gpu_check.run_tests("test_one.py")


def test_a_twin_is_never_timed_as_its_kernel(monkeypatch):
    pytest.importorskip("triton")
    monkeypatch.setattr(selection.logger, "filters", [])
    gpu_check.refuse_fallbacks()
    with pytest.raises(RuntimeError, match="wrong kernel failed its check"):
        selection.use_triton("wrong", int, torch.device("cuda"))
