"""One reader for POD5, FAST5 and SLOW5/BLOW5 files, and folders of them."""

import contextlib
import importlib
import itertools
import os
import re
import sqlite3
from collections.abc import Callable, Collection, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple, TypeVar, cast

from tqdm import tqdm

from hf_genome.errors import InputError
from hf_genome.io.read_ids import lower_case_ids
from hf_genome.io.signal_files.records import Contents, Reader
from hf_genome.io.signal_files.workers import map_in_processes, worker_count
from hf_genome.signals.chemistry import with_chemistry
from hf_genome.signals.read import RunInfo, SignalRead

Paths = str | os.PathLike | Iterable[str | os.PathLike]
Result = TypeVar("Result")

# h5py decodes too slowly for a GPU and in one thread at a time, so much FAST5 is shared among processes.
FEWEST_SHARED_BYTES = 64 * 2**20
PART_BYTES = 4 * 2**20

_FORMATS = {".pod5": "pod5", ".fast5": "fast5", ".slow5": "slow5", ".blow5": "slow5"}
_BARCODE_FOLDER = re.compile(r"barcode\d+", re.IGNORECASE)


class SignalFile(NamedTuple):
    path: Path

    @property
    def format(self) -> str:
        return self.path.suffix[1:].upper()

    @property
    def barcode(self) -> str:
        """From the nearest folder named barcodeNN, as MinKNOW sorts reads."""
        folders = reversed(Path(os.path.abspath(self.path)).parts[:-1])  # noqa: PTH100 (links keep their place)
        return next((folder.lower() for folder in folders if _BARCODE_FOLDER.fullmatch(folder)), "")

    @property
    def reader(self) -> Reader:
        """Imported on first use, because each format's library is slow to import."""
        return cast(
            Reader, importlib.import_module(f"{__name__}.{_FORMATS[self.path.suffix.lower()]}_reader")
        )

    def survey(self) -> Contents:
        """The file's runs and read counts, found without decoding its signal."""
        return self.reader.survey(self.path)


def find_signal_files(paths: Paths) -> list[SignalFile]:
    """Files in the order given, and those under each folder by name. No file is listed twice."""
    found: dict[Path, SignalFile] = {}
    for path in map(Path, [paths] if isinstance(paths, str | os.PathLike) else paths):
        if not path.exists():
            raise InputError(f"{path}: no such file or folder.")
        files = list(_walk(path, set())) if path.is_dir() else [path]
        if not files:
            raise InputError(f"{path}: holds no .pod5, .fast5, .slow5 or .blow5 file, nor do its subfolders.")
        for file in files:
            if file.suffix.lower() not in _FORMATS:
                raise InputError(
                    f"{file}: not a signal file. Give .pod5, .fast5, .slow5 or .blow5 files, or folders."
                )
            if not (file.is_file() and os.access(file, os.R_OK)):
                raise InputError(
                    f"{file}: cannot be read. It is a broken link or a pipe, or you lack permission."
                )
            found.setdefault(file.resolve(), SignalFile(file))
    return list(found.values())


def survey_runs(files: Iterable[SignalFile]) -> tuple[dict[tuple[RunInfo, str], Path], int]:
    """Open every file. Gives each run and barcode with a file that has it, and the number of reads."""
    groups: dict[tuple[RunInfo, str], Path] = {}
    files, reads = list(files), 0
    progress = tqdm(files, desc="Checking files", disable=None, leave=False, delay=1)
    for file, contents in zip(progress, map_files(lambda reader: reader.survey, files), strict=True):
        for run, count in contents.reads.items():
            groups.setdefault((run, file.barcode), file.path)
            reads += count
    return groups, reads


def read_signals(
    paths: Paths,
    read_ids: Collection[str] | None = None,
    max_reads: int | None = None,
    chemistry: str | None = None,
) -> Iterator[SignalRead]:
    """Stream the reads in `paths`, always in the same order.

    A read that cannot be used has no signal and says why in `problem`. A file that cannot be used raises
    `InputError`. `chemistry`, such as "r9.4.1", overrides what the files say.
    """
    files = find_signal_files(paths)
    reads = with_chemistry(read_files(files, lower_case_ids(read_ids)), chemistry)
    return (read for read in itertools.islice(reads, max_reads))  # Stock pipelines stream only generators.


def _by_format(files: Iterable[SignalFile]) -> Iterator[tuple[list[SignalFile], bool]]:
    """Consecutive files of one format, and whether to share them among processes."""
    for name, same in itertools.groupby(files, lambda file: file.format):
        group = list(same)
        can_share = name == "FAST5" and worker_count() > 1
        yield group, can_share and sum(file.path.stat().st_size for file in group) >= FEWEST_SHARED_BYTES


def map_files(
    choose: Callable[[Reader], Callable[[Path], Result]], files: Iterable[SignalFile]
) -> Iterator[Result]:
    """For each file, the result of the function that `choose` takes from its reader."""
    for group, is_shared in _by_format(files):
        function = choose(group[0].reader)
        if is_shared and len(group) > 1:
            yield from map_in_processes(function, ((file.path,) for file in group))
        else:
            yield from (function(file.path) for file in group)


def _parts(file: SignalFile, first: int) -> list[tuple[Path, str, int, int, int]]:
    parts = 1 + file.path.stat().st_size // PART_BYTES
    return [(file.path, file.barcode, first, part, parts) for part in range(parts)]


def _decode(files: list[SignalFile], read_ids: set[str] | None, first: int) -> Iterator[SignalRead]:
    def wanted(read_id: str) -> bool:
        return read_ids is None or read_id.lower() in read_ids

    firsts = itertools.chain([first], itertools.repeat(0))
    for group, is_shared in _by_format(files):
        if is_shared and read_ids is None:
            from hf_genome.io.signal_files.fast5_reader import read_part

            for reads in map_in_processes(
                read_part, itertools.chain.from_iterable(map(_parts, group, firsts))
            ):
                yield from reads
        else:
            for file in group:
                yield from file.reader.read(file.path, file.barcode, wanted, next(firsts))


def read_files(
    files: list[SignalFile], read_ids: set[str] | None, first: int = 0, earlier: Iterable[int] = ()
) -> Iterator[SignalRead]:
    """From the first file's read number `first` on. `earlier` has hashes of reads that count as seen.

    A read's hash is that of its id and length, as a tuple.
    """
    # A converted or merged run often lies beside its original. This table spills to disk as it grows.
    with contextlib.closing(sqlite3.connect("", check_same_thread=False)) as seen:
        seen.execute("CREATE TABLE reads (digest INTEGER PRIMARY KEY)")
        note = "INSERT OR IGNORE INTO reads VALUES (?)"
        seen.executemany(note, ([digest] for digest in earlier))
        for read in _decode(files, read_ids, first):
            is_repeat = not seen.execute(note, [hash((read.read_id, len(read.signal)))]).rowcount
            yield SignalRead(info=read.info, problem="duplicate") if is_repeat and not read.problem else read


def _walk(folder: Path, visited: set[Path]) -> Iterator[Path]:
    """Follows links, and passes over hidden names such as macOS's "._" files."""
    if folder.resolve() in visited:
        return
    visited.add(folder.resolve())
    try:
        entries = sorted(entry for entry in folder.iterdir() if not entry.name.startswith("."))
    except OSError as error:
        raise InputError(f"{folder}: cannot be listed ({error.strerror}).") from error
    for entry in entries:
        if entry.is_dir():
            yield from _walk(entry, visited)
        elif entry.suffix.lower() in _FORMATS:
            yield entry
