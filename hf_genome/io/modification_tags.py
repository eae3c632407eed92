"""Decodes the MM and ML tags of the SAM specification.

An MM tag is a list of groups. Each has a head, such as `C+m?`, and then says how many bases of that kind to
pass over before each call. Heads repeat from read to read, so Python parses them and Numba does the rest.
"""

import re
from typing import NamedTuple

import numpy as np

from hf_genome.dna import BASES, UNKNOWN_CODE
from hf_genome.io.bam_bytes import COMMA, SEMICOLON, borrowing, compiled, complement

IMPLIED = -1  # The tag's mode says that the base is unmodified.
UNKNOWN = -2

_HEAD = re.compile(r"([ACGTUN])([+-])([A-Za-z]+|[0-9]+)[.?]?")
_QUESTION_MARK, _ZERO, _LETTER_A, _LETTER_N = b"?0AN"


class Target(NamedTuple):
    """All that a tag says about one base of the read as sequenced, or about the base paired with it."""

    base: int  # An index into ACGT, or UNKNOWN_CODE.
    is_opposite: bool
    codes: tuple[str, ...]
    columns: np.ndarray  # For each code in the tag, in order: its index in `codes`, or -1.


def parse_targets(mm: str) -> list[Target] | None:
    """None if a head is malformed, or if a modification is given twice."""
    entries = []
    for group in mm.removesuffix(";").split(";"):
        if not (head := _HEAD.fullmatch(group.partition(",")[0])):
            return None
        letter, sign, codes = head.groups()
        bases = range(UNKNOWN_CODE + 1) if letter == "N" else [BASES.index(letter.replace("U", "T"))]
        subjects = {(base, sign == "-") for base in bases}
        entries += [(subjects, code) for code in ([codes] if codes.isdigit() else codes)]

    targets = []
    for subject in sorted(set().union(*(subjects for subjects, _ in entries))):
        own = sorted(code for subjects, code in entries if subject in subjects)
        if len(set(own)) < len(own):
            return None
        columns = [own.index(code) if subject in subjects else -1 for subjects, code in entries]
        targets.append(Target(*subject, tuple(own), np.array(columns, np.int64)))
    return targets


@compiled
def decode_target(
    bases: np.ndarray, is_reverse: bool, mm: np.ndarray, ml: np.ndarray, base: int, columns: np.ndarray
) -> tuple[bool, np.ndarray, np.ndarray]:
    """Whether the tags fit the read, where the target's base is in SEQ, and the values [codes, positions].

    A value is from ML, or is IMPLIED or UNKNOWN. `mm` must have the heads that `columns` was made from.
    """
    positions = _find(bases, complement(base) if is_reverse else base)
    values = np.full((columns.max() + 1, len(positions)), UNKNOWN, np.int16)
    return _fill(values, positions, len(bases), is_reverse, mm, ml, columns), positions, values


@borrowing
def _fill(
    values: np.ndarray,
    positions: np.ndarray,
    length: int,
    is_reverse: bool,
    mm: np.ndarray,
    ml: np.ndarray,
    columns: np.ndarray,
) -> bool:
    offset = first_code = used = 0
    while offset < len(mm):
        counts_every_base = mm[offset] == _LETTER_N
        offset, codes, is_implicit = _read_head(mm, offset)
        group = columns[first_code : first_code + codes]
        first_code += codes
        if len(group) != codes:
            return False
        if group[0] < 0:  # It is checked with its own target.
            while offset < len(mm) and mm[offset] != SEMICOLON:
                used += codes * (mm[offset] == COMMA)
                offset += 1
        elif is_implicit:
            for column in group:
                values[column] = IMPLIED

        rank, candidates = -1, length if counts_every_base else len(positions)
        while offset < len(mm) and mm[offset] != SEMICOLON:
            offset, skip = _read_skip(mm, offset)
            rank, used = rank + skip + 1, used + codes
            if skip < 0 or rank >= candidates or used > len(ml):
                return False
            index = candidates - 1 - rank if is_reverse else rank
            if counts_every_base:
                index = _index_of(positions, index)
            if index >= 0:
                for code in range(codes):
                    values[group[code], index] = ml[used - codes + code]
        offset += 1
    return used == len(ml)


@compiled
def _find(bases: np.ndarray, base: int) -> np.ndarray:
    positions, count = np.empty(len(bases) + 1, np.uint32), np.uint64(0)
    for position in range(len(bases)):  # Without a branch, which would be mispredicted at every other base.
        positions[count] = position
        count += np.uint64(bases[position] == base)
    return positions[:count]


@borrowing
def _index_of(positions: np.ndarray, position: int) -> int:
    index = int(np.searchsorted(positions, position))
    return index if index < len(positions) and positions[index] == position else -1


@borrowing
def _read_head(mm: np.ndarray, offset: int) -> tuple[int, int, bool]:
    """Where it stops, its number of codes, and whether the bases passed over are unmodified."""
    offset, letters = offset + 2, 0
    while offset < len(mm) and mm[offset] != COMMA and mm[offset] != SEMICOLON:
        letters += mm[offset] >= _LETTER_A
        offset += 1
    return offset, max(letters, 1), mm[offset - 1] != _QUESTION_MARK  # A ChEBI number is one code.


@borrowing
def _read_skip(mm: np.ndarray, comma: int) -> tuple[int, int]:
    """Where the number after a comma stops, and its value or -1."""
    offset, value = comma + 1, 0
    while offset < len(mm) and _ZERO <= mm[np.uint64(offset)] < _ZERO + 10:
        value = 10 * value + mm[np.uint64(offset)] - _ZERO
        offset += 1
    return offset, value if mm[comma] == COMMA and 1 < offset - comma < 12 else -1
