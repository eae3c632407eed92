"""Writes embeddings as they come, in the format that the file's name asks for."""

import contextlib
import itertools
import json
import shutil
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import AbstractContextManager
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib.format import write_array_header_1_0

from hf_genome.errors import InputError
from hf_genome.io.output import atomic_file, is_stream
from hf_genome.io.score_tables import TABLE_SUFFIXES, WriteRows, score_table_writer

EMBEDDING_SUFFIXES = ".npz", ".npy", *TABLE_SUFFIXES
VALUES, OFFSETS = "<f4", "<i8"


def embedding_writer(path: Path | None, width: int, per_base: bool) -> AbstractContextManager[WriteRows]:
    if path is None or path.suffix.lower() not in (".npy", ".npz"):
        return score_table_writer(path, [f"dim_{column}" for column in range(width)], per_base)
    if is_stream(path):
        raise InputError(
            f"{path}: only a table can go to a pipe. Name a plain file, or one that ends in .tsv."
        )
    return _npy_writer(path, width) if path.suffix.lower() == ".npy" else _npz_writer(path, width, per_base)


def _write_header(stream: IO[bytes], dtype: str, *shape: int) -> None:
    """NumPy pads it to the same length for any number of rows."""
    header: Any = {"descr": dtype, "fortran_order": False, "shape": shape}
    write_array_header_1_0(stream, header)


@contextlib.contextmanager
def _npy_writer(path: Path, width: int) -> Iterator[WriteRows]:
    rows = 0

    def write(name: str, start: int, values: np.ndarray) -> None:
        nonlocal rows
        stream.write(values.astype(VALUES, copy=False).tobytes())
        rows += len(values)

    with atomic_file(path) as stream:
        _write_header(stream, VALUES, rows, width)
        yield write
        stream.seek(0)
        _write_header(stream, VALUES, rows, width)


@contextlib.contextmanager
def _npz_writer(path: Path, width: int, per_base: bool) -> Iterator[WriteRows]:
    """An array's shape comes before its values, so they wait in nameless files beside the output."""
    rows = sequences = longest_id = 0

    def write(name: str, start: int, values: np.ndarray) -> None:
        nonlocal rows, sequences, longest_id
        if start == 0:
            index.write(json.dumps([name, rows]).encode() + b"\n")
            sequences, longest_id = sequences + 1, max(longest_id, len(name), 1)
        embeddings.write(values.astype(VALUES, copy=False).tobytes())
        rows += len(values)

    def column(place: int) -> Iterator[Any]:
        index.seek(0)
        return (json.loads(line)[place] for line in index)

    with (
        atomic_file(path) as stream,
        tempfile.TemporaryFile(dir=path.parent) as embeddings,
        tempfile.TemporaryFile(dir=path.parent) as index,
    ):
        yield write
        with zipfile.ZipFile(stream, "w") as archive:
            with _member(archive, "embeddings", VALUES, rows, width) as member:
                embeddings.seek(0)
                shutil.copyfileobj(embeddings, member)
            with _member(archive, "ids", f"<U{longest_id}", sequences) as member:
                member.writelines(np.array(name, f"<U{longest_id}").tobytes() for name in column(0))
            if per_base:
                with _member(archive, "offsets", OFFSETS, sequences + 1) as member:
                    offsets = itertools.chain(column(1), [rows])
                    member.writelines(np.array(offset, OFFSETS).tobytes() for offset in offsets)


@contextlib.contextmanager
def _member(archive: zipfile.ZipFile, name: str, dtype: str, *shape: int) -> Iterator[IO[bytes]]:
    with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
        _write_header(member, dtype, *shape)
        yield member
