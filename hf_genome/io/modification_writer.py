"""Adds one modification's calls to a record's MM, ML and MN tags."""

import array
import re
from typing import NamedTuple

import numpy as np
import pysam

from hf_genome.dna import reverse_complement
from hf_genome.errors import UnusableReadError
from hf_genome.io.alignments import optional_tag

_HEAD = r"([ACGTUN][+-])([A-Za-z]+|\d+)"
_GROUP = re.compile(_HEAD + r"[.?]?((?:,\d+)*);")
_MM, _ML = ("MM", "Mm"), ("ML", "Ml")  # Old files use the second spellings.
CALL_TAGS = {*_MM, *_ML}

Group = tuple[str, bytes]  # Its text in MM, and its values in ML.


def has_calls(record: pysam.AlignedSegment) -> bool:
    return any(map(record.has_tag, _MM))


class Modification(NamedTuple):
    base: str
    code: str

    def is_called_in(self, record: pysam.AlignedSegment) -> bool:
        heads = (re.match(_HEAD, group) for group in str(optional_tag(record, *_MM) or "").split(";"))
        return any(self._competes_with(head) for head in heads if head)

    def other_groups(self, record: pysam.AlignedSegment) -> list[Group]:
        """The calls that can stand beside this one's. Raises `UnusableReadError` if the tags are unsound."""
        text, values = str(optional_tag(record, *_MM) or ""), optional_tag(record, *_ML) or array.array("B")
        if getattr(values, "typecode", None) != "B":
            raise _unsound()
        text += ";" * (not text.endswith(";") and bool(text))
        matches, groups, used = list(_GROUP.finditer(text)), [], 0
        for match in matches:
            count = match[3].count(",") * (1 if match[2].isdigit() else len(match[2]))
            if not self._competes_with(match):
                groups.append((match[0], bytes(values[used : used + count])))
            used += count
        if sum(len(match[0]) for match in matches) != len(text) or used != len(values):
            raise _unsound()
        if groups and not _are_current(record):
            raise _unsound()
        return groups

    def group(self, sequence: str, positions: np.ndarray, probabilities: np.ndarray) -> Group:
        """`positions` ascend in the as-sequenced `sequence`. The `?` leaves the other bases unknown."""
        candidates = np.flatnonzero(np.frombuffer(sequence.encode(), np.uint8) == ord(self.base))
        skips = np.diff(candidates.searchsorted(positions), prepend=-1) - 1
        text = ",".join([f"{self.base}+{self.code}?", *map(str, skips.tolist())]) + ";"
        return text, (probabilities * 256).clip(0, 255).astype(np.uint8).tobytes()

    def _competes_with(self, head: re.Match) -> bool:
        """A base's modifications share its probability. A duplex read also has them on its other strand."""
        if head[1][0] == "N":
            return self.code in ([head[2]] if head[2].isdigit() else list(head[2]))
        return head[1] in (f"{self.base}+", f"{reverse_complement(self.base)}-")


def set_groups(record: pysam.AlignedSegment, groups: list[Group]) -> None:
    for name in *_MM, *_ML, "MN":
        record.set_tag(name, None)
    if groups:
        record.set_tag("MM", "".join(text for text, _ in groups), "Z")
        record.set_tag("ML", array.array("B", b"".join(values for _, values in groups)))
        record.set_tag("MN", record.query_length, "i")


def _are_current(record: pysam.AlignedSegment) -> bool:
    if record.has_tag("MN"):
        return record.get_tag("MN") == record.query_length
    return record.query_length > 0 and "H" not in (record.cigarstring or "")


def _unsound() -> UnusableReadError:
    return UnusableReadError("stale or malformed modification tags")
