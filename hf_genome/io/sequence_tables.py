"""Reads sequences, with their ids and labels, from tables, FASTA, FASTQ, plain lists, or BED and a genome."""

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from hf_genome.dna import reverse_complement
from hf_genome.errors import InputError
from hf_genome.io.dna_text import check_dna
from hf_genome.io.genome import Genome
from hf_genome.io.intervals import COLUMN_NAMES, NARROW_PEAK_COLUMNS, Interval, IntervalTable, interval_layout
from hf_genome.io.sequences import ALIGNMENT_SUFFIXES, TITLE_LINES, parse_records, read_sequences
from hf_genome.io.tables import (
    SEPARATORS,
    SPACES,
    Layout,
    Text,
    find_column,
    list_columns,
    plain_name,
    require_column,
    split_line,
)

__all__ = ["SequenceRow", "check_dna", "read_rows"]

# Each in order of preference.
SEQUENCE_NAMES = "sequence", "sequences", "seq", "seqs", "dna", "dna sequence", "dna seq", "bases", "text"
ID_NAMES = "id", "sequence id", "seq id", "name", "sequence name", "identifier", "accession", "read id"
LABEL_NAMES = "label", "labels", "class", "classes", "target", "targets", "y", "category"
_NOT_LABELS = {"split", "fold", "index", "idx", "length", "unnamed0", "description", "note", "notes"}.union(
    map(plain_name, (*SEQUENCE_NAMES, *ID_NAMES)),
    *(map(plain_name, names) for names in COLUMN_NAMES.values()),
)

LONG_CELL = 20  # No heading or name is so long a run of capitals, or of bases.
WORD_CELL = 8  # A shorter word, such as GATA1, can be mostly bases by chance.
# Protein counts, so that it is refused rather than passed over as a title.
_LIKE_SEQUENCE = re.compile(
    rf"(?i:[ACGTUN][ACGTUN ]{{3,}}|(?=.*?[ACGT]{{12}})[A-Z]+)|[A-Z*-]{{{LONG_CELL},}}"
)
_PEPTIDE = re.compile(r"[ACDEFGHIKLMNPQRSTVWY]{12,}\*?")
_FLAT_FILE = re.compile(r"LOCUS\s.*\d (bp|aa)\b|ID {3}.*\d BP\.")
_GROUPED = re.compile(r"-?[1-9]\d{0,2}\.\d{3}")


class SequenceRow(NamedTuple):
    """`labels` has the text of each label column. An id that the file does not give is the row's number."""

    line: int
    id: str
    sequence: str
    labels: dict[str, str]


class Columns(NamedTuple):
    """The names that a user gave. With None, the usual names are looked for."""

    sequence: str | None = None
    id: str | None = None
    labels: Sequence[str] | None = ()

    def find_sequence(self, headings: Sequence[str], source: object) -> int:
        if (column := find_column(headings, SEQUENCE_NAMES)) is None and not self.sequence:
            raise _no_sequences(source, headings)
        return require_column(headings, self.sequence or headings[column or 0], source)

    def find_id(self, headings: Sequence[str], source: object) -> int | None:
        return require_column(headings, self.id, source) if self.id else find_column(headings, ID_NAMES)

    def find_labels(
        self, headings: Sequence[str], source: object, taken: Sequence[int | None]
    ) -> dict[str, int]:
        """Without a column of a usual name, all that are not `taken` and do not describe the sequence."""
        names = self.labels
        if names is None and (usual := find_column(headings, LABEL_NAMES)) is not None:
            names = [headings[usual]]
        elif names is None:
            free = (name for column, name in enumerate(headings) if name and column not in taken)
            names = [name for name in free if plain_name(name) not in _NOT_LABELS]
        return {name: require_column(headings, name, source) for name in names}


def read_rows(
    path: Path,
    genome: Path | None = None,
    sequence_column: str | None = None,
    id_column: str | None = None,
    label_columns: Sequence[str] | None = (),
) -> Iterator[SequenceRow]:
    """Sequences are upper-case bases. Without a header, columns are named by their number from 1."""
    if path.name.lower().endswith(ALIGNMENT_SUFFIXES):
        for number, (name, bases, _) in enumerate(read_sequences(path), 1):
            yield SequenceRow(number, name, check_dna(bases, f"{path}: the read {name}"), {})
        return
    text, columns = Text(path), Columns(sequence_column, id_column, label_columns)
    if genome and holds_intervals(text, columns, (reference := Genome(genome)).lengths):
        yield from (
            row for row, _ in interval_rows(IntervalTable(text, reference.lengths), reference, columns)
        )
    else:
        yield from sequence_rows(text, columns)


