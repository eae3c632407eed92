"""Finds signal by read id in any number of files. The table of ids is on disk, so memory stays flat."""

import contextlib
import sqlite3
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
from tqdm import tqdm

from hf_genome.errors import OutputError
from hf_genome.io.output import naming_write_errors
from hf_genome.io.signal_files import SignalFile
from hf_genome.io.signal_files.records import RandomAccess


class SignalIndex(contextlib.ExitStack):
    """For one thread at a time. An id that several files hold is taken from the first."""

    def __init__(self, files: Sequence[SignalFile]) -> None:
        super().__init__()
        self._files, self._access = files, dict[str, RandomAccess]()
        temporary = Path(tempfile.gettempdir())
        with contextlib.ExitStack() as stack, naming_write_errors(temporary):
            scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="hf-genome-")))
            connection = sqlite3.connect(scratch / "ids.sqlite", check_same_thread=False)
            self._table = stack.enter_context(contextlib.closing(connection))
            for file in files:
                if file.format not in self._access:
                    folder = scratch / file.format
                    folder.mkdir()
                    self._access[file.format] = stack.enter_context(
                        contextlib.closing(file.reader.Access(folder))
                    )
            try:
                self._fill()
            except sqlite3.OperationalError as error:
                raise OutputError(
                    f"{temporary}: cannot hold the index of read ids ({error}). Set TMPDIR."
                ) from error
            self.push(stack.pop_all())

    def _fill(self) -> None:
        self._table.executescript(
            "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; CREATE TABLE reads (id, file)"
        )
        for number, file in enumerate(tqdm(self._files, desc="Indexing", disable=None, leave=False, delay=1)):
            read_ids = self._access[file.format].read_ids(file.path)
            self._table.executemany("INSERT INTO reads VALUES (?, ?)", ((name, number) for name in read_ids))
        self._table.execute("CREATE INDEX by_id ON reads (id, file)")  # One sort beats random insertions.
        self._table.commit()

    def find(self, read_id: str) -> SignalFile | None:
        [number] = self._table.execute("SELECT min(file) FROM reads WHERE id = ?", [read_id]).fetchone()
        return None if number is None else self._files[number]

    def signals(self, wanted: Iterable[tuple[str, SignalFile]]) -> dict[str, np.ndarray]:
        """Picoamperes for ids and the files that `find` gave. Undecodable reads are left out."""
        by_file = defaultdict(list)
        for read_id, file in dict(wanted).items():
            by_file[file].append(read_id)
        return {
            read_id: signal
            for file, read_ids in by_file.items()
            for read_id, signal in self._access[file.format].signals(file.path, read_ids)
        }
