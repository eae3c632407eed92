"""Short texts that tell files apart by their content, so that moving or copying one changes nothing."""

import hashlib
import json
import zlib
from pathlib import Path

from hf_genome.errors import InputError

END_BYTES = 2**14
CHUNK_BYTES = 2**22


def fingerprint(value: object) -> str:
    """Of anything that JSON can hold."""
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()[:12]


def file_fingerprint(path: Path, end_bytes: int | None = END_BYTES) -> str:
    """Of the file's size and this many bytes at each end, or with None, of all of it."""
    try:
        size, checksum = path.stat().st_size, 0
        with path.open("rb") as file:
            if end_bytes is not None and size > 2 * end_bytes:
                checksum = zlib.crc32(file.read(end_bytes))
                file.seek(size - end_bytes)
            while chunk := file.read(CHUNK_BYTES):
                checksum = zlib.crc32(chunk, checksum)
    except OSError as error:
        raise InputError(f"{path}: cannot be read ({error.strerror}).") from error
    return f"{size}-{checksum:08x}"
