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

from hf_genome.errors import InputError
from hf_genome.io import bgzf
from hf_genome.io.bam_bytes import compiled
from hf_genome.io.output import atomic_file, naming_write_errors, refuse_overwriting

# A row's fields. The counts are in the order of the file's columns 12 to 18.
MODIFIED, CANONICAL, OTHER_MODIFIED, DELETED, FAILED, DIFFERENT, UNCALLED, POSITION, STRAND, CODE = range(10)
COUNTS, FIELDS = POSITION, CODE + 1
PLUS, MINUS, BOTH_STRANDS = range(3)

_STRAND_SIGNS = tuple(b"+-.")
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


@compiled
def _format(rows: np.ndarray, words: np.ndarray, bounds: np.ndarray, text: np.ndarray) -> int:
    # Closures are inlined, which spares them the reference counting of arrays that are passed to a function.
    def copy(at: int, source: np.ndarray, start: int, stop: int) -> int:
        for index in range(stop - start):
            text[np.uint64(at + index)] = source[np.uint64(start + index)]
        return at + stop - start

    def number(at: int, value: int, ending: int) -> int:
        stop, bound, rest = at + 1, 10, np.uint32(value)
        while value >= bound:
            stop, bound = stop + 1, 10 * bound
        for index in range(stop - 1, at - 1, -1):
            text[np.uint64(index)] = _ZERO + rest % np.uint32(10)
            rest = np.uint32(rest // np.uint32(10))
        text[np.uint64(stop)] = ending
        return stop + 1

    at = 0
    for row in range(len(rows)):
        position, code = rows[row, POSITION], rows[row, CODE] + 1
        valid = rows[row, MODIFIED] + rows[row, CANONICAL] + rows[row, OTHER_MODIFIED]
        # modkit divides in single precision, which decides how some percentages round.
        percent = np.float32(rows[row, MODIFIED]) / np.float32(valid) * np.float32(100)
        hundredths = int(np.rint(np.float64(percent) * 100))

        interval_start = copy(at, words, bounds[0], bounds[1])
        interval_stop = number(number(interval_start, position, _TAB), position + 1, _TAB)
        at = number(copy(interval_stop, words, bounds[code], bounds[code + 1]), valid, _TAB)
        text[at], text[at + 1] = _STRAND_SIGNS[rows[row, STRAND]], _TAB
        at = copy(copy(at + 2, text, interval_start, interval_stop), _COLOUR, 0, len(_COLOUR))
        at = number(number(at, valid, _TAB), hundredths // 100, _POINT)
        text[at] = _ZERO + hundredths // 10 % 10
        at = number(at + 1, hundredths % 10, _TAB)
        for field in range(COUNTS):
            at = number(at, rows[row, field], _TAB)
        text[at - 1] = _NEWLINE
    return at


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
        refuse_overwriting(names.values(), inputs)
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


def is_stream(output: Path | None) -> bool:
    return output is None or (output.exists() and not output.is_file())


@contextlib.contextmanager
def bedmethyl_files(output: Path | None) -> Iterator[BedMethylFiles]:
    """Whatever has not been published on leaving is removed."""
    if output is not None and output.is_dir():
        raise InputError(f"{output}: is a folder. Give a file name, such as {output / 'methylation.bed'}.")
    beside = None if output is None or is_stream(output) else output.resolve().parent
    with (
        naming_write_errors(output if beside else Path(tempfile.gettempdir())),
        tempfile.TemporaryDirectory(".partial", ".pileup.", beside) as folder,
    ):
        yield BedMethylFiles(output, Path(folder))