def holds_intervals(text: Text, columns: Columns, lengths: Mapping[str, int]) -> bool:
    """Whether the bases must come from a genome."""
    if _holds_records(text) or _named_layout(text, columns) or not (layout := interval_layout(text, lengths)):
        return False
    first = text.head[layout.skipped : layout.skipped + 1]
    cells = [cell for _, line in first for cell in split_line(line, layout.separator)]
    return not any(len(cell) >= LONG_CELL and _LIKE_SEQUENCE.fullmatch(cell) for cell in cells)


def interval_rows(
    table: IntervalTable, genome: Genome, columns: Columns
) -> Iterator[tuple[SequenceRow, Interval]]:
    """If no column is beyond BED's own, the label is the name."""
    path, headings = table.text.path, table.headings
    id_column = require_column(headings, columns.id, path) if columns.id else None
    labels = columns.find_labels(headings, path, [id_column])
    if columns.labels is None and all(name in NARROW_PEAK_COLUMNS or name.isdigit() for name in labels):
        usual = find_column(headings, ["name"])
        labels = {} if usual is None else {headings[usual]: usual}
    for interval in table:
        _, contig, start, stop, name, strand, _, cells = interval
        if id_column is not None:
            name = cells[headings[id_column]]
        elif not re.search(r"[^-+.\deE]", name):  # A number there is a label or a score.
            name = f"{contig}:{start}-{stop}"
        bases = check_dna(genome.fetch(contig, start, stop), f"{genome.path}: {contig}:{start}-{stop}")
        own = {label: cells[headings[column]] for label, column in labels.items()}
        sequence = reverse_complement(bases) if strand == "-" else bases
        yield SequenceRow(interval.line, name, sequence, own), interval


def sequence_rows(text: Text, columns: Columns) -> Iterator[SequenceRow]:
    """Of a file that holds its own bases."""
    if _holds_records(text):
        return _record_rows(text, columns)
    if any(_FLAT_FILE.match(line) for _, line in text.head):
        raise InputError(f"{text.path}: is a GenBank or EMBL record. Save it as FASTA.")
    if holds_intervals(text, columns, {}):
        raise InputError(f"{text.path}: holds intervals, not sequences. Give their FASTA with --genome.")
    return _table_rows(text, columns)


def _holds_records(text: Text) -> bool:
    for _, line in text.head[: TITLE_LINES + 1]:
        if line.lstrip()[0] in ">@":
            return True
        for cells in (split_line(line, separator) for separator in SEPARATORS):
            if len(cells) > 1 and find_column(cells, SEQUENCE_NAMES) is not None:
                return False
    return False


def _record_rows(text: Text, columns: Columns) -> Iterator[SequenceRow]:
    lines = ((number, line.lstrip()) for number, line in text.lines())
    for number, header, (name, bases, _) in parse_records(text.path, lines):
        where = f"{text.path}: line {number} ({name})"
        labels = {} if columns.labels == () else _header_labels(header[1:].strip(), columns.labels, where)
        yield SequenceRow(number, name, check_dna(bases, where), labels)


def _header_labels(header: str, wanted: Sequence[str] | None, where: str) -> dict[str, str]:
    """From `label=1`, or else what follows the name or its last bar, or else the whole header."""
    fields = dict(re.findall(r"([^\s=|;\[]+)=([^\s|\]]*)", header))
    if find_column(list(fields), wanted or LABEL_NAMES) is None:
        words = header.split(maxsplit=1) or [""]
        fields = {"label": words[1] if len(words) > 1 else words[0].rpartition("|")[2]}
    found, values = Columns(labels=wanted).find_labels(list(fields), where, []), list(fields.values())
    return {name: values[column].rstrip(";") for name, column in found.items()}


def _table_rows(text: Text, columns: Columns) -> Iterator[SequenceRow]:
    path = text.path
    if layout := _named_layout(text, columns):
        headings, sequence = layout.headings, columns.find_sequence(layout.headings, path)
    else:
        layout, headings, sequence = _layout_from_bases(text, columns)
    id_column = columns.find_id(headings, path)
    if id_column is None and not layout.headings and sequence > 0 and "1" not in (columns.labels or ()):
        id_column = 0
    labels, count = columns.find_labels(headings, path, [sequence, id_column]), 0
    has_commas, grouped = False, ""
    for count, (number, cells) in enumerate(layout.rows(text), 1):
        if len(cells) > len(headings):
            raise InputError(f"{path}: line {number} has more cells than the first row. Add a header.")
        cells += [""] * (len(headings) - len(cells))
        name = "" if id_column is None else cells[id_column]
        bases = check_dna(cells[sequence], f"{path}: line {number}" + f" ({name})" * bool(name))
        own = {label: layout.with_decimal_point(cells[column]) for label, column in labels.items()}
        for label, column in labels.items() if layout.separator == ";" else ():
            has_commas |= own[label] != cells[column]
            grouped = f"line {number} has {cells[column]}" if _GROUPED.fullmatch(cells[column]) else grouped
        if has_commas and grouped:
            raise InputError(f"{path}: has decimal commas, but {grouped}. Save numbers without grouping.")
        yield SequenceRow(number, name or str(count), bases, own)
    if not count:
        raise InputError(f"{path}: has a header, but no sequences.")


