"""What sharding and resuming cost, with no model: `python -m benchmarks.scaling`."""

import functools
import itertools
import tempfile
import time
import tracemalloc
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.inputs import write_pod5
from hf_genome.dna import decode
from hf_genome.inference.basecall_job import calls_writer
from hf_genome.inference.job_record import JobRecord
from hf_genome.inference.shards import Shard
from hf_genome.inference.tally import Tally
from hf_genome.inference.work import Draft, SavedWork, Work
from hf_genome.io.dorado_tags import Provenance
from hf_genome.io.signal_files import SignalFile
from hf_genome.io.signal_files.catalogue import Catalogue
from hf_genome.signals.basecall import Basecall
from hf_genome.signals.read import ReadInfo, RunInfo

READS_IN_A_FILE = 50_000
BASES, STRIDE, SAMPLES_PER_BASE = 500, 4, 8
WRITTEN_READS = {"fastq": 400_000, "bam": 100_000}


def time_listing(folder: Path) -> None:
    """One file stands in for many, so it is in the page cache."""
    file = SignalFile(write_pod5(folder / "reads.pod5", itertools.repeat(np.zeros(8), READS_IN_A_FILE)))
    for reads in 10**6, 10**7:
        started = time.process_time()
        catalogue = Catalogue([file] * (reads // READS_IN_A_FILE), None, None)
        next(catalogue.take(Shard(64, 64).stretch(catalogue.ends)))
        print(f"The first read of shard 64/64, among {reads:,}: {time.process_time() - started:.1f} s")
    tracemalloc.start()
    catalogue = Catalogue([file] * 4, None, None)
    print(
        f"Memory for each listed read: {tracemalloc.get_traced_memory()[0] / len(catalogue.ends):.0f} bytes"
    )
    tracemalloc.stop()


def random_calls(reads: int) -> Iterator[tuple[Basecall, tuple]]:
    random, info, calls = np.random.default_rng(0), ReadInfo("read", run=RunInfo(sample_rate=4000)), []
    for _ in range(500):
        call = Basecall(
            info, BASES * SAMPLES_PER_BASE, STRIDE, sequence=decode(random.integers(0, 4, BASES, np.uint8))
        )
        call.qualities = random.integers(1, 30, BASES, np.uint8)
        call.moves = random.permutation(np.arange(call.samples // STRIDE) < BASES).astype(np.uint8)
        calls.append((call, ()))
    return itertools.islice(itertools.cycle(calls), reads)


def time_writing(folder: Path, kind: str, is_saved: bool) -> None:
    job, tally, output = JobRecord({}), Tally(), folder / f"calls.{kind}"
    writer = functools.partial(calls_writer, Provenance("model", "", "", []), {}, tally)
    started, cpu = time.perf_counter(), time.process_time()
    if is_saved:
        work = SavedWork(job, folder / "work", [Draft(output.name, kind)])
        with work.held(output, resume=False):
            work.write(random_calls(WRITTEN_READS[kind]), writer, tally)
    else:
        Work(job, [output]).write(random_calls(WRITTEN_READS[kind]), writer, tally)
    wall, cpu = time.perf_counter() - started, time.process_time() - cpu
    print(
        f"Writing {kind}, {'saved as it goes' if is_saved else 'in one go'}: {tally.samples / cpu / 1e6:.0f} "
        f"million samples for each second of CPU time, and {tally.samples / wall / 1e6:.0f} by the clock"
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        time_listing(Path(scratch))
        for case in itertools.product(WRITTEN_READS, (False, True)):
            time_writing(Path(scratch), *case)
