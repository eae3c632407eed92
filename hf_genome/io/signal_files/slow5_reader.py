"""SLOW5 and BLOW5. No index is needed, and none is left beside the file."""

import contextlib
import functools
import itertools
import shutil
import time
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from hf_genome.errors import InputError
from hf_genome.io.signal_files.records import UNDECODABLE, Contents, RandomAccess, run_from_tags
from hf_genome.io.signal_files.slow5_layout import excerpts, read_header, record_head, record_spans
from hf_genome.io.signal_files.workers import Worker, worker_count
from hf_genome.signals.read import ReadInfo, RunInfo, SignalRead, to_picoamperes

COUNTING_SECONDS = 2  # The format stores no count, so in a large file it is estimated from the first part.

_DECODER = str(Path(__file__).with_name("slow5_decoder.py"))


def survey(path: Path) -> Contents:
    """Which group a read is in is only known by decoding it, so reads are shared evenly among the groups."""
    with path.open("rb") as file:
        groups = read_header(path, file)
        count, exact, deadline = 0, len(groups) == 1, time.monotonic() + COUNTING_SECONDS
        for count, span in enumerate(record_spans(path, file), 1):
            if time.monotonic() > deadline:
                count, exact = count * path.stat().st_size // span.stop, False
                break
    contents = Contents(exact=exact)
    for index, tags in enumerate(groups if count else []):
        rate = tags.get("sample_frequency", "")
        run = _run(tags, int(rate) if rate.isdigit() else _first_sample_rate(path))
        contents.reads[run] += (count + index) // len(groups)
    return contents


def catalogue(path: Path) -> Iterator[tuple[str, int]]:
    with path.open("rb") as file:
        read_header(path, file)
        for number, span in enumerate(record_spans(path, file)):
            yield record_head(path, file, span) or (_stand_in_id(path, number), 0)


def read(
    path: Path, barcode: str, wanted: Callable[[str], bool], first: int = 0
) -> Generator[SignalRead, None, None]:
    with path.open("rb") as file, contextlib.closing(_records_from(path, first)) as records:
        groups = read_header(path, file)
        run_of = functools.cache(lambda group, rate: _run(groups[group], rate))
        for number, span, record in records:
            if record is None or record["read_group"] >= len(groups) or not record["digitisation"]:
                info = ReadInfo(_stand_in_id(path, number), path, barcode=barcode)
                head = record_head(path, file, span)
                if wanted(head[0] if head else info.read_id):  # As in the catalogue.
                    yield SignalRead(info=info, problem=UNDECODABLE)
            elif wanted(record["read_id"]):
                texts = [
                    str(record.get(name))
                    for name in ("channel_number", "start_mux", "read_number", "start_time")
                ]
                numbers = [int(text) if text.isdigit() else None for text in texts]
                run = run_of(record["read_group"], record["sampling_rate"])
                info = ReadInfo(record["read_id"], path, run, barcode, *numbers)
                yield SignalRead(info=info, signal=_signal(record))


def _stand_in_id(path: Path, number: int) -> str:
    return f"{path.stem}_record_{number + 1}"


def _run(tags: dict[str, str], sample_rate: float) -> RunInfo:
    return run_from_tags(lambda name: tags.get(name, ""), sample_rate)


def _first_sample_rate(path: Path) -> int:
    with contextlib.closing(read(path, "", lambda _: True)) as reads:
        return next((read.info.run.sample_rate for read in reads if not read.problem), 0)


def _records_from(path: Path, first: int) -> Generator[tuple[int, range, Any], None, None]:
    """Each record's number, bytes and fields. pyslow5 cannot seek, so a later start takes excerpts."""
    with path.open("rb") as file, contextlib.ExitStack() as stack:
        read_header(path, file)
        header_bytes, numbers = file.tell(), itertools.count(first)
        spans = itertools.islice(record_spans(path, file), first, None)
        parts: Iterable[tuple[Path, Iterable[range]]] = [(path, spans)]
        if first:
            parts = stack.enter_context(contextlib.closing(excerpts(path, header_bytes, spans)))
        for source, own_spans in parts:
            with contextlib.closing(_records(path, source)) as records:
                for span, record in zip(own_spans, records, strict=False):
                    yield next(numbers), span, record


def _records(path: Path, source: Path) -> Generator[Any, None, None]:
    """Decoded by several threads up to the first bad record, and from there one at a time. It never ends."""
    name, done, threads = str(source.absolute()), 0, worker_count()
    if threads > 1:
        with contextlib.closing(Worker(_DECODER)) as decoder, contextlib.suppress(InputError):
            for record in itertools.takewhile(bool, decoder.ask(path, "records_in_threads", name, threads)):
                yield record
                done += 1
    with contextlib.closing(Worker(_DECODER)) as decoder:
        yield from itertools.islice(decoder.ask(path, "every_record", name), done, None)


class Access(RandomAccess):
    """pyslow5 writes its index beside the name that it is given, so it is given a link in `scratch`."""

    def __init__(self, scratch: Path) -> None:
        super().__init__(scratch)
        self._decoder, self._links = Worker(_DECODER), dict[Path, str]()

    def read_ids(self, path: Path) -> list[str]:
        link, index = self.scratch / f"{len(self._links)}{path.suffix.lower()}", Path(f"{path}.idx")
        link.symlink_to(path.absolute())
        if index.is_file() and index.stat().st_mtime >= path.stat().st_mtime:
            shutil.copyfile(index, f"{link}.idx")
        self._links[path] = str(link)
        found = next(self._decoder.ask(path, "read_ids", str(link)))
        if not found and survey(path).reads.total():
            raise InputError(
                f"{path}: cannot be indexed, as it is damaged or repeats a read id. Copy it again."
            )
        return found

    def signals(self, path: Path, read_ids: Sequence[str]) -> Iterator[tuple[str, np.ndarray]]:
        records = self._decoder.ask(path, "records", self._links[path], list(read_ids))
        for read_id, record in list(zip(read_ids, records, strict=False)):
            if record is not None and record["digitisation"]:
                yield read_id, _signal(record)

    def close(self) -> None:
        self._decoder.close()


def _signal(record: dict[str, Any]) -> np.ndarray:
    return to_picoamperes(record["signal"], record["offset"], record["range"] / record["digitisation"])
