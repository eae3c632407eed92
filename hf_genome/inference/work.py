"""Writes a job's results in a hidden folder, in such a way that a killed run loses little.

Results come in input order, and go to a piece of each output. Now and then another thread closes the pieces,
adds them to the drafts, and then notes in a journal how many reads and bytes those hold. Whatever lies beyond
that is dropped on resuming. A read costs one look at the clock.
"""

import contextlib
import dataclasses
import itertools
import logging
import os
import shutil
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple, Protocol, TypeVar

from hf_genome.errors import InputError
from hf_genome.inference.job_record import JobRecord, add_counts, counts_of
from hf_genome.io.joining import append_records
from hf_genome.io.locks import LOCK, locked_folder
from hf_genome.io.output import naming_write_errors

logger = logging.getLogger(__name__)

SAVING_SECONDS = 2, 30  # Between these, the wait is a share of the time so far.
SAVING_SHARE = 0.1
JOURNAL = "journal.json"


class Counts(Protocol):
    def failure(self) -> str:
        """Why the job has no results, or else ""."""


Result = TypeVar("Result")
AnyCounts = TypeVar("AnyCounts", bound=Counts)
# It is given a path for each output.
Writer = Callable[..., contextlib.AbstractContextManager[Callable[[Result], None]]]


class NothingCalledError(InputError):
    """There is nothing to keep."""


class Draft(NamedTuple):
    """`kind` is one of `append_records`'s."""

    name: str
    kind: str


class Work:
    """Straight to `outputs`, in one go. That is all that a pipe allows."""

    def __init__(self, job: JobRecord, outputs: Sequence[Path | None]) -> None:
        self.record, self._outputs = job, outputs

    def resumed(self, tally: AnyCounts) -> AnyCounts:
        """A new tally, with the counts of the work that is done."""
        add_counts(tally, self.record.counts)
        return tally

    def write(
        self, results: Iterable[Result], writer: Writer[Result], tally: Counts, resumable: bool = True
    ) -> None:
        """One result for each read after those that are done. Writing it must also add it to `tally`."""
        with writer(*self._outputs) as write:
            for result in results:
                write(result)
            self._refuse_nothing(tally)
        self._note(counts=counts_of(tally))

    def _refuse_nothing(self, tally: Counts) -> None:
        """A shard may well have nothing, and is needed even so."""
        if self.record.shard.is_whole and (failure := tally.failure()):
            raise NothingCalledError(f"{self.record.notes['input']}: {failure}")

    def _note(self, **changes: Any) -> None:
        self.record = dataclasses.replace(self.record, **changes)


class SavedWork(Work):
    def __init__(self, job: JobRecord, folder: Path, drafts: Sequence[Draft]) -> None:
        self.folder, self._drafts, self._journal = folder, drafts, folder / JOURNAL
        self.paths = [folder / draft.name for draft in drafts]
        super().__init__(job, self.paths)

    @contextlib.contextmanager
    def held(self, output: Path, resume: bool) -> Iterator[None]:
        """Keeps other processes out. The folder outlives only a failure that leaves something to resume."""
        with naming_write_errors(output), locked_folder(self.folder, output):
            if resume and (saved := JobRecord.load(self._journal)):
                saved.refuse_to_become(self.record, output)
                self.record = dataclasses.replace(saved, notes=self.record.notes)
                logger.warning("Resuming after %s reads or records.", f"{saved.done:,}")
            elif self._journal.exists():  # Inputs are known only by samples, so going on must be asked for.
                logger.warning("Discarding an unfinished run, as --resume was not given.")
                self.give_up()
            is_kept = False
            try:
                yield
            except BaseException as error:
                is_kept = self._journal.exists() and not isinstance(error, NothingCalledError)
                if is_kept:
                    logger.warning("The work so far is in %s. To go on, add --resume.", self.folder)
                raise
            finally:
                if not is_kept:
                    self.give_up()

    def give_up(self) -> None:
        self._journal.unlink(missing_ok=True)
        self.tidy(keeps_drafts=False)

    def tidy(self, keeps_drafts: bool = True) -> None:
        """Remove what a killed run left half made."""
        for path in set(self.folder.iterdir()) - {self._journal, self.folder / LOCK}:
            if path.is_dir():
                shutil.rmtree(path)
            elif not (keeps_drafts and path in self.paths):
                path.unlink()

    def write(
        self, results: Iterable[Result], writer: Writer[Result], tally: Counts, resumable: bool = True
    ) -> None:
        self.tidy(keeps_drafts=bool(self.record.sizes))
        for path, size in zip(self.paths, self.record.sizes, strict=False):
            if not path.exists() or path.stat().st_size < size:
                raise InputError(f"{path}: is missing or was cut short. Leave out --resume to start afresh.")
        results = iter(results)
        first = list(itertools.islice(results, 1))  # The clock starts after it.
        results = itertools.chain(first, results)
        done, started = self.record.done, time.monotonic()
        saving: Future[None] | None = None
        with ThreadPoolExecutor(1) as saver:
            for number in itertools.count():
                pieces = [path.with_name(f"{number}.{path.name}") for path in self.paths]
                now, (shortest, longest) = time.monotonic(), SAVING_SECONDS
                due, is_complete = now + min(max(SAVING_SHARE * (now - started), shortest), longest), False
                with contextlib.ExitStack() as stack:
                    write = stack.enter_context(writer(*pieces))
                    for result in results:
                        write(result)
                        done += 1
                        if resumable and time.monotonic() >= due:
                            break
                    else:
                        self._refuse_nothing(tally)
                        is_complete = True
                    if saving:
                        saving.result()
                    progress = {"done": done, "is_complete": is_complete, "counts": counts_of(tally)}
                    saving = saver.submit(self._save, stack.pop_all(), pieces, progress)
                if is_complete:
                    saving.result()
                    return

    def join(self, parts: Sequence[Sequence[Path]], done: int, tally: Counts) -> None:
        """Make the drafts of other jobs' outputs. `parts` has, for each draft, its files in order."""
        self._refuse_nothing(tally)
        sizes = []
        for path, draft, (first, *others) in zip(self.paths, self._drafts, parts, strict=True):
            shutil.copyfile(first, path)
            sizes.append(_extend(path, path.stat().st_size, draft.kind, others))
        self._note(sizes=sizes, done=done, is_complete=True, counts=counts_of(tally))
        self.record.save(self._journal)

    def _save(self, writers: contextlib.ExitStack, pieces: Sequence[Path], progress: dict[str, Any]) -> None:
        writers.close()
        if not self.record.sizes:
            sizes = [_sync(piece.replace(path)) for piece, path in zip(pieces, self.paths, strict=True)]
        else:
            drafts = zip(self.paths, self.record.sizes, self._drafts, pieces, strict=True)
            sizes = [_extend(path, size, draft.kind, [piece]) for path, size, draft, piece in drafts]
        self._note(sizes=sizes, **progress)
        self.record.save(self._journal)
        for piece in pieces:
            piece.unlink(missing_ok=True)


def _extend(path: Path, size: int, kind: str, sources: Iterable[Path]) -> int:
    """Add to the first `size` bytes of `path`. Gives its new size, once that is on the disk."""
    with path.open("r+b") as stream:
        stream.seek(size)
        for source in sources:
            append_records(source, kind, stream)
        stream.truncate()
    return _sync(path)


def _sync(path: Path) -> int:
    """Gives the file's size, once it is on the disk."""
    with path.open("r+b") as stream:
        os.fsync(stream.fileno())
    return path.stat().st_size
