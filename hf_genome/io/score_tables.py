"""Tables of numbers with a row for each sequence, or for each base."""

import contextlib
import itertools
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from pathlib import Path

import numpy as np

from hf_genome.errors import InputError
from hf_genome.io.output import is_stream, text_writer

# transformers' names for what a head was trained to do.
SINGLE_LABEL, MULTI_LABEL = "single_label_classification", "multi_label_classification"
REGRESSION = "regression"

TABLE_SUFFIXES = ".tsv", ".tsv.gz"
NUMBER_FORMAT = "%.7g"

# Takes a sequence's id, the position of the first row's base (or 0), and [rows, columns].
WriteRows = Callable[[str, int, np.ndarray], None]

_BREAKS_A_ROW = re.compile(r"[\x00-\x1f\x7f\x85\u2028\u2029]")
_STARTS_A_FORMULA = re.compile(r"(?![-+][\d.]*$) *[-+=@]")


def text_cell(text: str) -> str:
    """As one cell on one line, which a spreadsheet will not evaluate."""
    text = _BREAKS_A_ROW.sub(lambda match: match[0].encode("unicode_escape").decode(), text)
    text = f"'{text}" if _STARTS_A_FORMULA.match(text) else text
    return '"' + text.replace('"', '""') + '"' if text.startswith('"') else text


def check_suffix(output: Path | None, suffixes: Sequence[str]) -> None:
    if output is not None and not output.name.lower().endswith(tuple(suffixes)) and not is_stream(output):
        raise InputError(f"{output}: the name must end in {', '.join(suffixes[:-1])} or {suffixes[-1]}.")


@contextlib.contextmanager
def score_table_writer(
    path: Path | None,
    headings: Sequence[str],
    per_base: bool,
    labels: Callable[[np.ndarray], Iterable[str]] | None = None,
) -> Iterator[WriteRows]:
    """The columns are id, position if `per_base`, label if there are `labels`, and then `headings`."""
    header = ["id", *["position"] * per_base, *["label"] * bool(labels), *map(text_cell, headings)]
    line = "%s" + "\t%d" * per_base + "\t%s" * bool(labels) + f"\t{NUMBER_FORMAT}" * len(headings) + "\n"
    with text_writer(path) as write_text:
        write_text("\t".join(header) + "\n")

        def write(name: str, start: int, values: np.ndarray) -> None:
            columns: list[Iterable[object]] = [[text_cell(name)] * len(values)]
            columns += [range(start, start + len(values))] if per_base else []
            columns += [labels(values)] if labels else []
            rows = zip(zip(*columns, strict=True), values.tolist(), strict=True)
            write_text("".join(line % (*cells, *numbers) for cells, numbers in rows))

        yield write


def prediction_writer(
    path: Path | None, classes: Sequence[str], problem_type: str, per_base: bool
) -> AbstractContextManager[WriteRows]:
    cells = np.array([text_cell(name) for name in classes], object)

    def labels(scores: np.ndarray) -> Iterable[str]:
        if problem_type == REGRESSION:
            return [NUMBER_FORMAT % row[0] if len(row) == 1 else "." for row in scores]
        if problem_type == MULTI_LABEL:
            chosen = (",".join(itertools.compress(classes, row >= 0.5)) for row in scores)
            return [text_cell(names or ".") for names in chosen]
        return cells[scores.argmax(1)]

    return score_table_writer(path, [f"score_{name}" for name in classes], per_base, labels)
