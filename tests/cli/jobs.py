"""The three commands that can be sharded and resumed, on one small input, and what their outputs hold."""

import gzip
import json
import shutil
from typing import NamedTuple

import numpy as np
import pysam

from benchmarks.inputs import simulated_signal, write_pod5
from hf_genome.cli.main import app
from hf_genome.io.sequences import read_sequences

CIRCUMSTANCES = "command", "shard_commands", "speed", "threads"


class Job(NamedTuple):
    arguments: tuple
    output: str
    table: tuple[str, ...] = ()  # Its option and its name.

    def outputs(self, folder, prefix=""):
        folder.mkdir(exist_ok=True)
        table = (self.table[0], folder / f"{prefix}{self.table[1]}") if self.table else ()
        return "-o", folder / f"{prefix}{self.output}", *table

    def line(self, folder, prefix=""):
        return [*map(str, (*self.arguments, *self.outputs(folder, prefix)))]


def make_jobs(folder, basecaller, methylation):
    """Two barcodes, with a flat read, an unmapped one, reads that map to one place, and a file's copy."""
    signals = [simulated_signal(2000 + 500 * (seed % 3), seed % 6) for seed in range(16)]
    signals[4] = np.full(900, 90)
    for name, first in ("barcode01", 0), ("barcode02", 8):
        (folder / "in" / name).mkdir(parents=True)
        write_pod5(folder / "in" / name / "a.pod5", signals[first : first + 8], first)
    shutil.copy(folder / "in/barcode01/a.pod5", folder / "in/barcode02/copy.pod5")

    basecall, genome = (
        ("basecall", folder / "in", "--model", basecaller, "--threads", 1),
        folder / "genome.fa",
    )
    app(Job(basecall, "own.fa").line(folder), standalone_mode=False)
    calls = list(read_sequences(folder / "own.fa"))[:4]
    genome.write_text("".join(f">{name}\n{bases}\n" for name, bases, _ in reversed(calls)))
    aligned = *basecall, "--reference", genome
    app(Job(aligned, "bases.bam").line(folder), standalone_mode=False)
    call = (
        "call-methylation",
        folder / "in",
        "--bam",
        folder / "bases.bam",
        "--model",
        methylation,
        "--threads",
        1,
    )
    run = (
        "run",
        folder / "in",
        "--basecall-model",
        basecaller,
        "--methylation-model",
        methylation,
        "--threads",
        1,
    )
    return {
        "fastq": Job(basecall, "calls.fastq.gz", ("--summary", "reads.tsv")),
        "sam": Job(aligned, "calls.sam", ("--summary", "reads.tsv.gz")),
        "methylation": Job(call, "calls.bam", ("--tsv", "sites.tsv.gz")),
        "run": Job((*run, "--reference", genome), "results"),
        "unaligned run": Job(run, "results"),
    }


def contents(folder):
    """Every file's, hidden ones too, without receipts, command lines and times."""
    paths = (path for path in folder.rglob("*") if not path.name.endswith(".job.json"))
    return {str(path.relative_to(folder)): _content(path) for path in paths}


def _content(path):
    if path.is_dir() or path.suffix in (".bai", ".html"):
        return None
    if path.suffix in (".bam", ".sam"):
        with pysam.AlignmentFile(path, check_sq=False) as file:
            header = [line for line in str(file.header).splitlines() if not line.startswith("@PG")]
            return header, [record.to_string() for record in file.fetch(until_eof=True)]
    if path.name == "summary.json":
        return json.loads(
            path.read_text(),
            object_hook=lambda fields: {name: fields[name] for name in fields.keys() - CIRCUMSTANCES},
        )
    text = (gzip.decompress if path.suffix == ".gz" else bytes)(path.read_bytes()).decode()
    if path.name.startswith("sites"):  # The last bit of a probability depends on its place in a batch.
        rows = [line.rsplit("\t", 1) for line in text.splitlines()]
        return [rows[0], *((place, _Probability(value)) for place, value in rows[1:])]
    return text


class _Probability(float):
    def __eq__(self, other):
        return abs(self - other) < 2e-7
