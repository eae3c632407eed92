import os
import shutil
import sys
from pathlib import Path

import pytest

from hf_genome import read_signals
from hf_genome.errors import InputError
from hf_genome.io import signal_files
from hf_genome.io.signal_files import find_signal_files, slow5_reader, survey_runs, workers
from tests.io.test_signal_files import BLOW5, FAST5, POD5, SLOW5, second_read_offset


@pytest.fixture
def with_workers(monkeypatch):
    """Calls a function with that many workers, and gives its result and the processes that it started."""
    monkeypatch.setattr(signal_files, "FEWEST_SHARED_BYTES", 0)
    monkeypatch.setattr(signal_files, "PART_BYTES", 200_000)  # Some parts then hold no read.
    started, popen = [], workers.subprocess.Popen

    def recorded(*arguments, **options):
        started.append(popen(*arguments, **options))
        return started[-1]

    monkeypatch.setattr(workers.subprocess, "Popen", recorded)

    def call(count, function, *arguments, **options):
        for module in signal_files, slow5_reader, workers:
            monkeypatch.setattr(module, "worker_count", lambda: count)
        started.clear()
        result = function(*arguments, **options)
        assert all(process.returncode is not None for process in started)
        return result, len(started)

    return call


def contents(paths, **options):
    return [(read.info, read.signal.tobytes(), read.problem) for read in read_signals(paths, **options)]


def test_workers_give_the_same_reads_in_the_same_order(shared, with_workers):
    singles = sorted((shared / "data/nanopore/r9_lambda/fast5").iterdir())[:5]
    paths = [shared / FAST5, *singles, shared / POD5, shared / BLOW5, shared / SLOW5]
    expected, _ = with_workers(1, contents, paths)
    assert with_workers(2, contents, paths) == (expected, 4)
    assert with_workers(2, contents, paths, max_reads=3) == (expected[:3], 2)
    files = find_signal_files(paths[:-2])
    assert with_workers(2, survey_runs, files) == (with_workers(1, survey_runs, files)[0], 2)


def record_offset(content, number):
    offset = 68 + int.from_bytes(content[64:68], "little")
    for _ in range(number):
        offset += 8 + int.from_bytes(content[offset : offset + 8], "little")
    return offset + 8


@pytest.mark.parametrize(("name", "number"), [(FAST5, 1), (BLOW5, 1), (BLOW5, 33)])
def test_a_damaged_read_costs_only_itself(shared, tmp_path, with_workers, name, number):
    content, path = bytearray((shared / name).read_bytes()), tmp_path / Path(name).name
    offset = second_read_offset(shared / name) if name == FAST5 else record_offset(content, number)
    content[offset : offset + 8] = b"\xff" * 8
    path.write_bytes(content)
    reads, _ = with_workers(2, contents, path)
    assert [index for index, (_, _, problem) in enumerate(reads) if problem] == [number]
    assert reads == with_workers(1, contents, path)[0]


def test_an_unusable_file_is_refused_by_name(shared, tmp_path, with_workers):
    shutil.copy(shared / FAST5, tmp_path / "a.fast5")
    (tmp_path / "b.fast5").write_text("hello")
    with pytest.raises(InputError, match=r"b\.fast5: truncated"):
        with_workers(2, contents, tmp_path)


def test_a_worker_that_dies_names_its_file():
    with pytest.raises(InputError, match=r"a\.fast5: damaged, as the FAST5 library crashed"):
        list(workers.map_in_processes(sys.exit, [(Path("a.fast5"),)]))


def test_workers_keep_only_a_little_ahead(monkeypatch):
    monkeypatch.setattr(workers, "worker_count", lambda: 2)
    tasks = iter([(Path(str(number)),) for number in range(100)])
    assert next(workers.map_in_processes(os.fspath, tasks)) == "0"
    assert len(list(tasks)) == 96
