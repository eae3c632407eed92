"""Where a job's results go: what files and a run's folder have in common, and the files."""

import abc
import dataclasses
import errno
import os
import shutil
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from hf_genome.errors import InputError
from hf_genome.inference.job_record import JobRecord
from hf_genome.inference.shards import Plan, Shard
from hf_genome.inference.work import JOURNAL, Draft, SavedWork
from hf_genome.io.fingerprints import file_fingerprint
from hf_genome.io.output import atomic_file, is_stream, naming_write_errors

RECEIPT_ENDING = ".job.json"


def receipt_of(calls: Path) -> Path:
    """A finished shard, or a finished run that was given --resume, keeps its record here."""
    return calls.with_name(calls.name + RECEIPT_ENDING)


def listed_files(calls: Path, receipt: JobRecord) -> list[Path]:
    return [calls, *(calls.parent / name for name in list(receipt.files)[1:])]


def changed_file(files: Sequence[Path], receipt: JobRecord) -> Path | None:
    pairs = zip(files, receipt.files.values(), strict=False)
    return next((path for path, mark in pairs if not path.is_file() or file_fingerprint(path) != mark), None)


class Results(abc.ABC):
    """`hidden` is the start of the names of the folders that unfinished work lies in."""

    def __init__(
        self, path: Path, hidden: Path, drafts: Sequence[Draft], new_tally: Callable[[], Any]
    ) -> None:
        self.path, self.drafts, self.new_tally = path, drafts, new_tally
        self.work_folder, self.shares_folder = Path(f"{hidden}.partial"), Path(f"{hidden}.shares")

    def named_in(self, job: JobRecord) -> JobRecord:
        """The job, with the outputs' formats among its settings."""
        formats = " and ".join(draft.kind for draft in self.drafts)
        return dataclasses.replace(job, settings=job.settings | {"outputs": formats})

    @abc.abstractmethod
    def finished(self) -> JobRecord | None:
        """The job whose results are there, if that is known."""

    @abc.abstractmethod
    def publish(self, work: SavedWork, plan: Plan) -> str:
        """Turn complete drafts into results, or finish doing so. Gives the closing lines."""

    def raise_problem(self) -> None:  # noqa: B027
        """Raises if the results stand, but are not all that was asked for."""

    def share(self, shard: Shard) -> "FileResults":
        """Where one of a launcher's processes puts its part."""
        calls, *table = (
            self.shares_folder / f"{shard.number}-of-{shard.total}.{kind}" for _, kind in self.drafts
        )
        return FileResults(calls, self.drafts[0].kind, next(iter(table), None), self.new_tally)


class FileResults(Results):
    """Calls of one `kind`, and perhaps a table."""

    def __init__(
        self, calls: Path | None, kind: str, table: Path | None, new_tally: Callable[[], Any]
    ) -> None:
        calls = calls or Path("-")
        self.outputs, place = [calls, *filter(None, [table])], calls.resolve()
        drafts = [Draft(f"calls.{kind}", kind)]
        if table:
            drafts.append(Draft(f"table.{table_kind(table)}", table_kind(table)))
        super().__init__(calls, place.parent / f".{place.name[:200]}", drafts, new_tally)

    @property
    def has_streams(self) -> bool:
        return any(map(is_stream, self.outputs))

    def check(self, plan: Plan) -> None:
        """What can be refused before a model is loaded."""
        if self.has_streams:
            if plan.resume or plan.processes > 1:
                needs = "--resume needs" if plan.resume else f"{plan.processes} processes (WORLD_SIZE) need"
                raise InputError(
                    f"{needs} files to write to, not standard output or a pipe. Name them, as with -o."
                )
            return
        receipt = self.finished() if plan.is_sharded else None
        if receipt and receipt.shard.total == plan.shard.total and receipt.shard != plan.shard:
            raise InputError(f"{self.path}: holds shard {receipt.shard}. Give each shard its own output.")

    def finished(self) -> JobRecord | None:
        receipt = None if (self.work_folder / JOURNAL).exists() else JobRecord.load(receipt_of(self.path))
        return receipt if receipt and not changed_file(self.outputs, receipt) else None

    def publish(self, work: SavedWork, plan: Plan) -> str:
        places = [
            draft if draft.exists() else output
            for draft, output in zip(work.paths, self.outputs, strict=True)
        ]
        if [place.stat().st_size for place in places if place.exists()] != work.record.sizes:
            raise InputError(f"{work.folder}: its files were changed. Leave out --resume to start afresh.")
        if plan.is_sharded or plan.resume:  # It counts only once the files match it.
            names = (os.path.relpath(output, self.path.parent) for output in self.outputs)
            files = dict(zip(names, map(file_fingerprint, places), strict=True))
            receipt = receipt_of(work.paths[0])  # Among the drafts, where what a kill leaves is cleared away.
            dataclasses.replace(work.record, files=files).save(receipt)
            _move(receipt, receipt_of(self.path))
        else:
            receipt_of(self.path).unlink(missing_ok=True)
        for draft, output in zip(
            work.paths, self.outputs, strict=True
        ):  # A table never stands without its calls.
            if draft.exists():
                _move(draft, output)
        return work.resumed(self.new_tally()).describe()


def table_kind(table: Path) -> str:
    return "tsv.gz" if table.suffix.lower() == ".gz" else "tsv"


def _move(draft: Path, output: Path) -> None:
    with naming_write_errors(output):
        try:
            draft.replace(output.resolve())
        except OSError as error:
            if error.errno != errno.EXDEV:
                raise
            with draft.open("rb") as source, atomic_file(output) as target:
                shutil.copyfileobj(source, target)
