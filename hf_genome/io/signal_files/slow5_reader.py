"""SLOW5 and BLOW5. No index is needed, and none is written."""

import contextlib
import functools
import pickle
import subprocess
import sys
import time
from collections.abc import Callable, Generator, Iterator
from pathlib import Path
from typing import Any

from hf_genome.errors import InputError
from hf_genome.io.signal_files.records import UNDECODABLE, Contents, run_from_tags
from hf_genome.io.signal_files.slow5_layout import read_header, record_ends
from hf_genome.signals.read import ReadInfo, RunInfo, SignalRead, to_picoamperes

COUNTING_SECONDS = 2  # The format stores no count, so in a large file it is estimated from the first part.

_DECODER = Path(__file__).with_name("slow5_decoder.py")


def survey(path: Path) -> Contents:
    """Which group a read is in is only known by decoding it, so reads are shared evenly among the groups."""
    with path.open("rb") as file:
        groups = read_header(path, file)
        count, exact, deadline = 0, len(groups) == 1, time.monotonic() + COUNTING_SECONDS
        for count, end in enumerate(record_ends(path, file), 1):
            if time.monotonic() > deadline:
                count, exact = count * path.stat().st_size // end, False
                break
    contents = Contents(exact=exact)
    for index, tags in enumerate(groups if count else []):
        rate = tags.get("sample_frequency", "")
        run = _run(tags, int(rate) if rate.isdigit() else _first_sample_rate(path))
        contents.reads[run] += (count + index) // len(groups)
    return contents


def read(path: Path, barcode: str, wanted: Callable[[str], bool]) -> Generator[SignalRead, None, None]:
    with path.open("rb") as file, _decoded(path) as next_record:
        groups = read_header(path, file)
        run_of = functools.cache(lambda group, rate: _run(groups[group], rate))
        for number, _ in enumerate(record_ends(path, file), 1):
            record = next_record()
            if record is None or record["read_group"] >= len(groups) or not record["digitisation"]:
                info = ReadInfo(f"{path.stem}_record_{number}", path, barcode=barcode)
                if wanted(info.read_id):
                    yield SignalRead(info=info, problem=UNDECODABLE)
            elif wanted(record["read_id"]):
                texts = [
                    str(record.get(name))
                    for name in ("channel_number", "start_mux", "read_number", "start_time")
                ]
                numbers = [int(text) if text.isdigit() else None for text in texts]
                run = run_of(record["read_group"], record["sampling_rate"])
                signal = to_picoamperes(
                    record["signal"], record["offset"], record["range"] / record["digitisation"]
                )
                yield SignalRead(
                    info=ReadInfo(record["read_id"], path, run, barcode, *numbers), signal=signal
                )


def _run(tags: dict[str, str], sample_rate: float) -> RunInfo:
    return run_from_tags(lambda name: tags.get(name, ""), sample_rate)


def _first_sample_rate(path: Path) -> int:
    with contextlib.closing(read(path, "", lambda _: True)) as reads:
        return next((read.info.run.sample_rate for read in reads if not read.problem), 0)


@contextlib.contextmanager
def _decoded(path: Path) -> Iterator[Callable[[], dict[str, Any] | None]]:
    command = [sys.executable, "-P", str(_DECODER), str(path.absolute())]
    with subprocess.Popen(
        command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    ) as child:

        def next_record() -> dict[str, Any] | None:
            assert child.stdout is not None
            try:
                return pickle.load(child.stdout)
            except (EOFError, pickle.UnpicklingError) as error:
                raise InputError(
                    f"{path}: damaged, as the SLOW5 library crashed on it. Copy it again."
                ) from error

        try:
            yield next_record
        finally:
            child.kill()
