"""Tells the task from the training rows' labels, and refuses to guess where they could mean two things."""

import re
from collections import Counter
from collections.abc import Collection, Iterable

from hf_genome.data.labelled import TextRows
from hf_genome.data.tasks import (
    BINARY,
    MISSING,
    MULTI_CLASS,
    MULTI_LABEL,
    PER_BASE,
    REGRESSION,
    UNLABELLED,
    Task,
    as_flag,
    base_parts,
    list_parts,
)
from hf_genome.errors import InputError
from hf_genome.io.tables import as_number, class_name, list_columns, plain_name, shortened

FEW_VALUES, MANY_VALUES = 5, 50  # Of whole numbers. So few in a row are classes, and so many are counts.
RAREST_ROWS = 5  # Counts have a tail of values that are rarer than this, and numbered classes seldom do.
WORD_LETTERS = 20
SAMPLED_ROWS = 200

_NEGATIVE = re.compile(
    r"neg|non|not?(\b|_)|false|control|ctrl|background|unbound|inactive|absent", re.IGNORECASE
)
_COMMA_NUMBER = re.compile(r"[-+]?\d+(,\d+([eE][-+]?\d+)?)?")
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}((,\d{3})+\.\d+|(,\d{3}){2,}|([.\s]\d{3})+,\d+)")
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")


def choose_task(rows: TextRows, kind: str | None) -> Task:
    """`kind` is the user's choice, if they made one."""
    if not rows.cells:
        raise InputError(
            f"{rows.source}: has no column of labels. Head one `label`, or give --label_columns."
        )
    task = _from_columns(rows, kind) if len(rows.cells) > 1 else _from_one_column(rows, kind)
    if task.kind != REGRESSION and len(task.names) < (1 if task.kind == MULTI_LABEL else 2):
        raise InputError(f"{rows.source}: every label is the same, so there is nothing to learn.")
    if kind == BINARY and task.kind != BINARY:
        raise InputError(f"{rows.source}: --task binary takes two classes, not {list_columns(task.names)}.")
    return task.standardised(rows)


def are_peaks(rows: TextRows) -> bool:
    """Whether they are intervals whose only candidate for a label is a name that is none."""
    if not rows.intervals or any(plain_name(column) != "name" for column in rows.cells):
        return False
    names = next(iter(rows.cells.values()), [])
    distinct = set(names)
    if len(distinct) > 1 and not (_are_ids(distinct, len(names)) and not _is_per_base(rows, names)):
        return False
    if {interval.cells.get("score") for interval in rows.intervals} == {"0", "1"}:
        raise InputError(
            f"{rows.source}: its scores are 0 and 1. If they are the labels, give --label_columns score. "
            "If all rows are peaks, give --task peaks."
        )
    return True


def _from_columns(rows: TextRows, kind: str | None) -> Task:
    values = {cell for cells in rows.cells.values() for cell in cells} - MISSING
    decimals = _has_decimal_commas(rows, values, REGRESSION)
    has_text = any(
        all(as_number(cell) is as_flag(cell) is None for cell in own) for own in rows.cells.values()
    )
    if kind not in (None, MULTI_LABEL, REGRESSION) or (has_text and not decimals):
        raise InputError(
            f"{rows.source}: which of {list_columns(list(rows.cells))} hold the labels? Give "
            "--label_columns. Several must all be 0 and 1, or all be numbers."
        )
    kind = kind or (REGRESSION if None in map(as_flag, values) else MULTI_LABEL)
    return Task(kind, list(rows.cells), has_decimal_commas=decimals)


def _from_one_column(rows: TextRows, kind: str | None) -> Task:
    [(column, cells)] = rows.cells.items()
    if kind == PER_BASE or (kind is None and _is_per_base(rows, cells)):
        parts = {part for cell in cells for part in base_parts(cell)} - {str(UNLABELLED)}
        if any(value and value % 1 for value in map(as_number, parts)):
            raise InputError(f"{rows.source}: per-base labels must be classes, not measurements.")
        return Task(PER_BASE, _ordered(parts, rows))
    counts = Counter(cell for cell in cells if cell not in MISSING)
    if not counts:
        raise InputError(f"{rows.source}: the column {column!r} is empty. Give --label_columns.")
    if kind in (BINARY, MULTI_CLASS):
        return _classes(counts, rows)
    if _has_decimal_commas(rows, counts, kind):
        return Task(REGRESSION, [column], has_decimal_commas=True)
    if task := _from_lists(rows, column, counts, kind):
        return task
    if kind == REGRESSION or (not rows.classes and _are_measurements(rows, counts)):
        return Task(REGRESSION, [column])
    if _are_ids(counts, len(cells)):
        raise InputError(
            f"{rows.source}: {column!r} has {len(counts):,} different labels in {len(cells):,} rows, such as "
            f"{shortened(cells[0])}, so it looks like ids. Give --label_columns, or --task multi-class."
        )
    task = _classes(counts, rows)
    spellings: dict[str, str] = {}
    for name in task.names:
        if (other := spellings.setdefault(name.casefold(), name)) != name:
            raise InputError(
                f"{rows.source}: has the labels {other!r} and {name!r}. Spell them alike, or if they differ "
                "give --task multi-class."
            )
    return task


