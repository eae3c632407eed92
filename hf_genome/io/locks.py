"""A folder that only one process at a time may work in."""

import contextlib
import errno
import fcntl
import os
from collections.abc import Iterator
from pathlib import Path

from hf_genome.errors import InputError
from hf_genome.io.results_folder import made_folder, remove_if_empty

LOCK = "lock"
_NO_LOCKS = errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP  # As some cluster file systems are mounted.


class BusyError(InputError):
    """Another process is writing the same output."""


@contextlib.contextmanager
def locked_folder(folder: Path, output: Path) -> Iterator[None]:
    """The folder is made, and removed if it is left empty. The system releases a killed process's lock."""
    busy = BusyError(
        f"{output}: another process is writing it. Give each process its own output, "
        "or let them share the work through RANK and WORLD_SIZE."
    )
    with made_folder(folder), contextlib.ExitStack() as stack:
        try:
            file = stack.enter_context((folder / LOCK).open("ab"))
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            is_ours = os.path.samestat(os.fstat(file.fileno()), (folder / LOCK).stat())
        except (BlockingIOError, FileNotFoundError):
            is_ours = False  # It is held, or its last holder has just removed it.
        except OSError as error:
            if not (is_ours := error.errno in _NO_LOCKS):
                raise
        if not is_ours:
            raise busy
        try:
            yield
        finally:
            (folder / LOCK).unlink(missing_ok=True)
            stack.close()  # NFS keeps a removed file in its folder while it is open.
            remove_if_empty([folder])
