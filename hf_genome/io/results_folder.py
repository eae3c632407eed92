"""A folder of results that belong together, and so must never stand beside those of another run."""

import contextlib
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from hf_genome.errors import InputError, OutputError
from hf_genome.io.output import naming_write_errors


class ResultsFolder:
    """`patterns` match the results' names, in the order in which they appear. Other files are left alone.

    The folder itself is never replaced, as it may be a mount point, or hold the command's own log.
    """

    def __init__(self, path: Path, patterns: Sequence[str], may_hold_results: bool = False) -> None:
        self.path, self._patterns = path, patterns
        with naming_write_errors(path):
            nearest = next(place for place in (path, *path.parents) if place.is_symlink() or place.exists())
            if not nearest.is_dir():
                raise InputError(f"{nearest}: is not a folder. Choose another name for the results' folder.")
            if not may_hold_results and (earlier := self._results(path)):
                raise InputError(
                    f"{path}: already holds results, such as {earlier[0].name}. "
                    "Move or remove them, or choose another folder."
                )

    @contextlib.contextmanager
    def drafts(self) -> Iterator[Path]:
        """A hidden folder to work in. On success the results move out of it, and the rest is removed."""
        with naming_write_errors(self.path), made_folder(self.path), contextlib.ExitStack() as stack:
            folder = Path(tempfile.mkdtemp(".partial", ".run.", self.path))
            stack.callback(shutil.rmtree, folder, ignore_errors=True)
            yield folder
            self.refuse_if_overtaken(folder)
            self.take(folder)

    def refuse_if_overtaken(self, drafts: Path) -> None:
        """Hours of work are then saved in a new subfolder."""
        if self._results(self.path):
            kept = Path(tempfile.mkdtemp(prefix="kept-", dir=self.path))
            shutil.copymode(self.path, kept)
            _move(self._results(drafts), kept)
            raise OutputError(f"{self.path}: another run wrote to it meanwhile. Ours is in {kept}.")

    def take(self, drafts: Path) -> None:
        _move(self._results(drafts), self.path)

    def _results(self, folder: Path) -> list[Path]:
        return [file for pattern in self._patterns for file in sorted(folder.glob(pattern))]


def _move(files: Sequence[Path], folder: Path) -> None:
    for file in files:
        file.replace(folder / file.name)


@contextlib.contextmanager
def made_folder(path: Path) -> Iterator[None]:
    """The folders that had to be made are removed again if they stay empty."""
    made = [place for place in (path, *path.parents) if not place.exists()]
    try:
        path.mkdir(parents=True, exist_ok=True)
        yield
    finally:
        remove_if_empty(made)


def remove_if_empty(folders: Sequence[Path]) -> None:
    for folder in folders:
        with contextlib.suppress(OSError):
            folder.rmdir()
