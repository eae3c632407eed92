"""Writes SAM or BAM."""

import contextlib
import os
from collections.abc import Callable, Iterator
from pathlib import Path

import pysam

from hf_genome.errors import InputError
from hf_genome.io.alignments import header_text
from hf_genome.io.output import atomic_file, closing_output, is_stream, naming_write_errors, text_writer

COMPRESSION_THREADS = 5  # One thread compresses move tables more slowly than a GPU can make them.
DRAFT_LEVEL, FINAL_LEVEL = 1, 4  # On move tables, the usual 6 takes three times as long as 4 to save 4%.

RecordWriter = Callable[[pysam.AlignedSegment], None]


def record_kind(path: Path | None) -> str:
    """bam or sam, by the name. A stream gets SAM."""
    suffix = path.suffix.lower() if path else ""
    if suffix not in (".bam", ".sam") and not is_stream(path):
        raise InputError(f"{path}: the name must end in .bam or .sam.")
    return "bam" if suffix == ".bam" else "sam"


@contextlib.contextmanager
def record_writer(
    path: Path | None, header: pysam.AlignmentHeader, is_draft: bool = False
) -> Iterator[RecordWriter]:
    """BAM if the name ends in .bam, and otherwise SAM. A draft is compressed only lightly."""
    if path is None or path.suffix.lower() != ".bam":
        with text_writer(path) as write_text:
            write_text(header_text(header))
            yield lambda record: write_text(record.to_string() + "\n")
        return

    with atomic_file(path) as stream:

        def guarded(action: Callable[[], object]) -> None:
            with naming_write_errors(path):
                try:
                    action()
                except OSError:
                    os.write(stream.fileno(), bytes(65536))  # htslib loses the cause, so provoke it again.
                    raise

        level = [f"level={DRAFT_LEVEL if is_draft else FINAL_LEVEL}"]
        bam = pysam.AlignmentFile(
            stream, "wb", header=header, threads=COMPRESSION_THREADS, format_options=level
        )
        with closing_output(bam):
            yield lambda record: guarded(lambda: bam.write(record))
            guarded(bam.close)
