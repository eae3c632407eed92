"""An aligned modBAM: its header, and its records as bytes."""

import functools
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from hf_genome.errors import InputError
from hf_genome.io import bgzf
from hf_genome.io.alignments import open_alignments
from hf_genome.io.bam_bytes import RecordBytes, whole_records
from hf_genome.io.genome import Genome
from hf_genome.io.read_groups import ReadGroups

BATCH_BYTES = 2 << 20


class AlignedModBam:
    """Making one checks the header."""

    def __init__(self, path: Path) -> None:
        if path.is_fifo() or path.is_char_device():
            raise InputError(f"{path}: is a pipe, and may have to be read twice. Save it to a file.")
        with open_alignments(path) as alignments:
            self.path, self.header = path, alignments.header
            self.contigs = list(zip(alignments.references, alignments.lengths, strict=True))
            self.lengths = np.array(alignments.lengths, np.int64)
            self.read_groups = ReadGroups(str(alignments.header))
            self.is_blocked_bam = alignments.is_bam and alignments.compression == "BGZF"
        if not self.contigs:
            raise InputError(
                f"{path}: is unaligned: its header has no @SQ lines (or, in SAM, there is no header). "
                "`hf-genome align` aligns it and keeps its tags."
            )

    def check_genome(self, genome: Genome) -> None:
        """A contig that the FASTA lacks matters only once a read is on it."""
        shared = {name: length for name, length in self.contigs if name in genome.lengths}
        genome.check_contigs(shared or dict(self.contigs), self.path)

    def batches(self, bam: Path, share: Callable = map) -> Iterator[RecordBytes]:
        """`bam` is the file, or a copy if it is not blocked BAM. `share` is a `map` that may use threads."""
        with open_alignments(bam) as alignments:
            first_block, header_bytes = divmod(alignments.tell(), 1 << 16)
        blocks = bgzf.read_blocks(bam, first_block, BATCH_BYTES)
        chunks = share(functools.partial(bgzf.inflate, path=self.path), blocks)
        return whole_records(chunks, header_bytes, self.path)
