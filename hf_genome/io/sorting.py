"""Sorts SAM or BAM by position, in bounded memory."""

import contextlib
import tempfile
from collections.abc import Iterator
from pathlib import Path

import pysam

from hf_genome.errors import OutputError
from hf_genome.io.alignments import open_alignments, read_records
from hf_genome.io.output import naming_write_errors
from hf_genome.io.record_writer import DRAFT_LEVEL, FINAL_LEVEL

MEGABYTES_PER_THREAD = 64
LONGEST_BAI_CONTIG = 2**29 - 1


@contextlib.contextmanager
def sorted_copy(path: Path, threads: int) -> Iterator[Path]:
    """A BAM in the temporary folder, which is removed on leaving."""
    with naming_write_errors(Path(tempfile.gettempdir())):
        scratch = tempfile.TemporaryDirectory(prefix="hf-genome-")
    with scratch as folder:
        copy = Path(folder) / "sorted.bam"
        try:
            _sort(path, str(copy), Path(folder), threads, "-l", str(DRAFT_LEVEL))
        except pysam.SamtoolsError as error:
            for _ in read_records(path, threads):  # If the input is at fault, this says how.
                pass
            raise OutputError(
                f"{Path(folder).parent}: cannot hold a sorted copy of {path}. "
                "Set TMPDIR to a folder with more space, or run `samtools sort` first."
            ) from error
        yield copy


def sort_and_index(bam: Path, target: Path, threads: int) -> Path:
    """Gives the index, which is BAI unless a contig is too long for that. Scratch files go beside `bam`."""
    with open_alignments(bam) as alignments:
        fits_bai = max(alignments.lengths) <= LONGEST_BAI_CONTIG
    index = target.with_name(f"{target.name}.{'bai' if fits_bai else 'csi'}")
    both = f"{target.absolute()}##idx##{index.absolute()}"
    try:
        _sort(bam, both, bam.parent, threads, "-l", str(FINAL_LEVEL), "--write-index", "--no-PG")
    except pysam.SamtoolsError as error:
        raise OutputError(
            f"{target}: cannot be written. Sorting needs free space of about three times the BAM's size."
        ) from error
    index.touch()  # samtools closes the BAM last, and readers warn of an index that is older.
    return index


def _sort(source: Path, target: str, scratch: Path, threads: int, *options: str) -> None:
    # samtools gives its memory to each thread that `-@` names, and takes 0 for no thread pool.
    limits = "-@", str(threads if threads > 1 else 0), "-m", f"{MEGABYTES_PER_THREAD}M"
    places = "-T", str(scratch.absolute()), "-o", target, str(source.absolute())
    pysam.sort(*limits, *options, *places, catch_stdout=False)
