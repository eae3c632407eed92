"""`pileup` beside a loop that only iterates over the same BAM with pysam.

python -m benchmarks.pileup [MODBAM...]

Simulated inputs are always timed. Each MODBAM is repeated along one contig until it is as large as they are.
"""

import array
import os
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pysam

from benchmarks.command import command_cost
from benchmarks.table import machine, row, table
from hf_genome.inference.pileup_job import PileupJob, PileupOptions
from hf_genome.io.alignments import read_records

BASES, ROUNDS = 60_000_000, 5
SIMULATED = {
    "30x, 5mC at CpGs": {},
    "30x, 5mC and 5hmC at CpGs": {"heads": ["C+h?", "C+m?"]},
    "30x, 5mC and 5hmC at every C": {"heads": ["C+h.", "C+m."]},
    "1x, 5mC at CpGs": {"depth": 1},
    "3,000x, 5mC at CpGs": {"depth": 3000, "read_length": 1000},
    "30x, 200-base reads": {"read_length": 200},
}


def simulated_genome(length: int) -> np.ndarray:
    """Letters, with a CpG in about every 100 as in a mammal."""
    random = np.random.default_rng(0)
    genome = np.frombuffer(b"ACGT", np.uint8)[random.integers(4, size=length, dtype=np.uint8)]
    sites = np.flatnonzero((genome[:-1] == ord("C")) & (genome[1:] == ord("G")))
    genome[sites[random.random(len(sites)) > 0.16]] = ord("T")
    return genome


def write_simulated(path, bases, depth=30, read_length=10_000, heads=("C+m?",)) -> Path:
    """Sorted reads with 1% each of substitutions, insertions and deletions, random qualities and no moves."""
    random, genome = np.random.default_rng(1), simulated_genome(bases // depth + 2 * read_length)
    with pysam.AlignmentFile(path, "wb", reference_names=["chr1"], reference_lengths=[len(genome)]) as bam:
        for number, start in enumerate(np.sort(random.integers(bases // depth, size=bases // read_length))):
            operations = random.choice([0, 1, 2], read_length, p=[0.98, 0.01, 0.01])
            operations[[0, -1]] = 0
            letters = genome[start + np.cumsum(operations != 1) - 1]
            is_wrong = (operations == 1) | (random.random(read_length) < 0.01)
            letters[is_wrong] = genome[random.integers(len(genome), size=is_wrong.sum())]
            letters = letters[operations != 2]
            firsts = np.flatnonzero(np.diff(operations, prepend=-1))

            record = pysam.AlignedSegment(bam.header)
            record.query_name, record.flag = f"read{number}", 16 * (number % 2)
            record.reference_id, record.reference_start = 0, start
            record.cigartuples = np.stack(
                [operations[firsts], np.diff(firsts, append=read_length)], 1
            ).tolist()
            record.query_sequence = letters.tobytes().decode()
            record.query_qualities = random.integers(10, 42, len(letters), np.uint8).tobytes()
            _add_calls(record, heads, random)
            bam.write(record)
    return path


def _add_calls(record, heads, random) -> None:
    letters = np.frombuffer(f"{record.get_forward_sequence()}N".encode(), np.uint8)
    ranks = np.flatnonzero(letters[np.flatnonzero(letters == ord("C")) + 1] == ord("G"))
    skips = "".join(f",{skip}" for skip in (np.diff(ranks, prepend=-1) - 1).tolist())
    record.set_tag("MM", "".join(f"{head}{skips};" for head in heads))
    values = random.integers(256 // len(heads), size=len(heads) * len(ranks), dtype=np.uint8)
    record.set_tag("ML", array.array("B", values.tobytes()))


def write_repeated(path: Path, source: Path) -> Path:
    """Copies lie end to end, so depth is as in the source. Stretches without reads are left out."""
    records, starts, span = [record for record in read_records(source) if record.is_mapped], [], 0
    contig, reached = -1, 0
    for record in records:
        if record.reference_id != contig or record.reference_start > reached:
            contig, reached, shift = record.reference_id, 0, span - record.reference_start
        reached = max(reached, record.reference_end)
        starts.append(record.reference_start + shift)
        span = reached + shift
    copies = BASES // sum(record.query_length for record in records) + 1
    with pysam.AlignmentFile(path, "wb", reference_names=["chr1"], reference_lengths=[copies * span]) as bam:
        for copy in range(copies):
            for record, start in zip(records, starts, strict=True):
                record.reference_id, record.reference_start = 0, copy * span + start
                bam.write(record)
    return path


def fastest(*runs: Callable[[], object]) -> list[float]:
    """Each one's best time, taking turns so that a busy spell slows them all."""
    seconds = np.zeros((ROUNDS, len(runs)))
    for turn, index in np.ndindex(seconds.shape):
        started = time.perf_counter()
        runs[index]()
        seconds[turn, index] = time.perf_counter() - started
    return seconds.min(axis=0).tolist()


def measure(name: str, bam: Path) -> list[dict]:
    def iterate() -> int:
        with pysam.AlignmentFile(bam) as alignments:
            return sum(record.query_length for record in alignments)

    def pile_up(threads: int) -> Callable[[], object]:
        return PileupJob(bam, bam.with_suffix(".bed"), None, PileupOptions(threads=threads)).run

    cores, millions = os.cpu_count(), iterate() / 1e6
    baseline, single, several = (millions / time for time in fastest(iterate, pile_up(1), pile_up(cores)))
    return [
        row(name, "pysam loop", "Mb/s", baseline, single),
        row(f"the same, {cores} threads", "1 thread", "Mb/s", single, several),
    ]


def run_command(bam: Path) -> str:
    return command_cost("pileup", bam, "-o", bam.with_suffix(".bed"))


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        bam, rows = Path(folder) / "calls.bam", []
        for name, options in SIMULATED.items():
            rows += measure(f"simulated: {name}", write_simulated(bam, BASES, **options))
        for source in map(Path, sys.argv[1:]):
            rows += measure(f"real, repeated: {source.name}", write_repeated(bam, source))
        print(machine(), table(rows), sep="\n")
        print("start-up, as the command on one read:", run_command(write_simulated(bam, 10_000)))
        for bases, depth in (BASES, 30), (4 * BASES, 30), (4 * BASES, 12_000):
            print(f"{bases / 1e6:.0f} Mb at {depth:,}x:", run_command(write_simulated(bam, bases, depth)))


if __name__ == "__main__":
    main()
