"""Joins files of one kind by copying their bytes, so nothing is parsed or compressed again."""

import os
import shutil
import zlib
from pathlib import Path
from typing import IO

from hf_genome.io import bgzf
from hf_genome.io.alignments import open_alignments

COPY_BYTES = 2**22
GZIP_HEADER_BYTES = 2**16  # A table's header is a gzip member of its own, and far shorter than this.


def append_records(source: Path, kind: str, target: IO[bytes]) -> None:
    """`target` stands at the end of a complete file, and does so again afterwards.

    `kind` is bam, sam, fastq, fasta or tsv, and the last three may end in .gz.
    """
    if kind == "bam":
        target.seek(-len(bgzf.END_OF_FILE), os.SEEK_CUR)
    with source.open("rb") as stream:
        stream.seek(_header_bytes(source, kind, stream))
        shutil.copyfileobj(stream, target, COPY_BYTES)


def _header_bytes(path: Path, kind: str, stream: IO[bytes]) -> int:
    size = 0
    match kind:
        case "bam":  # htslib starts a new block after the header.
            with open_alignments(path) as alignments:
                size = alignments.tell() >> 16
        case "sam":
            while (line := stream.readline()).startswith(b"@"):
                size += len(line)
        case "tsv":
            size = len(stream.readline())
        case "tsv.gz":
            member, start = zlib.decompressobj(16 + zlib.MAX_WBITS), stream.read(GZIP_HEADER_BYTES)
            member.decompress(start)
            size = len(start) - len(member.unused_data)
    return size
