"""A reference genome, indexed for minimap2."""

import contextlib
import os
import struct
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TypeAlias

import mappy

from hf_genome.errors import InputError
from hf_genome.io.output import naming_write_errors
from hf_genome.io.sequences import read_sequences, write_plain_fasta

Hit: TypeAlias = mappy.Alignment


def check_reference_file(path: Path) -> None:
    """The checks that take no time."""
    if not path.is_file():
        raise InputError(
            f"{path}: no such file. The reference must be FASTA or a minimap2 index, and no pipe."
        )
    if path.suffix == ".mmi" and _index_size(path) != path.stat().st_size:
        raise InputError(
            f"{path}: is truncated, in several parts or no minimap2 index. Give the FASTA instead."
        )


def _index_size(path: Path) -> int | None:
    """The size that the index's own sections add up to. minimap2 loads a shorter file without complaint."""
    with path.open("rb") as file, contextlib.suppress(struct.error):
        magic, _, _, bucket_bits, sequences, _ = struct.unpack("<4s5I", file.read(24))
        if magic != b"MMI\x02" or bucket_bits > 28:
            return None
        bases = 0
        for _ in range(sequences):
            file.seek(struct.unpack("B", file.read(1))[0], os.SEEK_CUR)
            bases += struct.unpack("<I", file.read(4))[0]
        for _ in range(1 << bucket_bits):
            for entry_size in 8, 16:
                file.seek(entry_size * struct.unpack("<I", file.read(4))[0], os.SEEK_CUR)
        return file.tell() + (bases + 7) // 8 * 4
    return None


def _checked_lengths(path: Path, check_size: Callable[[Path, int], None] | None) -> Iterator[int]:
    total = 0
    for record in read_sequences(path):
        total += len(record.sequence)
        if check_size:
            check_size(path, total)
        yield len(record.sequence)


class Reference:
    """From FASTA, compressed or not, or a minimap2 .mmi index. `align` may be called from many threads."""

    def __init__(
        self, path: Path, threads: int = 1, check_size: Callable[[Path, int], None] | None = None
    ) -> None:
        """`check_size` may refuse a number of bases. It is told as they are read, before indexing."""
        check_reference_file(path)
        # minimap2 reads a truncated or stray file without complaint, so it is checked by reading it first.
        lengths = None if path.suffix == ".mmi" else list(_checked_lengths(path, check_size))
        self._index(path, path, threads)
        if lengths is not None and lengths != list(self.contigs.values()):  # It takes spaces for bases.
            del self._aligner
            with naming_write_errors(Path(tempfile.gettempdir())), tempfile.NamedTemporaryFile() as plain:
                write_plain_fasta(path, Path(plain.name))
                self._index(Path(plain.name), path, threads)
        if check_size:
            check_size(path, sum(self.contigs.values()))
        if 0 in self.contigs.values():
            raise InputError(
                f"{path}: the sequence {min(self.contigs, key=self.contigs.__getitem__)!r} has no bases."
            )

    def _index(self, file: Path, path: Path, threads: int) -> None:
        """`file` is `path`, or a copy of it."""
        self._aligner = mappy.Aligner(str(file), preset="map-ont", n_threads=threads)
        names = self._aligner.seq_names if self._aligner else []
        if not names:
            raise InputError(f"{path}: minimap2 found no sequence in it.")
        name, count = Counter(names).most_common(1)[0]
        if count > 1 or "" in names:
            fault = (
                f"{count} sequences are named {name!r}"
                if count > 1
                else "a '>' has no name straight after it"
            )
            raise InputError(f"{path}: {fault}. Give each sequence a name of its own.")
        self.contigs = {name: len(self._aligner.seq(name) or "") for name in names}

    def align(self, sequence: str) -> list[Hit]:
        """The best hit, then those of other parts of the read. Secondary hits are left out."""
        return [hit for hit in self._aligner.map(sequence, MD=True) if hit.is_primary] if sequence else []

    def span(self, hit: Hit) -> str:
        return self._aligner.seq(hit.ctg, hit.r_st, hit.r_en)
