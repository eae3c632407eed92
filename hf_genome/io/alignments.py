"""Reading SAM and BAM, aligned or not."""

import contextlib
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import Any

import pysam

from hf_genome.errors import InputError

SAM_COLUMNS = 11
SAM_FAULTS = (
    "Look for a blank or cut line, a CIGAR of the wrong length, or a missing header (`samtools view -h`)."
)


def silence_htslib() -> None:
    """htslib prints its own account of a fault, which would bury the one that names the remedy."""
    pysam.set_verbosity(0)


def damaged_file(path: Path, cause: object) -> InputError:
    return InputError(f"{path}: is truncated or damaged ({cause}). Copy it again, or make it again.")


def open_alignments(path: Path, threads: int = 1) -> pysam.AlignmentFile:
    """Only the header has been read. For the records, use `read_records`, which reports damage."""
    if not path.exists() or path.is_dir():
        raise InputError(f"{path}: no such file. It should be a SAM or BAM file.")
    if path.is_file() and not path.stat().st_size:
        raise InputError(f"{path}: is empty. Check the step that made it.")
    silence_htslib()
    try:
        alignments = pysam.AlignmentFile(str(path), check_sq=False, threads=threads)
    except (OSError, ValueError) as error:
        if isinstance(error, PermissionError):
            raise InputError(f"{path}: cannot be read (Permission denied).") from error
        if "truncated" in str(error):
            raise damaged_file(path, "it has no end-of-file marker") from error
        raise InputError(f"{path}: is not SAM or BAM, or its header is damaged.") from error
    if alignments.is_cram:
        raise InputError(f"{path}: is CRAM. Convert it with `samtools view -b -T REFERENCE`.")
    if not (alignments.is_bam or alignments.is_sam):
        kind = alignments.description.split()[0]
        raise InputError(f"{path}: is {kind}, not SAM or BAM. Give the basecaller's or the aligner's BAM.")
    try:
        str(alignments.header)
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: its header is not UTF-8. Mend it with `samtools reheader`.") from error
    return alignments


def header_text(header: pysam.AlignmentHeader) -> str:
    """pysam's own text can hold a blank line, which no SAM reader accepts."""
    return "".join(f"{line}\n" for line in str(header).splitlines() if line)


def optional_tag(record: pysam.AlignedSegment, *spellings: str) -> Any:
    """The value under the first of these names that the record has, or None."""
    return next((record.get_tag(name) for name in spellings if record.has_tag(name)), None)


def all_tags(record: pysam.AlignedSegment) -> Iterator[tuple[str, Any, str]]:
    """Name, value and SAM type. pysam's `get_tags` loses its place after text that is not ASCII."""
    for field in record.to_string().split("\t")[SAM_COLUMNS:]:
        name, kind, text = field.split(":", 2)
        # A name can come twice, and SAM rounds floats.
        yield name, int(text) if kind == "i" else record.get_tag(name) if kind in "fB" else text, kind


def read_records(path: Path, threads: int = 1) -> Iterator[pysam.AlignedSegment]:
    """Every record, in file order."""
    yield from records_of(open_alignments(path, threads), path)


def records_of(alignments: pysam.AlignmentFile, path: Path) -> Generator[pysam.AlignedSegment, None, None]:
    """From the file's position on. It is closed after them."""
    count = 0
    try:
        for record in alignments.fetch(until_eof=True):
            yield record
            count += 1
    except (OSError, ValueError) as error:
        if alignments.is_sam:
            raise InputError(
                f"{path}: is not valid SAM from about record {count + 1:,}. {SAM_FAULTS}"
            ) from error
        raise damaged_file(path, f"reading stopped after {count:,} records") from error
    finally:
        with contextlib.suppress(OSError):  # Closing a damaged BAM fails too, with a misleading message.
            alignments.close()
