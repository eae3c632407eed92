"""FAST5, with one read or many, compressed with gzip or VBZ."""

import contextlib
import functools
from collections import ChainMap
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import h5py
import numpy as np
import vbz_h5py_plugin  # noqa: F401 (importing it registers the filter)

from hf_genome.errors import InputError
from hf_genome.io.signal_files.records import UNDECODABLE, Contents, RandomAccess, run_from_tags
from hf_genome.signals.read import ReadInfo, RunInfo, SignalRead, to_picoamperes

_FAILURES = OSError, KeyError, ValueError, TypeError, RuntimeError, ArithmeticError


class _Place(NamedTuple):
    """The groups that hold a read's signal and its tags, and its id if it records none."""

    raw: str
    tags: str
    default_id: str


def survey(path: Path) -> Contents:
    contents, runs = Contents(), dict[tuple, RunInfo]()
    with _opened(path) as file:
        for place in _places(path, file):
            with contextlib.suppress(*_FAILURES):  # Reading will count it as undecodable.
                contents.reads[_run(file[place.tags], runs)] += 1
    return contents


def catalogue(path: Path) -> list[tuple[str, int]]:
    with _opened(path) as file:
        return [(_read_id(file, place), _samples(file, place)) for place in _places(path, file)]


def read(path: Path, barcode: str, wanted: Callable[[str], bool], first: int = 0) -> Iterator[SignalRead]:
    with _opened(path) as file:
        yield from _reads(path, barcode, file, _places(path, file)[first:], wanted)


def read_part(path: Path, barcode: str, first: int, part: int, parts: int) -> list[SignalRead]:
    """One of `parts` equal shares of the file's reads. For a worker process, as it remembers the file."""
    with _opened(path) as file:
        places = _places(path, file) if parts == 1 else _remembered_places(path)
        share = places[max(len(places) * part // parts, first) : len(places) * (part + 1) // parts]
        return list(_reads(path, barcode, file, share, lambda _: True))


@functools.lru_cache(maxsize=1)
def _remembered_places(path: Path) -> list[_Place]:
    with _opened(path) as file:
        return _places(path, file)


def _reads(
    path: Path, barcode: str, file: h5py.File, places: list[_Place], wanted: Callable[[str], bool]
) -> Iterator[SignalRead]:
    runs: dict[tuple, RunInfo] = {}
    for place in places:
        read_id = _read_id(file, place)
        if not wanted(read_id):
            continue
        try:
            raw, tags = file[place.raw], file[place.tags]
            channel = _number(tags["channel_id"].attrs.get("channel_number"))
            numbers = [_number(raw.attrs.get(name)) for name in ("start_mux", "read_number", "start_time")]
            info = ReadInfo(read_id, path, _run(tags, runs), barcode, channel, *numbers)
            result = SignalRead(info=info, signal=_signal(file, place))
        except _FAILURES:
            result = SignalRead(info=ReadInfo(read_id, path, barcode=barcode), problem=UNDECODABLE)
        yield result


class Access(RandomAccess):
    def read_ids(self, path: Path) -> list[str]:
        with _opened(path) as file:
            return [_read_id(file, place) for place in _places(path, file)]

    def signals(self, path: Path, read_ids: Sequence[str]) -> Iterator[tuple[str, np.ndarray]]:
        with _opened(path) as file:
            places = {read_id: _own_group(f"read_{read_id}") for read_id in read_ids}
            if not all(place.tags in file for place in places.values()):
                places = {_read_id(file, place): place for place in _places(path, file)}
            for read_id in read_ids:
                with contextlib.suppress(*_FAILURES):
                    yield read_id, _signal(file, places[read_id])


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[h5py.File]:
    try:
        with h5py.File(path, "r", locking=False) as file:  # Locks fail on many cluster file systems.
            yield file
    except (OSError, RuntimeError, KeyError) as error:
        raise InputError(
            f"{path}: truncated, damaged or not a FAST5 file. Copy it again, or remove it."
        ) from error


def _places(path: Path, file: h5py.File) -> list[_Place]:
    if "Raw/Reads" in file:
        names = list(file["Raw/Reads"])
        default_ids = [path.stem] if len(names) == 1 else [f"{path.stem}_{name}" for name in names]
        return [
            _Place(f"Raw/Reads/{name}", "UniqueGlobalKey", own)
            for name, own in zip(names, default_ids, strict=True)
        ]
    places = [_own_group(name) for name in file if name.startswith("read_")]
    if not places and (len(file) or "file_version" not in file.attrs):
        raise InputError(
            f"{path}: an HDF5 file with no raw reads. Bulk and events-only FAST5 cannot be called."
        )
    return places


def _own_group(name: str) -> _Place:
    return _Place(f"{name}/Raw", name, name.removeprefix("read_"))


def _read_id(file: h5py.File, place: _Place) -> str:
    try:
        return _text(file[place.raw].attrs["read_id"]) or place.default_id
    except _FAILURES:
        return place.default_id


def _samples(file: h5py.File, place: _Place) -> int:
    try:
        return len(file[f"{place.raw}/Signal"])
    except _FAILURES:
        return 0


def _signal(file: h5py.File, place: _Place) -> np.ndarray:
    channel = file[f"{place.tags}/channel_id"].attrs
    scale = float(channel["range"]) / float(channel["digitisation"])
    return to_picoamperes(file[f"{place.raw}/Signal"][:], channel["offset"], scale)


def _run(tags: h5py.Group, known: dict[tuple, RunInfo]) -> RunInfo:
    """Reading the tags is slow, so it is done once for each run in a file."""
    sample_rate = float(tags["channel_id"].attrs["sampling_rate"])
    run_id = _text(tags["tracking_id"].attrs.get("run_id", "")) if "tracking_id" in tags else ""
    if (run_id, sample_rate) not in known:
        values = ChainMap(*(tags[name].attrs for name in ("tracking_id", "context_tags") if name in tags))
        known[run_id, sample_rate] = run_from_tags(lambda name: _text(values.get(name, "")), sample_rate)
    return known[run_id, sample_rate]


def _text(value: object) -> str:
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


def _number(value: object) -> int | None:
    text = _text(value)
    return int(text) if text.isdigit() else None