def _is_per_base(rows: TextRows, cells: list[str]) -> bool:
    """Most rows decide, so that a faulty one is named. A word or number can match a short sequence."""
    sample = list(zip(cells[:SAMPLED_ROWS], rows.sequences, strict=False))
    fitting = [cell for cell, sequence in sample if len(base_parts(cell)) == len(sequence)]
    are_words = all(re.fullmatch(r"-?\d+\.\d+|[A-Za-z_-]+", cell) for cell in fitting)
    is_short = all(len(cell) <= WORD_LETTERS for cell in fitting)
    are_tracks = len(set(fitting)) > FEW_VALUES and all(map(str.isalpha, fitting))
    return len(fitting) > len(sample) / 2 and (are_tracks or not (are_words and is_short))


def _has_decimal_commas(rows: TextRows, cells: Collection[str], kind: str | None) -> bool:
    """1,5 is a number or two labels, and 1,500 is one of two numbers."""
    with_comma = [cell for cell in cells if "," in cell]
    grouped = list(filter(_GROUPED.fullmatch, with_comma))
    others = set(with_comma).difference(grouped)
    if kind != MULTI_LABEL and grouped and all(map(_COMMA_NUMBER.fullmatch, others)):
        raise InputError(
            f"{rows.source}: {grouped[0]} may be one number with grouped digits, or a list. "
            "Write numbers without grouping, each in a column of its own."
        )
    if kind == MULTI_LABEL or not with_comma or not all(map(_COMMA_NUMBER.fullmatch, cells)):
        return False
    if all(map(_THOUSANDS.fullmatch, with_comma)):
        raise InputError(
            f"{rows.source}: the comma in {with_comma[0]} may mark thousands or decimals. "
            "Write the numbers with a decimal point, and no commas."
        )
    if kind is None and not any(re.search(r"-|,0\d", cell) for cell in with_comma):
        raise _ambiguous(rows, f"{with_comma[0]} may be a number or a list", REGRESSION, MULTI_LABEL)
    return True


def _from_lists(rows: TextRows, column: str, cells: Collection[str], kind: str | None) -> Task | None:
    lists = [list_parts(cell) for cell in cells]
    parts, sizes = Counter(part for own in lists for part in own), Counter(map(len, lists))
    size = sizes.most_common(1)[0][0]
    are_flags = None not in map(as_flag, parts)
    numbers = [as_number(part) for part in parts]
    are_values = None not in numbers and any(value and (value % 1 or value < 0) for value in numbers)
    if size > 1 and (kind == REGRESSION or are_values or (are_flags and len(sizes) == 1)):
        kind = kind or (MULTI_LABEL if are_flags else REGRESSION)
        return Task(kind, [f"{column}_{number}" for number in range(size)])
    if kind == MULTI_LABEL and are_flags and max(sizes) == 1:
        return Task(MULTI_LABEL, [column])
    # Parts that never recur in another cell are a class's name with a comma in it.
    are_sets = (
        max(sizes) > 1 and max(parts.values()) > 1 and not any("." in own for own in parts if as_number(own))
    )
    if kind is None and are_sets and None not in numbers and len(sizes) == 1:
        raise _ambiguous(rows, "the lists may hold values or the numbers of labels", REGRESSION, MULTI_LABEL)
    if kind == MULTI_LABEL or (kind is None and are_sets):
        return Task(MULTI_LABEL, _ordered(parts, rows), lists_names=True)
    return None


def _are_measurements(rows: TextRows, counts: Counter[str]) -> bool:
    """If most are numbers, a cell that is none is a fault, which `Task.targets` names."""
    values = Counter[float]()
    for cell, count in counts.items():
        if (value := as_number(cell)) is not None:
            values[value] += count
    if len(values) <= 2 or values.total() < 0.9 * counts.total():
        return False
    if any(value % 1 for value in values):
        return True
    is_run = max(values) - min(values) + 1 == len(values) and abs(min(values)) <= 1
    is_even = min(values.values()) >= min(max(values.total() / len(values) / 2, 2), RAREST_ROWS)
    if is_run and (len(values) <= FEW_VALUES or is_even):
        return False
    if len(values) >= MANY_VALUES and not is_run:
        return True
    kinds = (MULTI_CLASS, REGRESSION, "peaks") if rows.intervals else (MULTI_CLASS, REGRESSION)
    span = f"{len(values):,} whole numbers from {min(values):g} to {max(values):g}"
    raise _ambiguous(rows, f"the labels are {span}, which may be classes or counts", *kinds)


def _are_ids(cells: Collection[str], rows: int) -> bool:
    parts = {class_name(part) for cell in cells for part in list_parts(cell)}
    are_numbers = all(as_number(part) is not None for part in parts)
    return not are_numbers and min(len(cells), len(parts)) > max(rows / 2, 2)


def _classes(cells: Iterable[str], rows: TextRows) -> Task:
    names = _ordered(cells, rows)
    return Task(BINARY if len(names) == 2 else MULTI_CLASS, names)


def _ordered(cells: Iterable[str], rows: TextRows) -> list[str]:
    """A name for absence comes first, so that the second of two classes is the positive one."""
    if rows.classes:
        return list(map(class_name, rows.classes))
    names = set(map(class_name, cells))
    return sorted(names, key=lambda name: (not _NEGATIVE.match(name), as_number(name) or 0, name))


def _ambiguous(rows: TextRows, doubt: str, *kinds: str) -> InputError:
    return InputError(f"{rows.source}: {doubt}. Say which with --task {' or '.join(kinds)}.")
