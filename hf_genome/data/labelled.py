"""Labelled sequences as a file or a dataset gives them, with the labels still as text."""

import dataclasses
import logging
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from hf_genome.errors import InputError, brief_cause
from hf_genome.io.genome import Genome
from hf_genome.io.intervals import Interval, IntervalTable
from hf_genome.io.sequence_tables import (
    Columns,
    SequenceRow,
    check_dna,
    holds_intervals,
    interval_rows,
    sequence_rows,
)
from hf_genome.io.tables import Text

logger = logging.getLogger(__name__)

SPLIT_NAMES = {"train": ["train"], "validation": ["validation", "dev", "valid", "val"], "test": ["test"]}


@dataclasses.dataclass
class TextRows:
    """`cells` has each label column's text. `classes` are those that a dataset declares, in its order."""

    source: str
    lines: list[int]
    sequences: list[str]
    cells: dict[str, list[str]]
    intervals: list[Interval] = dataclasses.field(default_factory=list)
    classes: list[str] = dataclasses.field(default_factory=list)
    unit: str = "line"

    @classmethod
    def collect(cls, source: str, rows: Iterable[SequenceRow], unit: str = "line") -> "TextRows":
        own = cls(source, [], [], {}, unit=unit)
        for row in rows:
            own.lines.append(row.line)
            own.sequences.append(row.sequence)
            if len(own.lines) == 1:
                own.cells = {name: [] for name in row.labels}
            for name, cells in own.cells.items():
                cells.append(row.labels.get(name, ""))
        if not own.lines:
            raise InputError(f"{source}: has no rows.")
        return own

    def where(self, row: int) -> str:
        return f"{self.source}: {self.unit} {self.lines[row]}"


def read_file(path: Path, genome: Genome | None, columns: Columns) -> TextRows:
    text = Text(path)
    if genome is None or not holds_intervals(text, columns, genome.lengths):
        return TextRows.collect(str(path), sequence_rows(text, columns))
    table = IntervalTable(text, genome.lengths, skip_absent=True)
    pairs = list(interval_rows(table, genome, columns))
    if table.absent:
        logger.warning("%s: left out %d rows on contigs that %s lacks.", path, table.absent, genome.path)
    rows = TextRows.collect(str(path), (row for row, _ in pairs))
    rows.intervals = [interval for _, interval in pairs]
    return rows


def read_dataset(name: str, config_name: str | None, columns: Columns) -> dict[str, TextRows]:
    """Those of the splits train, validation and test that it has."""
    import datasets  # It takes a second, which a run on files need not wait for.

    try:
        is_saved = any(Path(name, file).is_file() for file in ("dataset_dict.json", "state.json"))
        loaded = datasets.load_from_disk(name) if is_saved else datasets.load_dataset(name, config_name)
    except Exception as error:  # It lets the errors of its readers and its HTTP library through.
        raise InputError(f"{name}: cannot be loaded as a dataset: {brief_cause(error)}.") from error
    parts = loaded if isinstance(loaded, dict) else {"train": loaded}
    if "train" not in parts:
        raise InputError(f"{name}: has no split named train, only {', '.join(parts)}.")
    splits = {}
    for split, names in SPLIT_NAMES.items():
        if own := next((own for own in names if own in parts), None):
            splits[split] = _dataset_rows(parts[own], f"{name} ({own})", columns)
    if "test" in splits and not any(map(any, splits["test"].cells.values())):
        logger.warning("%s has no labels, so it is left out.", splits.pop("test").source)
    return splits


def _dataset_rows(dataset: Any, source: str, columns: Columns) -> TextRows:
    headings = dataset.column_names
    sequence = columns.find_sequence(headings, source)
    taken = [sequence, columns.find_id(headings, source)]
    labels = {name: headings[at] for name, at in columns.find_labels(headings, source, taken).items()}
    features = {name: dataset.features[heading] for name, heading in labels.items()}
    classes = {name: getattr(getattr(own, "feature", own), "names", []) for name, own in features.items()}

    def rows() -> Iterator[SequenceRow]:
        for number, row in enumerate(dataset.select_columns([headings[sequence], *labels.values()])):
            bases = check_dna(str(row[headings[sequence]] or ""), f"{source}: row {number}")
            cells = {name: _as_text(row[heading], classes[name]) for name, heading in labels.items()}
            yield SequenceRow(number, "", bases, cells)

    collected = TextRows.collect(source, rows(), "row")
    collected.classes = next(iter(classes.values())) if len(classes) == 1 else []
    return collected


def _as_text(value: Any, classes: list[str]) -> str:
    if isinstance(value, list | np.ndarray):
        return f"[{','.join(_as_text(part, classes) or '-100' for part in value)}]"
    if value is None or (classes and value < 0):
        return ""
    return classes[value] if classes else str(value).strip()
