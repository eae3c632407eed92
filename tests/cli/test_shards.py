import json
import re
import shutil
import socket
import subprocess
import sys

import numpy as np
import pysam
import pytest
import torch

from benchmarks.inputs import write_pod5
from hf_genome.errors import InputError
from hf_genome.inference import methylation_job, runtime, shards
from hf_genome.inference.shards import Plan
from tests.cli.jobs import contents


@pytest.fixture
def call_shards(command, tmp_path):
    def call(job, total, *options):
        for number in range(1, total + 1):
            command(*job.line(tmp_path / "shards", f"{number}."), "--shard", f"{number}/{total}", *options)
        return [tmp_path / f"shards/{number}.{job.output}" for number in range(1, total + 1)]

    return call


@pytest.fixture
def as_rank(command, monkeypatch):
    def call(rank, processes, *arguments):
        with monkeypatch.context() as patch:
            patch.setenv("RANK", str(rank))
            patch.setenv("WORLD_SIZE", str(processes))
            return command(*arguments).err

    return call


@pytest.mark.parametrize("name", ["fastq", "sam", "methylation", "run", "unaligned run"])
def test_merged_shards_equal_the_single_run(jobs, single_run, call_shards, command, tmp_path, name):
    call_shards(jobs[name], 3)  # From signal, the last has only duplicates.
    everything = sorted((tmp_path / "shards").iterdir(), reverse=True)
    closing = command("merge", *everything, *jobs[name].outputs(tmp_path / "merged")).err
    assert contents(tmp_path / "merged") == single_run(name)
    assert ("15 records in" if name == "methylation" else "24 reads in, 15 called") in closing


def test_a_large_bam_is_cut_by_its_bytes(jobs, single_run, call_shards, command, tmp_path, monkeypatch):
    monkeypatch.setattr(methylation_job, "FEWEST_CUT_BYTES", 0)
    command("merge", *call_shards(jobs["methylation"], 2), *jobs["methylation"].outputs(tmp_path / "merged"))
    assert contents(tmp_path / "merged") == single_run("methylation")
    programs = pysam.AlignmentFile(tmp_path / "merged/calls.bam").header["PG"]
    assert programs[-1]["DS"] == "Merged 2 shards."


@pytest.mark.parametrize("name", ["fastq", "methylation"])
def test_a_selection_is_shared_evenly(jobs, call_shards, command, tmp_path, name):
    job, ids = jobs[name], tmp_path / "ids.txt"
    ids.write_text("".join(f"00000000-0000-0000-0000-{number:012x}\n" for number in (9, 12, 99)))
    whole = command(*job.line(tmp_path / "single"), "--read-ids", ids).err
    parts = call_shards(job, 2, "--read-ids", ids)
    closing = command("merge", *parts, *job.outputs(tmp_path / "merged")).err
    assert contents(tmp_path / "merged") == contents(tmp_path / "single")
    assert [json.loads(part.with_name(f"{part.name}.job.json").read_text())["done"] for part in parts] == [
        1,
        1,
    ]
    assert ("not found: 1." in closing) == ("not found: 1." in whole) == (name == "fastq")


def test_merge_notices_what_does_not_belong(jobs, call_shards, command, refused, tmp_path):
    job, merge = jobs["fastq"], ("merge", "-o", tmp_path / "all.fastq.gz")
    first, second, third = call_shards(job, 3)
    for prefix, options in {"beam.": ("3/3", "--beam-size", 1), "half.": ("2/2",)}.items():
        command(*job.line(tmp_path, prefix), "--shard", *options)
    refused("1 of 3 shards missing: 2", *merge, first, third)
    refused("is shard 2/3, as .* is", *merge, first, second, second, third)
    refused(r"in its --beam-size \(1, not 5\)", *merge, first, second, tmp_path / f"beam.{job.output}")
    refused("is shard 2/2, but .* is shard 1/3", *merge, first, tmp_path / f"half.{job.output}")
    refused("is not a finished shard", *merge, first, second, shutil.copy(third, tmp_path))
    refused(r"the shards are \.fastq\.gz", "merge", first, second, third, "-o", tmp_path / "all.bam")
    refused(r"tables are \.tsv,", *merge, first, second, third, "--summary", tmp_path / "all.tsv.gz")
    refused("already an input", "merge", first, second, third, "-o", first)
    refused("holds shard 1/3", *job.line(tmp_path / "shards", "1."), "--shard", "2/3")
    second.write_bytes(second.read_bytes()[:-9])
    refused("not as shard 2/3 left it", *merge, first, second, third)


