"""POD5."""

import contextlib
import itertools
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from uuid import UUID

import numpy as np
import pod5
import pyarrow

from hf_genome.errors import InputError
from hf_genome.io.signal_files.records import UNDECODABLE, Contents, RandomAccess
from hf_genome.signals.read import ReadInfo, RunInfo, SignalRead, to_picoamperes

# The file is memory-mapped, and its pages count as ours until it is closed.
SAMPLES_PER_OPENING = 100_000_000
BATCHES_PER_OPENING = 200

_FAILURES = (
    RuntimeError,
    OSError,
    ValueError,
    LookupError,
    pyarrow.ArrowException,
    pod5.api_utils.Pod5ApiException,
)


def survey(path: Path) -> Contents:
    contents = Contents()
    with _opened(path) as reader:
        runs = _runs(reader)
        for index in range(reader.batch_count):
            for entry in reader.get_batch(index).columns.run_info.value_counts().to_pylist():
                contents.reads[runs[entry["values"]]] += entry["counts"]
    return contents


def catalogue(path: Path) -> Iterator[tuple[str, int]]:
    with _opened(path) as reader:
        batches = reader.batch_count
    for start in range(0, batches, BATCHES_PER_OPENING):
        with _opened(path) as reader:
            for batch in map(reader.get_batch, range(start, min(start + BATCHES_PER_OPENING, batches))):
                read_ids = pod5.format_read_ids(batch.read_id_column)
                yield from zip(read_ids, batch.columns.num_samples.to_numpy().tolist(), strict=True)


def read(path: Path, barcode: str, wanted: Callable[[str], bool], first: int = 0) -> Iterator[SignalRead]:
    with contextlib.ExitStack() as opening:
        reader = opening.enter_context(_opened(path))
        runs, mapped = _runs(reader), 0
        for index in range(reader.batch_count):
            batch = reader.get_batch(index)
            passed, first = first, max(first - batch.num_reads, 0)
            if passed >= batch.num_reads:
                continue
            rows = itertools.islice(enumerate(_rows(batch)), passed, None)
            for row, (read_id, run_id, offset, scale, *numbers) in rows:
                info = ReadInfo(str(UUID(bytes=read_id)), path, runs[run_id], barcode, *numbers)
                if not wanted(info.read_id):
                    continue
                if mapped > SAMPLES_PER_OPENING:
                    opening.close()
                    reader, mapped = opening.enter_context(_opened(path)), 0
                    batch = reader.get_batch(index)
                try:
                    raw = batch.get_read(row).signal
                except _FAILURES:
                    yield SignalRead(info=info, problem=UNDECODABLE)
                else:
                    mapped += len(raw)
                    yield SignalRead(info=info, signal=to_picoamperes(raw, offset, scale))


class Access(RandomAccess):
    def read_ids(self, path: Path) -> Iterator[str]:
        with _opened(path) as reader:
            for index in range(reader.batch_count):
                yield from pod5.format_read_ids(reader.get_batch(index).read_id_column)

    def signals(self, path: Path, read_ids: Sequence[str]) -> Iterator[tuple[str, np.ndarray]]:
        with _opened(path) as reader:
            for record in reader.reads(selection=read_ids):
                with contextlib.suppress(*_FAILURES):
                    calibration = record.calibration
                    yield (
                        str(record.read_id),
                        to_picoamperes(record.signal, calibration.offset, calibration.scale),
                    )


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[pod5.Reader]:
    try:
        with pod5.Reader(path) as reader:
            yield reader
    except InputError:
        raise
    except _FAILURES as error:
        if ".tmp_pod5" in str(error):
            remedy = "Run from a writable folder, or update it with `pod5 update`"
            raise InputError(
                f"{path}: pod5 upgrades this old file in the current folder. {remedy}."
            ) from error
        raise InputError(
            f"{path}: truncated, damaged or not a POD5 file. Copy it again, or try `pod5 recover`."
        ) from error


def _rows(batch: pod5.ReadRecordBatch) -> Iterator[tuple]:
    """By column, which is several times faster than asking each record."""
    columns = batch.columns
    wanted = (
        *(columns.read_id, columns.run_info, columns.calibration_offset, columns.calibration_scale),
        *(columns.channel_32bit, columns.well, columns.read_number, columns.start),
    )
    return zip(*(column.to_pylist() for column in wanted), strict=True)


def _runs(reader: pod5.Reader) -> dict[str, RunInfo]:
    runs = {}
    for run in reader.run_info_table.read_all().to_pylist():
        context = dict(run["context_tags"])
        runs[run["acquisition_id"]] = RunInfo(
            run_id=run["acquisition_id"],
            sample_rate=run["sample_rate"],
            flow_cell_product=run["flow_cell_product_code"] or context.get("flowcell_type", ""),
            kit=run["sequencing_kit"],
            experiment_type=context.get("experiment_type", ""),
            flow_cell_id=run["flow_cell_id"],
            device=run["system_name"] or run["sequencer_position"],
            sample_id=run["sample_id"],
            start_time=run["acquisition_start_time"],
            barcoding_kits=context.get("barcoding_kits", ""),
        )
    return runs
