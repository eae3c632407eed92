"""A table on disk, for sorting more than fits in memory."""

import contextlib
import sqlite3
from collections.abc import Iterator

from hf_genome.errors import OutputError


@contextlib.contextmanager
def scratch_database(contents: str, space: str) -> Iterator[sqlite3.Connection]:
    """SQLite sorts in bounded memory, and a database with no name is gone however the process ends."""
    try:
        with contextlib.closing(sqlite3.connect("", check_same_thread=False)) as database:
            yield database
    except sqlite3.OperationalError as error:
        raise OutputError(
            f"{contents} cannot be sorted in the temporary folder ({error}). "
            f"Set TMPDIR to a folder with {space}."
        ) from error
