"""Times `evaluate methylation` and the run report on simulated input, at one size and at ten times that.

python -m benchmarks.reports RESULTS

RESULTS is a folder from `run --reference`, such as `make demo` leaves. Its records and rows are repeated.
"""

import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
import pysam

from benchmarks.command import command_cost
from benchmarks.pileup import simulated_genome, write_simulated
from hf_genome.io.alignments import read_records

CONTIG, DEPTH, READ_LENGTH, RUN_BASES = 1_000_000, 30, 10_000, 20_000_000


def write_genome_and_truth(folder: Path, contigs: int) -> int:
    """Every contig has the same bases. Gives the truth's rows."""
    bases = simulated_genome(CONTIG + 2 * READ_LENGTH)
    cpgs = np.flatnonzero((bases[:-1] == ord("C")) & (bases[1:] == ord("G")))
    counts = np.random.default_rng(0).choice([0, 7, 20], 2 * len(cpgs))
    places = (cpgs[:, None] + [1, 2]).ravel()
    rows = "".join(f"@\t{at}\t{at}\t{5 * n}\t{n}\t{20 - n}\n" for at, n in zip(places, counts, strict=True))
    with (folder / "genome.fa").open("w") as genome, (folder / "truth.cov").open("w") as truth:
        for number in range(contigs):
            genome.write(f">c{number}\n{bases.tobytes().decode()}\n")
            truth.write(rows.replace("@", f"c{number}"))
    pysam.faidx(str(folder / "genome.fa"))
    return contigs * len(places)


def write_copies(path: Path, source: Path, copies: int, contigs: int) -> Path:
    records = list(read_records(source))
    names, lengths = [f"c{number}" for number in range(contigs)], [CONTIG + 2 * READ_LENGTH] * contigs
    with pysam.AlignmentFile(
        path, "wb", reference_names=names, reference_lengths=lengths, format_options=[b"level=1"]
    ) as bam:
        for copy in range(copies):
            for number, record in enumerate(records):
                record.query_name = f"{copy}-{number}"
                bam.write(
                    pysam.AlignedSegment.from_dict(
                        record.to_dict() | {"ref_name": names[copy % contigs]}, bam.header
                    )
                )
    return path


def evaluation(folder: Path) -> None:
    source = write_simulated(folder / "source.bam", CONTIG * DEPTH, DEPTH, READ_LENGTH, ["C+h?", "C+m?"])
    for copies, contigs in (1, 1), (10, 10), (10, 1), (1, 100):
        rows, bam = (
            write_genome_and_truth(folder, contigs),
            write_copies(folder / "calls.bam", source, copies, contigs),
        )
        options = "--truth", folder / "truth.cov", "--reference", folder / "genome.fa", "--threads", 1
        print(
            f"evaluate methylation, 2 callers of {copies * DEPTH} Mb, a {contigs} Mb genome,",
            f"{rows:,} true sites:",
            command_cost("evaluate", "methylation", bam, bam, *options),
        )


def run_report(folder: Path, results: Path) -> None:
    shutil.copy(results / "summary.json", folder)
    records, rows = list(read_records(results / "calls.bam")), (results / "methylation.bed").read_text()
    bases = sum(record.query_length for record in records)
    for copies in 1, RUN_BASES // bases, RUN_BASES // bases * 10:
        (folder / "methylation.bed").write_text(rows * copies)
        with pysam.AlignmentFile(
            folder / "calls.bam", "wb", header=records[0].header, format_options=[b"level=1"]
        ) as bam:
            for record in records * copies:
                bam.write(record)
        print(f"run report, {copies * bases / 1e6:.1f} Mb:", command_cost("plot", "run", folder))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        evaluation(Path(scratch))
        run_report(Path(scratch), Path(sys.argv[1]))
