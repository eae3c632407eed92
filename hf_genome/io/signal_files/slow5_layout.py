"""The header and record boundaries of SLOW5 and BLOW5.

pyslow5 crashes on a bad header, and cannot tell a bad record from the end of the file.
"""

import os
from collections.abc import Iterator
from io import BufferedReader
from pathlib import Path

from hf_genome.errors import InputError

_BINARY_START, _BINARY_END = b"BLOW5\x01", b"5WOLB"
_TEXT_START = b"#slow5_version"
_HEADER_SIZE_OFFSET = 64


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


def record_ends(path: Path, file: BufferedReader) -> Iterator[int]:
    """The offset just after each record, from the file's position on."""
    if not _is_binary(path):
        while (line := file.readline()) and (line.strip() or file.peek(1)):
            yield file.tell()
        return
    position, last = file.tell(), path.stat().st_size - len(_BINARY_END)
    while position < last:
        file.seek(position)
        position += 8 + int.from_bytes(file.read(8), "little")
        if position > last:
            raise InputError(f"{path}: damaged, as a record runs past the end of the file. Copy it again.")
        yield position
