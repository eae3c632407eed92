"""What the reader of each format provides."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Protocol

import numpy as np

from hf_genome.signals.read import RunInfo, SignalRead

UNDECODABLE = "undecodable"


@dataclass
class Contents:
    """How many reads a file holds of each run. A very large SLOW5 file's counts are not exact."""

    reads: Counter[RunInfo] = field(default_factory=Counter)
    exact: bool = True


class RandomAccess(ABC):
    """Finds reads by id in the files of one format. It may keep what it needs in the `scratch` folder."""

    def __init__(self, scratch: Path) -> None:
        self.scratch = scratch

    @abstractmethod
    def read_ids(self, path: Path) -> Iterable[str]: ...

    @abstractmethod
    def signals(self, path: Path, read_ids: Sequence[str]) -> Iterator[tuple[str, np.ndarray]]:
        """Picoamperes by id, in any order. A read that cannot be decoded is left out."""

    def close(self) -> None:  # noqa: B027 (most formats hold nothing open)
        """Release whatever is held between calls."""


class Reader(Protocol):
    """A module for one format. It raises `InputError` if a file as a whole is unusable."""

    Access: type[RandomAccess]

    def survey(self, path: Path) -> Contents: ...

    def catalogue(self, path: Path) -> Iterable[tuple[str, int]]:
        """Each read's id and number of samples, in the order of `read`, and without decoding its signal."""

    def read(
        self, path: Path, barcode: str, wanted: Callable[[str], bool], first: int = 0
    ) -> Iterator[SignalRead]:
        """The reads before number `first` are passed over, undecoded."""


def run_from_tags(tag: Callable[[str], str], sample_rate: float) -> RunInfo:
    """From MinKNOW's tracking and context tags, which FAST5 and SLOW5 keep under the same names."""
    return RunInfo(
        run_id=tag("run_id"),
        sample_rate=round(sample_rate),
        flow_cell_product=tag("flow_cell_product_code") or tag("flowcell_type"),
        kit=tag("sequencing_kit"),
        experiment_type=tag("experiment_type") or tag("experiment_kit"),
        flow_cell_id=tag("flow_cell_id"),
        device=tag("device_id"),
        sample_id=tag("sample_id"),
        start_time=_parse_time(tag("exp_start_time")),
        barcoding_kits=tag("barcoding_kits"),
    )


def _parse_time(text: str) -> datetime | None:
    """ISO 8601 or, before 2017, seconds since 1970."""
    try:
        time = datetime.fromtimestamp(int(text), UTC) if text.isdigit() else datetime.fromisoformat(text)
    except (ValueError, OverflowError, OSError):
        return None
    return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)
