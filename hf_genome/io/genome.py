"""Random access to a FASTA file."""

import contextlib
import gzip
import os
import shutil
import tempfile
import threading
import weakref
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pysam

from hf_genome.errors import InputError
from hf_genome.io.alignments import silence_htslib
from hf_genome.io.contigs import contig_hint, list_contigs
from hf_genome.io.output import naming_write_errors
from hf_genome.io.sequences import write_plain_fasta


class Genome:
    """Bases stay on disk. Whatever index or copy that needs is made in the temporary folder.

    `unpack` copies even a bgzip file, in which each short fetch would inflate a whole block.
    Threads and child processes may share a genome, for as long as the process that opened it keeps it.
    """

    def __init__(self, path: Path, unpack: bool = False) -> None:
        if not path.is_file():
            raise InputError(f"{path}: no such file. The reference must be a FASTA file.")
        silence_htslib()
        with naming_write_errors(Path(tempfile.gettempdir())):
            folder = Path(tempfile.mkdtemp(prefix="hf-genome-"))
            weakref.finalize(self, _remove, folder, os.getpid())
            fasta = _open_indexed(path, folder, unpack)
        self._indexed_name = os.fsdecode(fasta.filename)
        self._readers = {os.getpid(): (fasta, threading.Lock())}
        self.path = path
        self.lengths: dict[str, int] = dict(zip(fasta.references, fasta.lengths, strict=True))

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_readers": {}}

    def fetch(self, contig: str, start: int, stop: int) -> str:
        """Upper-case bases from `start` up to `stop`, 0-based. What lies outside the contig is left out."""
        start, stop = max(start, 0), min(stop, self.lengths[contig])
        if start >= stop:
            return ""
        try:
            if (process := os.getpid()) not in self._readers:  # A forked handle shares its place in the file.
                self._readers[process] = pysam.FastaFile(self._indexed_name), threading.Lock()
            fasta, lock = self._readers[process]
            with lock:
                return fasta.fetch(contig, start, stop).upper()
        except (OSError, ValueError) as error:
            raise InputError(
                f"{self.path}: {contig} is truncated or damaged. Copy the file again."
            ) from error

    def fetch_padded(self, contig: str, start: int, stop: int) -> str:
        """As `fetch`, with N for what lies outside the contig."""
        return ("N" * -start + self.fetch(contig, start, stop)).ljust(stop - start, "N")

    def check_contigs(self, header_lengths: Mapping[str, int], source: Path) -> None:
        """Refuse a `source` whose contigs are not all here, at the same lengths."""
        if missing := [name for name in header_lengths if name not in self.lengths]:
            fault = f"lacks {list_contigs(missing)} of {source}; it has {contig_hint(missing, self.lengths)}"
        elif differing := [
            f"{name} ({self.lengths[name]:,} bases against {length:,})"
            for name, length in header_lengths.items()
            if self.lengths[name] != length
        ]:
            fault = f"differs from {source} in the length of {list_contigs(differing)}"
        else:
            return
        raise InputError(f"{self.path}: {fault}. Give the FASTA that the reads were aligned to.")


def _remove(folder: Path, owner: int) -> None:
    if os.getpid() == owner:
        shutil.rmtree(folder, ignore_errors=True)


def _open_indexed(path: Path, folder: Path, unpack: bool) -> pysam.FastaFile:
    """Tries the cheapest way first. htslib writes a missing index beside the name that it is given."""
    in_place = _link_with_indexes, _link
    cheap = (_decompress, *in_place) if unpack else (*in_place, _decompress)
    for prepare in *cheap, write_plain_fasta:
        stand_in = folder / prepare.__name__
        prepare(path, stand_in)
        with contextlib.suppress(OSError, ValueError):
            fasta = pysam.FastaFile(str(stand_in))
            if fasta.nreferences and all(_ends_are_bases(fasta, name) for name in fasta.references):
                return fasta
        stand_in.unlink(missing_ok=True)
    raise InputError(f"{path}: cannot be indexed. Check that each sequence has a name and some bases.")


def _ends_are_bases(fasta: pysam.FastaFile, name: str) -> bool:
    """An index made for another file points into headers, or past the end."""
    length = fasta.get_reference_length(name)
    return (fasta.fetch(name, 0, 200) + fasta.fetch(name, max(length - 200, 0), length)).isalpha()


def _link(path: Path, stand_in: Path) -> None:
    stand_in.symlink_to(path.resolve())


def _link_with_indexes(path: Path, stand_in: Path) -> None:
    for suffix in ".fai", ".gzi":
        index = Path(f"{path}{suffix}")
        with contextlib.suppress(OSError):
            if index.stat().st_mtime >= path.stat().st_mtime:
                shutil.copyfile(index, f"{stand_in}{suffix}")
    if Path(f"{stand_in}.fai").exists():
        _link(path, stand_in)


def _decompress(path: Path, stand_in: Path) -> None:
    """Unlike bgzip, plain gzip has no random access."""
    try:
        with gzip.open(path) as compressed, stand_in.open("wb") as plain:
            shutil.copyfileobj(compressed, plain)
    except (gzip.BadGzipFile, EOFError, zlib.error, PermissionError):
        stand_in.unlink(missing_ok=True)  # `write_plain_fasta` reads it next, and names any fault.
