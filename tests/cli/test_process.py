"""What only a real process shows: exit codes, signals, memory and imports."""

import resource
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from benchmarks.inputs import simulated_signal, write_pod5
from benchmarks.moved_reads import simulated_read, write_run
from hf_genome.io.sequences import read_sequences
from tests.cli.conftest import COMMAND, run_process


@pytest.fixture(scope="module")
def many_reads(tmp_path_factory):
    return write_pod5(tmp_path_factory.mktemp("many") / "reads.pod5", [simulated_signal(20_000)] * 3000)


@pytest.mark.parametrize(
    ("arguments", "unwanted"),
    [(["--help"], {"torch", "numpy"}), (["basecall", "absent", "--model", "x"], {"torch", "numba"})],
)
def test_help_and_early_errors_import_nothing_slow(arguments, unwanted):
    result = subprocess.run(
        [sys.executable, "-X", "importtime", *COMMAND[1:], *arguments], capture_output=True, text=True
    )
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & unwanted


def test_a_mistake_gets_one_line_and_a_failing_exit_code(tmp_path):
    (tmp_path / "cut.blow5").write_bytes(b"BLOW5\x01 and no more")
    outcome = run_process("basecall", tmp_path, "--model", "unused")
    assert outcome[:2] == (1, f"hf-genome: {tmp_path}/cut.blow5: truncated or damaged. Copy it again.")


@pytest.mark.parametrize("name", ["calls.fastq", "calls.bam"])
def test_a_disk_that_fills_up_leaves_no_file(many_reads, reads, command, tiny_checkpoint, tmp_path, name):
    command("basecall", reads, "--model", tiny_checkpoint)  # Numba must not need the disk for its cache.
    reads.unlink()

    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))

    outcome = run_process(
        "basecall", many_reads, "--model", tiny_checkpoint, "-o", tmp_path / name, preexec_fn=limit_file_size
    )
    assert outcome.code == 1
    assert f"{name}: cannot be written (File too large)" in outcome.errors.splitlines()[-1]
    assert "Traceback" not in outcome.errors
    assert not list(tmp_path.iterdir())


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_a_full_standard_output_is_an_error(reads, tiny_checkpoint):
    with Path("/dev/full").open("w") as full:
        outcome = run_process("basecall", reads, "--model", tiny_checkpoint, stdout=full)
    assert outcome.code == 1
    assert "standard output: cannot be written (No space left on device)" in outcome.errors.splitlines()[-1]


@pytest.mark.parametrize(
    "ending", [signal.SIGINT, signal.SIGTERM, signal.SIGPIPE], ids=lambda ending: ending.name
)
def test_an_interrupted_run_fails_quietly_and_leaves_no_file(many_reads, tiny_checkpoint, tmp_path, ending):
    line = [
        *COMMAND,
        "basecall",
        many_reads,
        "--model",
        tiny_checkpoint,
        "--summary",
        tmp_path / "summary.tsv",
    ]

    def hear_interrupts():  # A shell's background job inherits SIGINT as ignored.
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    with subprocess.Popen(
        line, stdout=subprocess.PIPE, stderr=subprocess.PIPE, preexec_fn=hear_interrupts
    ) as process:
        assert process.stdout.readline().startswith(b"@")
        if ending == signal.SIGPIPE:
            process.stdout.close()
        else:
            process.send_signal(ending)
            process.stdout.read()
        assert b"Traceback" not in process.stderr.read()
    assert process.returncode != 0
    assert not list(tmp_path.iterdir())


def test_memory_is_flat_in_the_number_of_reads(many_reads, tiny_checkpoint, tmp_path):
    arguments = (
        "basecall",
        many_reads,
        "--model",
        tiny_checkpoint,
        "--threads",
        "2",
        "-o",
        tmp_path / "calls.bam",
    )
    few, many = run_process(*arguments, "--max-reads", "300"), run_process(*arguments)
    assert few.code == many.code == 0
    assert many.peak_megabytes < few.peak_megabytes + 120  # The mapped POD5 file accounts for up to 100.


def test_a_read_of_ten_million_samples(tiny_checkpoint, tmp_path):
    reads, calls = write_pod5(tmp_path / "whale.pod5", [simulated_signal(10_000_000)]), tmp_path / "calls.bam"
    outcome = run_process("basecall", reads, "--model", tiny_checkpoint, "--device", "cpu", "-o", calls)
    assert outcome.code == 0
    assert outcome.peak_megabytes < 2000
    [record] = read_sequences(calls)
    assert len(record.sequence) > 100_000


def test_methylation_memory_is_flat_in_the_number_of_reads(tiny_rockfish, tmp_path):
    reads, bam = write_run(tmp_path, [simulated_read(3000, 0, cpg_share=0.002)] * 4000)
    arguments = "call-methylation", reads, "--bam", bam, "--model", tiny_rockfish, "-o", tmp_path / "out.bam"
    few, many = run_process(*arguments, "--max-reads", "400"), run_process(*arguments)
    assert few.code == many.code == 0
    assert many.peak_megabytes < few.peak_megabytes + 60
