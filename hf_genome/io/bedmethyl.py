"""Writes bedMethyl with modkit's 18 columns."""

import contextlib
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

import numpy as np

from hf_genome.io import bgzf
from hf_genome.io.bam_bytes import borrowing
from hf_genome.io.output import atomic_file, is_stream, naming_write_errors, refuse_overwriting

# A row's fields. The counts are in the order of the file's columns 12 to 18.
MODIFIED, CANONICAL, OTHER_MODIFIED, DELETED, FAILED, DIFFERENT, UNCALLED, POSITION, STRAND, CODE = range(10)
COUNTS, FIELDS = POSITION, CODE + 1
PLUS, MINUS, BOTH_STRANDS = range(3)

_STRAND_SIGNS = np.frombuffer(b"+-.", np.uint8)
_COLOUR = np.frombuffer(b"255,0,0\t", np.uint8)
_TAB, _NEWLINE, _POINT, _ZERO = b"\t\n.0"
_MOST_BYTES_OF_NUMBERS = 170


class Part(NamedTuple):
    """The reads that one file counts."""

    barcode: str
    haplotype: int | None = None  # 0 is for reads that have none, and None is for all reads.


def format_rows(contig: str, codes: Sequence[str], rows: np.ndarray) -> bytes:
    """`rows` is [rows, FIELDS], and its CODE field indexes `codes`."""
    words = [f"{word}\t".encode() for word in (contig, *codes)]
    bounds = np.cumsum([0, *map(len, words)])
    text = np.empty(len(rows) * (bounds[-1] + _MOST_BYTES_OF_NUMBERS), np.uint8)
    return text[: _format(rows, np.frombuffer(b"".join(words), np.uint8), bounds, text)].tobytes()


@borrowing
def _format(rows: np.ndarray, words: np.ndarray, bounds: np.ndarray, text: np.ndarray) -> int:
    at = 0
    for row in rows:
        valid = row[MODIFIED] + row[CANONICAL] + row[OTHER_MODIFIED]
        # modkit divides in single precision, which decides how some percentages round.
        percent = np.float32(row[MODIFIED]) / np.float32(valid) * np.float32(100)
        hundredths = np.uint32(np.rint(np.float64(percent) * 100))

        first = _put_bytes(text, at, words[: bounds[1]])
        at = _put_number(text, _put_number(text, first, row[POSITION], _TAB), row[POSITION] + 1, _TAB)
        interval = text[first:at]
        at = _put_bytes(text, at, words[bounds[row[CODE] + 1] : bounds[row[CODE] + 2]])
        at = _put_number(text, at, valid, _TAB)
        text[at], text[at + 1] = _STRAND_SIGNS[row[STRAND]], _TAB
        at = _put_bytes(text, _put_bytes(text, at + 2, interval), _COLOUR)
        at = _put_number(text, _put_number(text, at, valid, _TAB), hundredths // 100, _POINT)
        text[at] = _ZERO + hundredths // 10 % 10
        at = _put_number(text, at + 1, hundredths % 10, _TAB)
        for field in range(COUNTS):
            at = _put_number(text, at, row[field], _TAB)
        text[at - 1] = _NEWLINE
    return at


@borrowing
def _put_bytes(text: np.ndarray, at: int, source: np.ndarray) -> int:
    for index in range(len(source)):
        text[np.uint64(at + index)] = source[index]
    return at + len(source)


@borrowing
def _put_number(text: np.ndarray, at: int, value: int, ending: int) -> int:
    last, bound, rest = at, 10, np.uint64(value)
    while value >= bound:
        last, bound = last + 1, 10 * bound
    index = last
    while index > at:
        text[np.uint64(index)] = np.uint64(_ZERO) + rest % np.uint64(10)
        index, rest = index - 1, rest // np.uint64(10)
    text[np.uint64(at)], text[np.uint64(last + 1)] = np.uint64(_ZERO) + rest, ending
    return last + 2


class BedMethylFiles:
    """Gathers each part's rows in a hidden folder, since names depend on which barcodes turn up."""

    def __init__(self, output: Path | None, folder: Path) -> None:
        self._output, self._folder = output, folder
        self._is_compressed = output is not None and output.suffix.lower() in (".gz", ".bgz")
        self._drafts: dict[Part, Path] = {}

    def encode(self, text: bytes) -> bytes:
        """For `append`. Any thread may call this."""
        return bgzf.deflate(text) if self._is_compressed else text

    def append(self, part: Part, encoded: bytes) -> None:
        # Opened each time: hundreds of barcodes would pass the limit on open files.
        with self._drafts.setdefault(part, self._folder / str(len(self._drafts))).open("ab") as draft:
            draft.write(encoded)

    def publish(self, parts: Sequence[Part], inputs: Iterable[Path | None]) -> Mapping[Part, Path | None]:
        """Give each part its final name, even if it has no rows."""
        several_barcodes = len({part.barcode for part in parts}) > 1
        names = {part: self._name(part, several_barcodes) for part in parts}
        refuse_overwriting(list(names.values()), inputs)
        for part, name in names.items():
            self.append(part, bgzf.END_OF_FILE if self._is_compressed else b"")
            with self._drafts[part].open("rb") as draft:
                if name is None or is_stream(name) or name.resolve().parent != self._folder.parent:
                    with atomic_file(name) as stream:
                        shutil.copyfileobj(draft, stream)
                else:
                    os.fsync(draft.fileno())
                    self._drafts[part].replace(name.resolve())
        return names

    def _name(self, part: Part, with_barcode: bool) -> Path | None:
        labels = [quote(part.barcode, safe="").replace(".", "%2E")] if with_barcode else []
        if part.haplotype is not None:
            labels.append(f"hp{part.haplotype}" if part.haplotype else "unphased")
        if self._output is None or not labels:
            return self._output
        extension = "".join(self._output.suffixes[-1 - self._is_compressed :])
        return self._output.with_name(
            ".".join([self._output.name.removesuffix(extension), *labels]) + extension
        )


@contextlib.contextmanager
def bedmethyl_files(output: Path | None) -> Iterator[BedMethylFiles]:
    """Whatever has not been published on leaving is removed."""
    beside = None if output is None or is_stream(output) else output.resolve().parent
    with (
        naming_write_errors(output if beside else Path(tempfile.gettempdir())),
        tempfile.TemporaryDirectory(".partial", ".pileup.", beside) as folder,
    ):
        yield BedMethylFiles(output, Path(folder))
