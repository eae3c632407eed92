"""Reading text files, compressed or not."""

import gzip
import io
import zlib
from collections.abc import Iterator
from pathlib import Path

from hf_genome.errors import InputError

_GZIP_MAGIC = b"\x1f\x8b"


def read_lines(path: Path, keep_indent: bool = False) -> Iterator[tuple[int, str]]:
    """Each line that is not blank, stripped, with its number. In a table, an indent is an empty cell."""
    try:
        with path.open("rb") as raw:
            is_compressed = raw.peek(2).startswith(_GZIP_MAGIC)
            with io.TextIOWrapper(gzip.open(raw) if is_compressed else raw, "utf-8-sig") as text:
                for number, line in enumerate(text, 1):
                    if stripped := line.rstrip() if keep_indent else line.strip():
                        yield number, stripped
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: not UTF-8 text. If it is text, save it as UTF-8.") from error
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise InputError(
            f"{path}: the compressed data is truncated or damaged. Copy the file again."
        ) from error
    except OSError as error:
        raise InputError(f"{path}: cannot be read ({error.strerror}).") from error