def test_shards_that_call_nothing_succeed_but_their_merge_fails(jobs, call_shards, refused, tmp_path):
    flat = write_pod5(tmp_path / "flat.pod5", [np.full(900, 90)])
    job = jobs["fastq"]._replace(arguments=("basecall", flat, *jobs["fastq"].arguments[2:]))
    refused("no read was called.*flat signal: 1", "merge", *call_shards(job, 2), "-o", tmp_path / job.output)


def test_what_cannot_be_shared_is_refused_at_once(refused, as_rank, reads, tmp_path):
    basecall = "basecall", reads, "--model", "never-loaded"
    for text in "0/2", "3/2", "2", "1/0", "a/b":
        refused("with I from 1 to N", *basecall, "--shard", text)
    refused(
        "--lm run decodes each read with all", "run", reads, "-o", tmp_path, "--lm", "run", "--shard", "1/2"
    )
    for message, rank, *options in [
        ("--lm run decodes", 0, "--lm", "run"),
        ("2 processes .* need files", 0),
        ("RANK is 2", 2),
        ("RANK must be a whole number", "x"),
    ]:
        with pytest.raises(InputError, match=message):
            as_rank(rank, 2, *basecall, *options)


@pytest.mark.parametrize("name", ["sam", "methylation"])
def test_the_last_rank_to_finish_writes_the_result(jobs, single_run, as_rank, refused, tmp_path, name):
    line = jobs[name].line(tmp_path)
    assert "1 of 2 processes have not finished" in as_rank(1, 2, *line)
    assert not (tmp_path / jobs[name].output).exists()
    refused(r"number of processes \(2, not 1\)", *line, "--resume")
    assert "It had finished" in as_rank(1, 2, *line, "--resume")
    as_rank(0, 2, *line, "--resume")
    assert "already finished" in as_rank(1, 2, *line, "--resume")
    assert contents(tmp_path) == single_run(name)


def test_ranks_share_a_shard(jobs, single_run, as_rank, command, tmp_path):
    job = jobs["run"]
    for rank in 0, 1:
        as_rank(rank, 2, *job.line(tmp_path / "shards", "1."), "--shard", "1/2")
    command(*job.line(tmp_path / "shards", "2."), "--shard", "2/2")
    command("merge", *(tmp_path / "shards").iterdir(), *job.outputs(tmp_path / "merged"))
    assert contents(tmp_path / "merged") == single_run("run")


def test_ranks_take_their_own_gpu_and_share_the_cores(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 4)
    monkeypatch.setattr(shards, "usable_cores", lambda: 32)
    monkeypatch.setattr(runtime.Runtime, "choose", lambda *given: given)
    for name, value in {"RANK": 14, "WORLD_SIZE": 16, "LOCAL_RANK": 6, "LOCAL_WORLD_SIZE": 8}.items():
        monkeypatch.setenv(name, str(value))
    plan = Plan.from_environment(None, False)
    assert plan.runtime("auto", "auto", None) == ("cuda:2", "auto", 4)
    assert plan.runtime("cuda:1", "auto", 3) == ("cuda:1", "auto", 3)


def test_accelerate_launch_shares_a_run_between_two_processes(jobs, single_run, tmp_path):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    line = [sys.executable, "-m", "accelerate.commands.launch", "--multi_gpu", "--num_processes", "2"]
    line += ["--main_process_ip", "127.0.0.1", "--main_process_port", str(port)]
    line += ["--module", "hf_genome", *jobs["run"].line(tmp_path)]
    result = subprocess.run(line, capture_output=True, text=True, timeout=900)
    assert result.returncode == 0, result.stderr
    shares = re.findall(r"Process (\d) of 2: .*?(\d+) reads in", result.stderr)
    assert sorted(shares) == [("1", "12"), ("2", "12")]
    assert contents(tmp_path) == single_run("run")