def _named_layout(text: Text, columns: Columns) -> Layout | None:
    """The last line above the first sequence that names the sequences' column. A title may name it too."""
    found = None
    names = [columns.sequence] if columns.sequence and not columns.sequence.isdigit() else SEQUENCE_NAMES
    for place, (_, line) in enumerate(text.head):
        layouts = [Layout(separator, split_line(line, separator), place + 1) for separator in SEPARATORS]
        has_bases = any(_LIKE_SEQUENCE.fullmatch(cell) for layout in layouts for cell in layout.headings)
        named = [layout for layout in layouts if find_column(layout.headings, names) is not None]
        if found and (has_bases or any(layout.headings == found.headings for layout in named)):
            break
        if named:
            found = max(named, key=lambda layout: (len(layout.headings), line.count(layout.separator)))
        elif has_bases:
            break
    return found


def _layout_from_bases(text: Text, columns: Columns) -> tuple[Layout, list[str], int]:
    """The layout, the columns' names and the sequences' column, from the first row that has a sequence."""
    for place, (line_number, line) in enumerate(text.head):
        splits = {separator: split_line(line, separator) for separator in (*SEPARATORS, SPACES)}
        fitting = [mark for mark, cells in splits.items() if any(map(_LIKE_SEQUENCE.fullmatch, cells))]
        if not fitting or line[0] == "#":
            continue
        separator = max(fitting, key=lambda mark: (mark != SPACES, line.count(mark)))
        words = text.head[place - 1][1].split() if place and len(splits[separator]) == 1 else []
        has_label = len(words) > 1 and find_column(words, LABEL_NAMES) is not None
        if has_label and SPACES in fitting and len(words) == len(splits[SPACES]):
            separator = SPACES  # The label is made of bases too, as TATA is.
        cells = splits[separator]
        sizes = [len(cell) * bool(_LIKE_SEQUENCE.fullmatch(cell)) for cell in cells]
        longest, top = sizes.index(max(sizes)), place
        while top and _is_faulty_row(text.head[top - 1][1], separator, longest):
            top -= 1
        above = split_line(text.head[top - 1][1], separator) if top else []
        layout = Layout(separator, above if len(above) >= max(len(cells), 2) else [], top)
        headings = layout.headings or [str(number + 1) for number in range(len(cells))]
        if columns.sequence:
            return layout, headings, columns.find_sequence(headings, text.path)
        is_named = len(headings) == len(cells) and find_column(headings, SEQUENCE_NAMES) == longest
        if separator == SPACES and not is_named and _is_piece(sizes, longest):
            raise InputError(
                f"{text.path}: line {line_number} has spaces both within a sequence and between columns. "
                "Put tabs or commas between the columns, or save it as FASTA."
            )
        if sum(size >= LONG_CELL for size in sizes) > 1:
            raise InputError(f"{text.path}: several columns hold sequences. Head one `sequence`.")
        if layout.headings and (not above[longest] or any(map(str.isdigit, above))):
            # What stands above is a row whose sequence is faulty, which must not pass for a header.
            return Layout(separator, [], top - 1), [str(at + 1) for at in range(len(above))], longest
        return layout, headings, longest
    if not text.head:
        raise InputError(f"{text.path}: is empty.")
    first = (split_line(text.head[0][1], separator) for separator in SEPARATORS)
    raise _no_sequences(text.path, max(first, key=len))


def _is_piece(sizes: Sequence[int], column: int) -> bool:
    """Whether more bases lie next to these. Beside a long sequence, a short word such as TATA is a label."""
    neighbour = max([0, *sizes[:column][-1:], *sizes[column + 1 : column + 2]])
    return neighbour >= (WORD_CELL if sizes[column] >= LONG_CELL else 1)


def _is_faulty_row(line: str, separator: str, column: int) -> bool:
    """A peptide, or DNA with an IUPAC code or a stray character, must not pass for a title or a header."""
    cell = "".join(split_line(line, separator)[column : column + 1])
    is_mostly_bases = len(cell) >= WORD_CELL and sum(map(cell.upper().count, "ACGTN")) >= 0.8 * len(cell)
    return line[0] != "#" and (is_mostly_bases or bool(_PEPTIDE.fullmatch(cell)))


def _no_sequences(source: object, headings: Sequence[str]) -> InputError:
    return InputError(
        f"{source}: has no column of DNA among {list_columns(headings)}. Head the sequences `sequence`."
    )
