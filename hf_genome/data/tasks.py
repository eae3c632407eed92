"""What a model is to predict, and how label cells become its targets."""

import dataclasses
import re
from collections.abc import Callable, Iterator
from typing import TypeVar

import numpy as np

from hf_genome.data.labelled import TextRows
from hf_genome.errors import InputError
from hf_genome.io.tables import as_number, class_name, list_columns, shortened

BINARY, MULTI_CLASS, MULTI_LABEL = "binary", "multi-class", "multi-label"
REGRESSION, PER_BASE = "regression", "per-base"
KINDS = BINARY, MULTI_CLASS, MULTI_LABEL, REGRESSION, PER_BASE
UNLABELLED = -100

MISSING = {"", "NA", "N/A", "#N/A", "NaN", "nan", "NULL", "null"}
FLAGS = {"0": 0.0, "1": 1.0, "false": 0.0, "true": 1.0, "no": 0.0, "yes": 1.0}

Value = TypeVar("Value")


def as_flag(text: str) -> float | None:
    return FLAGS.get(class_name(text).lower())


def list_parts(cell: str) -> list[str]:
    """Of `a;b`, `a|b`, `a,b` or `['a', 'b']`. Spaces divide only numbers."""
    inner = cell[1:-1] if cell[:1] + cell[-1:] in ("[]", "()") else cell
    parts = [own for part in re.split("[,;|]", inner) if (own := part.strip(" '\""))]
    words = parts[0].split() if len(parts) == 1 else []
    return words if len(words) > 1 and None not in map(as_number, set(words)) else parts


def base_parts(cell: str) -> list[str]:
    """A character for each base, or else a list."""
    if not re.search(r"[\s,;|]", cell):
        return list(cell)
    return re.findall(r"[^\s,;|'\"\[\]]+", cell)


@dataclasses.dataclass(frozen=True)
class Task:
    """`names` has one for each of the model's outputs.

    Multi-label cells either list the names that apply (`lists_names`), or give a flag for every name.
    A regression's targets are standardised by `mean` and `scale`.
    """

    kind: str
    names: list[str]
    lists_names: bool = False
    has_decimal_commas: bool = False
    mean: np.ndarray | float = 0.0
    scale: np.ndarray | float = 1.0

    @property
    def problem_type(self) -> str:
        """As transformers names it."""
        own = {MULTI_LABEL: "multi_label_classification", REGRESSION: "regression"}
        return own.get(self.kind, "single_label_classification")

    def __str__(self) -> str:
        noun = {MULTI_LABEL: "labels", REGRESSION: "targets"}.get(self.kind, "classes")
        return f"{self.kind}, with the {noun} {list_columns(self.names)}"

    def standardised(self, rows: TextRows) -> "Task":
        if self.kind != REGRESSION:
            return self
        values = self._values(rows)
        if not (spread := np.ptp(values, axis=0)).all():
            raise InputError(f"{rows.source}: {self.names[spread.argmin()]!r} is the same in every row.")
        return dataclasses.replace(self, mean=values.mean(0), scale=values.std(0))

    def targets(self, rows: TextRows) -> np.ndarray:
        """[rows] classes, [rows, names] flags or values, or for per-base labels an array for each row."""
        if self.kind == REGRESSION or (self.kind == MULTI_LABEL and not self.lists_names):
            return ((self._values(rows) - self.mean) / self.scale).astype(np.float32)
        if len(rows.cells) != 1:
            raise InputError(f"{rows.source}: needs one column of labels. Name it with --label_columns.")
        [cells], numbers = rows.cells.values(), {name: number for number, name in enumerate(self.names)}
        if self.kind == PER_BASE:
            numbers[str(UNLABELLED)] = UNLABELLED
        expected = f"one of the training rows' labels, {list_columns(self.names)}"

        def classes(row: int, parts: list[str]) -> Iterator[int]:
            return _convert(parts, lambda part: numbers.get(class_name(part)), expected, rows, row)

        if self.kind == MULTI_LABEL:
            flags = np.zeros((len(cells), len(self.names)), np.float32)
            for row, cell in enumerate(cells):
                flags[row, list(classes(row, list_parts(cell)))] = 1
            return flags
        if self.kind != PER_BASE:
            return np.array([next(classes(row, [cell])) for row, cell in enumerate(cells)], np.int64)
        tracks = np.empty(len(cells), object)
        for row, (cell, sequence) in enumerate(zip(cells, rows.sequences, strict=True)):
            if len(parts := base_parts(cell)) != len(sequence):
                raise InputError(f"{rows.where(row)} has {len(parts):,} labels for {len(sequence):,} bases.")
            tracks[row] = np.fromiter(classes(row, parts), np.int16)
        return tracks

    def _values(self, rows: TextRows) -> np.ndarray:
        convert, expected = (as_number, "a number") if self.kind == REGRESSION else (as_flag, "0 or 1")
        values = np.empty((len(rows.sequences), len(self.names)))
        if not rows.cells:
            raise InputError(f"{rows.source}: has no column of labels. Name it with --label_columns.")
        for row, cells in enumerate(zip(*rows.cells.values(), strict=True)):
            parts = [cell.replace(",", ".") for cell in cells] if self.has_decimal_commas else list(cells)
            if len(parts) == 1 and (len(self.names) > 1 or parts[0].startswith("[")):
                parts = list_parts(parts[0])
            if len(parts) != len(self.names):
                raise InputError(f"{rows.where(row)} has {len(parts)} labels, not {len(self.names)}.")
            values[row] = list(_convert(parts, convert, expected, rows, row))
        return values


def _convert(
    parts: list[str], convert: Callable[[str], Value | None], expected: str, rows: TextRows, row: int
) -> Iterator[Value]:
    for part in parts:
        if (value := convert(part)) is not None:
            yield value
        elif part in MISSING:
            raise InputError(f"{rows.where(row)} lacks a label. Fill it in, or remove the row.")
        else:
            raise InputError(f"{rows.where(row)} has the label {shortened(part)}, which is not {expected}.")
