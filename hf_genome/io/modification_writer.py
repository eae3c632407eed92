"""Adds one modification's calls to a record's MM, ML and MN tags."""

import array
import re
from typing import Any

import numpy as np
import pysam

from hf_genome.errors import UnusableReadError

_GROUP = re.compile(r"([ACGTUN][+-])([a-z]+|[A-Z]|\d+)[.?]?((?:,\d+)*);")
_TAGS = "MM", "ML", "MN", "Mm", "Ml"

_Group = tuple[str, bytes]  # Its text in MM, and its values in ML.


def has_calls(record: pysam.AlignedSegment, base: str) -> bool:
    """Whether any modification of `base` is called. All count, as their probabilities must not pass 1."""
    return f"{base}+" in str(_either(record, "MM") or "")


def other_groups(record: pysam.AlignedSegment, base: str) -> list[_Group]:
    """The calls on other bases, or on the opposite strand. Raises `UnusableReadError` if they are unsound."""
    text, values = str(_either(record, "MM") or ""), _either(record, "ML") or b""
    text += ";" * (not text.endswith(";") and bool(text))
    matches, groups, used = list(_GROUP.finditer(text)), [], 0
    for match in matches:
        count = match[3].count(",") * (1 if match[2].isdigit() else len(match[2]))
        if match[1] != f"{base}+":
            groups.append((match[0], bytes(values[used : used + count])))
        used += count
    is_whole = sum(len(match[0]) for match in matches) == len(text) and used == len(values)
    is_current = not record.has_tag("MN") or record.get_tag("MN") == record.query_length
    if not is_whole or (groups and not is_current):
        raise UnusableReadError("stale or malformed modification tags")
    return groups


def new_group(
    sequence: str, base: str, code: str, positions: np.ndarray, probabilities: np.ndarray
) -> _Group:
    """`positions` ascend in the as-sequenced `sequence`. The `?` says that other bases were not looked at."""
    ordinals = np.flatnonzero(np.frombuffer(sequence.encode(), np.uint8) == ord(base)).searchsorted(positions)
    skips = "".join(f",{skip}" for skip in (np.diff(ordinals, prepend=-1) - 1).tolist())
    return f"{base}+{code}?{skips};", (probabilities * 256).clip(0, 255).astype(np.uint8).tobytes()


def set_groups(record: pysam.AlignedSegment, groups: list[_Group]) -> None:
    for name in _TAGS:
        record.set_tag(name, None)
    if groups:
        record.set_tag("MM", "".join(text for text, _ in groups), "Z")
        record.set_tag("ML", array.array("B", b"".join(values for _, values in groups)))
        record.set_tag("MN", record.query_length, "i")


def _either(record: pysam.AlignedSegment, name: str) -> Any:
    """Old files spell the tags Mm and Ml."""
    return next((record.get_tag(key) for key in (name, name.capitalize()) if record.has_tag(key)), None)
