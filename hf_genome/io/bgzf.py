"""Blocked gzip, as in BAM and tabix. Blocks are independent, so any thread can take some."""

import re
import struct
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path

from hf_genome.io.alignments import damaged_file

BLOCK_BYTES = 0xFF00  # Even incompressible data then fits the format's 64 KiB.
END_OF_FILE = bytes.fromhex("1f8b08040000000000ff0600424302001b0003000000000000000000")

_MAGIC = b"\x1f\x8b\x08\x04"
_SIZE_FIELD = b"\x06\x00BC\x02\x00"
_HEADER = struct.Struct("<4s6x6sH")
_FOOTER = struct.Struct("<II")


def read_blocks(path: Path, offset: int, inflated_bytes: int) -> Iterator[list[bytes]]:
    """The blocks from `offset` on, in lists that inflate to about `inflated_bytes`."""
    blocks, size = list[bytes](), 0
    with path.open("rb", buffering=1 << 20) as stream:
        stream.seek(offset)
        while header := stream.read(_HEADER.size):
            magic, field, last_byte = _HEADER.unpack(header.ljust(_HEADER.size))
            if (magic, field) != (_MAGIC, _SIZE_FIELD) or last_byte < _HEADER.size:
                raise damaged_file(path, f"no block starts at byte {stream.tell() - len(header):,}")
            blocks.append(header + stream.read(last_byte + 1 - _HEADER.size))
            size += int.from_bytes(blocks[-1][-4:], "little")
            if size >= inflated_bytes:
                yield blocks
                blocks, size = [], 0
    yield blocks


def next_block(path: Path, offset: int) -> int | None:
    """Where the first block starts from `offset` on."""
    with path.open("rb") as stream:
        stream.seek(offset)
        start = re.search(b"%s.{6}%s" % (_MAGIC, _SIZE_FIELD), stream.read(2**17), re.DOTALL)
    return offset + start.start() if start else None


def inflate(blocks: Iterable[bytes], path: Path) -> list[bytes]:
    try:
        return [zlib.decompress(block, 16 + zlib.MAX_WBITS, 1 << 16) for block in blocks]
    except zlib.error as error:
        raise damaged_file(path, "a block cannot be decompressed") from error


def deflate(data: bytes) -> bytes:
    return b"".join(_block(data[start : start + BLOCK_BYTES]) for start in range(0, len(data), BLOCK_BYTES))


def _block(data: bytes) -> bytes:
    body = zlib.compress(data, 2, -zlib.MAX_WBITS) + _FOOTER.pack(zlib.crc32(data), len(data))
    return _HEADER.pack(_MAGIC, _SIZE_FIELD, _HEADER.size + len(body) - 1) + body
