"""Sorts SAM or BAM by position, in bounded memory."""

import contextlib
import tempfile
from collections.abc import Iterator
from pathlib import Path

import pysam

from hf_genome.errors import OutputError
from hf_genome.io.alignments import read_records
from hf_genome.io.output import naming_write_errors

MEGABYTES_PER_THREAD = 64


@contextlib.contextmanager
def sorted_copy(path: Path, threads: int) -> Iterator[Path]:
    """A BAM in the temporary folder, which is removed on leaving."""
    with naming_write_errors(Path(tempfile.gettempdir())):
        scratch = tempfile.TemporaryDirectory(prefix="hf-genome-")
    with scratch as folder:
        copy = Path(folder) / "sorted.bam"
        # samtools gives its memory to each thread that `-@` names, and takes 0 for no thread pool.
        limits = ["-@", str(threads if threads > 1 else 0), "-m", f"{MEGABYTES_PER_THREAD}M", "-l", "1"]
        try:
            pysam.sort(*limits, "-T", folder, "-o", str(copy), str(path.absolute()), catch_stdout=False)
        except pysam.SamtoolsError as error:
            for _ in read_records(path, threads):  # If the input is at fault, this says how.
                pass
            raise OutputError(
                f"{Path(folder).parent}: cannot hold a sorted copy of {path}. "
                "Set TMPDIR to a folder with more space, or run `samtools sort` first."
            ) from error
        yield copy
