import json
import os
import shutil
import signal
import subprocess
import sys

import pytest

from hf_genome import QuartzNetFeatureExtractor
from hf_genome.cli.main import app
from hf_genome.inference import run_results, work
from hf_genome.io.locks import locked_folder
from hf_genome.io.signal_files import pod5_reader
from tests.cli.jobs import contents


@pytest.fixture
def interrupt(monkeypatch):
    """Runs a command that saves after every read, and presses Ctrl-C as it writes the seventh."""

    def run(*arguments):
        write = work.SavedWork.write

        def six_of(results):
            yield from (result for _, result in zip(range(6), results, strict=False))
            raise KeyboardInterrupt

        with monkeypatch.context() as patch:
            patch.setattr(work, "SAVING_SECONDS", (0, 0))
            patch.setattr(
                work.SavedWork, "write", lambda self, results, *rest: write(self, six_of(results), *rest)
            )
            assert app(list(map(str, arguments)), standalone_mode=False) == 130

    return run


@pytest.fixture
def decoded(monkeypatch):
    signals, convert = [], pod5_reader.to_picoamperes
    monkeypatch.setattr(pod5_reader, "to_picoamperes", lambda *given: signals.append(1) or convert(*given))
    return signals


def test_runs_that_are_killed_at_random_end_with_every_read_once(jobs, single_run, tmp_path):
    names = ["fastq", "methylation", "run"]
    lines = [jobs["run"].line(tmp_path / "warm-up"), *(jobs[name].line(tmp_path / name) for name in names)]
    result = subprocess.run(
        [sys.executable, "-m", "tests.cli.killed", json.dumps(lines)],
        env=os.environ | {"OMP_NUM_THREADS": "1", "CUDA_VISIBLE_DEVICES": ""},  # Neither survives a fork.
        capture_output=True,
        text=True,
        timeout=900,
    )
    assert result.returncode == 0, result.stderr[-3000:]
    assert min(json.loads(result.stdout)) >= 3
    for name in names:
        assert contents(tmp_path / name) == single_run(name)


@pytest.mark.parametrize(("name", "left"), [("sam", 18), ("methylation", 9 + 5), ("unaligned run", 18)])
def test_finished_work_is_not_done_again(jobs, single_run, interrupt, command, decoded, tmp_path, name, left):
    line, expected = jobs[name].line(tmp_path), single_run(name)
    interrupt(*line)
    assert not [path for path in tmp_path.rglob("*") if path.is_file() and ".partial" not in str(path)]
    for draft in [*tmp_path.rglob("calls.*"), *tmp_path.rglob("table.*")]:
        draft.write_bytes(draft.read_bytes() + b"half a record")
    decoded.clear()
    command(*line, "--resume", "--threads", 2)
    assert len(decoded) == left  # call-methylation tries five reads before it starts.
    assert contents(tmp_path) == expected

    times = {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*")}
    assert "already finished" in command(*line, "--resume").err
    assert {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*")} == times


@pytest.mark.parametrize("is_finished", [False, True])
def test_another_job_is_not_resumed(
    jobs, interrupt, command, refused, tiny_checkpoint, tmp_path, is_finished
):
    _, reads, *_, genome = jobs["sam"].arguments
    line = [*jobs["sam"].line(tmp_path), "--resume"]
    (command if is_finished else interrupt)(*line)
    model = shutil.copytree(tiny_checkpoint, tmp_path / "other/tiny")
    QuartzNetFeatureExtractor(normalisation="quantile").save_pretrained(model)
    (changed := tmp_path / "genome.fa").write_text(genome.read_text().replace("ACG", "ACT", 1))
    for setting, *options in [
        ("basecalling model ", "--model", "palamut-small"),
        ("basecalling model's configuration", "--model", model),
        ("--reference", "--reference", changed),
        (r"--beam-size \(5, not 2\)", "--beam-size", 2),
        ("--max-reads", "--max-reads", 20),
        ("--shard", "--shard", "1/2"),
    ]:
        refused(f"cannot be resumed, as the earlier run differs in its {setting}", *line, *options)
    line[1] = shutil.copytree(reads, tmp_path / "moved")
    (tmp_path / "moved/barcode01/a.pod5").rename(tmp_path / "a.pod5")
    shutil.copy(reads / "barcode02/a.pod5", tmp_path / "moved/barcode01")
    refused("differs in its signal files", *line)
    (tmp_path / "a.pod5").replace(tmp_path / "moved/barcode01/a.pod5")
    assert ("already finished" if is_finished else "24 reads in") in command(*line).err


def test_another_bam_or_a_finished_runs_other_options_are_refused(
    jobs, interrupt, command, refused, tmp_path
):
    line = jobs["methylation"].line(tmp_path)
    command(*jobs["sam"].line(tmp_path, "other."), "--beam-size", 1)
    interrupt(*line)
    refused("differs in its --bam", *line, "--resume", "--bam", tmp_path / "other.calls.sam")
    refused("differs in its --existing-tags", *line, "--resume", "--existing-tags", "replace")
    command(*jobs["run"].line(tmp_path))
    refused("differs in its --pool-barcodes", *jobs["run"].line(tmp_path), "--resume", "--pool-barcodes")


def test_what_cannot_be_taken_up_starts_afresh_or_says_so(
    jobs, single_run, interrupt, command, refused, tmp_path
):
    line = jobs["fastq"].line(tmp_path)
    interrupt(*line, "--beam-size", 1)
    next(tmp_path.glob(".*/calls.*")).write_bytes(b"")
    refused("was cut short. Leave out --resume", *line, "--beam-size", 1, "--resume")
    command(*line)
    assert contents(tmp_path) == single_run("fastq")
    for _ in "with no receipt", "with one that no longer fits":
        (tmp_path / jobs["fastq"].output).write_bytes(b"")
        command(*line, "--resume")
        assert contents(tmp_path) == single_run("fastq")
    refused("--resume needs files", *jobs["fastq"].arguments, "--resume")


def test_the_run_model_saves_nothing_halfway(jobs, interrupt, tmp_path):
    interrupt(*jobs["fastq"].line(tmp_path), "--lm", "run", "--lm-alpha", 0)
    assert not list(tmp_path.iterdir())


def test_two_processes_never_write_one_output(jobs, refused, tmp_path):
    with locked_folder(tmp_path / ".calls.fastq.gz.partial", tmp_path):
        refused("another process is writing it", *jobs["fastq"].line(tmp_path))


def test_ctrl_c_is_not_put_off_while_samtools_sorts(jobs, command, tmp_path, monkeypatch):
    before, handlers, sort = (
        signal.signal(signal.SIGINT, signal.default_int_handler),
        [],
        run_results.sort_and_index,
    )
    monkeypatch.setattr(
        run_results,
        "sort_and_index",
        lambda *given: handlers.append(signal.getsignal(signal.SIGINT)) or sort(*given),
    )
    command(*jobs["run"].line(tmp_path))
    assert [*handlers, signal.signal(signal.SIGINT, before)] == [signal.SIG_DFL, signal.default_int_handler]


def test_a_kill_leaves_no_draft_of_the_receipt_beside_the_results(jobs, command, monkeypatch, tmp_path):
    seen, sync = set(), os.fsync

    def noting_files(descriptor):
        seen.update(path.name for path in tmp_path.iterdir() if path.is_file())
        sync(descriptor)

    monkeypatch.setattr(os, "fsync", noting_files)
    command(*jobs["fastq"].line(tmp_path), "--resume")
    assert list(tmp_path.glob("*.job.json")) and seen <= {path.name for path in tmp_path.iterdir()}
