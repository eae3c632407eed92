"""A signal file and its BAM of basecalls with moves, simulated or copied from real ones."""

import array
import itertools
import uuid
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import pysam

from benchmarks.inputs import write_pod5
from hf_genome import read_signals
from hf_genome.io import move_tags
from hf_genome.io.alignments import read_records
from hf_genome.signals.moved_read import MovedRead

Pair = tuple[np.ndarray, MovedRead]


def simulated_read(bases: int, seed: int, stride: int = 5, cpg_share: float = 0.02) -> Pair:
    """Random bases, each a noisy step of two blocks on average. The levels follow no pore model."""
    random = np.random.default_rng(seed)
    letters = np.frombuffer(b"ACT", np.uint8)[random.integers(0, 3, bases)]
    for start in np.flatnonzero(random.random(bases - 1) < cpg_share):
        letters[start : start + 2] = list(b"CG")
    dwells = random.geometric(0.5, bases)
    moves = np.zeros(dwells.sum(), np.int8)
    moves[np.cumsum(dwells) - dwells] = 1
    levels = np.repeat(random.normal(90, 13, bases), dwells * stride)
    signal = np.concatenate([np.full(40, 200), levels + random.normal(0, 2, len(levels))]).astype(np.float32)
    return signal, MovedRead(letters.tobytes().decode(), moves, stride, first_sample=40)


def real_reads(reads: Path, bam: Path) -> list[Pair]:
    signals = {read.read_id: read.signal for read in read_signals(reads)}
    return [(signals[record.query_name], move_tags.moved_read(record)) for record in read_records(bam)]


def with_sites(pairs: list[Pair], sites: int) -> Iterator[Pair]:
    """Go round `pairs` until they hold about this many CpGs."""
    for pair in itertools.cycle(pairs):
        if sites <= 0:
            return
        sites -= pair[1].sequence.count("CG")
        yield pair


def unaligned_record(header: pysam.AlignmentHeader, number: int, read: MovedRead) -> pysam.AlignedSegment:
    record = pysam.AlignedSegment(header)
    record.query_name, record.query_sequence, record.is_unmapped = (
        str(uuid.UUID(int=number)),
        read.sequence,
        True,
    )
    record.set_tag("ts", read.first_sample)
    record.set_tag("ns", read.first_sample + len(read.moves) * read.stride)
    record.set_tag("mv", array.array("b", bytes([read.stride]) + read.moves.tobytes()))
    return record


def write_run(folder: Path, pairs: Iterable[Pair]) -> tuple[Path, Path]:
    pairs, header = list(pairs), pysam.AlignmentHeader.from_text("@HD\tVN:1.6\n")
    folder.mkdir(exist_ok=True)
    with pysam.AlignmentFile(folder / "calls.bam", "wb", header=header, threads=4) as bam:
        for number, (_, read) in enumerate(pairs):
            bam.write(unaligned_record(header, number, read))
    return write_pod5(folder / "reads.pod5", (signal for signal, _ in pairs)), folder / "calls.bam"
