"""The header and record boundaries of SLOW5 and BLOW5.

pyslow5 crashes on a bad header, and cannot tell a bad record from the end of the file.
"""

import itertools
import os
import struct
import tempfile
import zlib
from collections.abc import Generator, Iterator
from io import BufferedReader
from pathlib import Path

from hf_genome.errors import InputError
from hf_genome.io.output import naming_write_errors

EXCERPT_BYTES = 2**28

_BINARY_START, _BINARY_END = b"BLOW5\x01", b"5WOLB"
_TEXT_START = b"#slow5_version"
_HEADER_SIZE_OFFSET = 64
_SIZE_BYTES, _HEAD_BYTES = 8, 512
_METHODS = struct.Struct("<9xB4xB")  # How records are compressed, and how their signal is.
_ZLIB, _ZSTD = 1, 2
_SAMPLE_COUNTS = "<36xQ", "<44xI", "<45xQ"  # After the id, for a signal that is plain, svb-zd or ex-zd.


def _is_binary(path: Path) -> bool:
    return path.suffix.lower() == ".blow5"


def read_header(path: Path, file: BufferedReader) -> list[dict[str, str]]:
    """The tags of each read group. Checks that the file is whole, and leaves it at its first record."""
    if not path.suffix.islower():
        raise InputError(f"{path}: the SLOW5 library needs the ending in lower case. Rename it.")
    start, end = (_BINARY_START, _BINARY_END) if _is_binary(path) else (_TEXT_START, b"\n")
    if file.read(len(start)) != start:
        raise InputError(f"{path}: empty, or not a {path.suffix[1:].upper()} file.")
    file.seek(-len(end), os.SEEK_END)
    is_whole = file.read() == end

    if _is_binary(path):
        file.seek(_HEADER_SIZE_OFFSET)
        size = int.from_bytes(file.read(4), "little")
        lines = file.read(min(size, path.stat().st_size)).splitlines()
    else:
        file.seek(0)
        lines = []
        while (line := file.readline()).startswith((b"#", b"@")):
            lines.append(line.rstrip(b"\n"))
            if line.startswith(b"#read_id"):
                break
    if not is_whole or not lines or not lines[-1].startswith(b"#read_id"):
        raise InputError(f"{path}: truncated or damaged. Copy it again.")
    if lines[0].endswith(b"\r"):
        raise InputError(f"{path}: has CRLF line ends, which SLOW5 forbids. Convert it with dos2unix.")

    rows = [line[1:].decode(errors="replace").split("\t") for line in lines if line.startswith(b"@")]
    groups = max((len(row) - 1 for row in rows), default=1)
    return [
        {row[0]: row[group] for row in rows if row[group:] and row[group] != "."}
        for group in range(1, groups + 1)
    ]


def record_spans(path: Path, file: BufferedReader) -> Iterator[range]:
    """The bytes of each record, from the file's position on."""
    position, last = file.tell(), path.stat().st_size - len(_BINARY_END)
    if not _is_binary(path):
        while (line := file.readline()) and (line.strip() or file.peek(1)):
            yield range(position, position := file.tell())
        return
    while position < last:
        size = int.from_bytes(os.pread(file.fileno(), _SIZE_BYTES, position), "little")
        if position + _SIZE_BYTES + size > last:
            raise InputError(f"{path}: damaged, as a record runs past the end of the file. Copy it again.")
        yield range(position, position := position + _SIZE_BYTES + size)


def record_head(path: Path, file: BufferedReader, span: range) -> tuple[str, int] | None:
    """A record's read id and number of samples, which come before its signal. None if it is damaged."""
    try:
        if not _is_binary(path):
            fields = os.pread(file.fileno(), min(len(span), _HEAD_BYTES), span.start).split(b"\t")
            return fields[0].decode(), int(fields[6])
        record_method, signal_method = _METHODS.unpack(os.pread(file.fileno(), _METHODS.size, 0))
        head = _inflate_head(file, span[_SIZE_BYTES:], record_method)
        id_bytes = int.from_bytes(head[:2], "little")
        [samples] = struct.unpack_from(_SAMPLE_COUNTS[signal_method], head, 2 + id_bytes)
        return head[2 : 2 + id_bytes].decode(), samples
    except (ValueError, LookupError, OSError, struct.error, zlib.error):
        return None


def _inflate_head(file: BufferedReader, span: range, method: int) -> bytes:
    if method == _ZSTD:  # It gives nothing until it has a whole block.
        import pyarrow

        record = pyarrow.py_buffer(os.pread(file.fileno(), len(span), span.start))
        return pyarrow.input_stream(record, compression="zstd").read(_HEAD_BYTES)
    start = os.pread(file.fileno(), min(len(span), 4 * _HEAD_BYTES), span.start)
    return zlib.decompressobj().decompress(start, _HEAD_BYTES) if method == _ZLIB else start


def excerpts(
    path: Path, header_bytes: int, spans: Iterator[range]
) -> Generator[tuple[Path, list[range]], None, None]:
    """One temporary file after another, each with the header and the next few of the records at `spans`."""
    with path.open("rb") as file, tempfile.TemporaryDirectory(prefix="hf-genome-") as folder:
        excerpt = Path(folder) / f"excerpt{path.suffix}"
        for _, neighbours in itertools.groupby(spans, lambda span: span.start // EXCERPT_BYTES):
            own = list(neighbours)
            with naming_write_errors(Path(folder).parent), excerpt.open("wb") as copy:
                for span in range(header_bytes), *own:
                    copy.write(os.pread(file.fileno(), len(span), span.start))
                copy.write(_BINARY_END if _is_binary(path) else b"")
            yield excerpt, own
