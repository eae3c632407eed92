"""Checks variants against the genome, and gives each allele one form, however the VCF spells it."""

import itertools
import re
from collections import deque
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from hf_genome.errors import InputError
from hf_genome.io.contigs import absent_contig, other_spelling
from hf_genome.io.genome import Genome
from hf_genome.io.tables import shortened
from hf_genome.io.vcf import Record

MISMATCH_SHARE = 0.05  # On a wrong build, three in four differ.
CHECKED_TOGETHER = 1000  # Records.

_BASES = re.compile("[ACGT]+")


class Mismatch(NamedTuple):
    status: str
    message: str


Checked = tuple[Record, Mismatch | None]


class Change(NamedTuple):
    """Two alleles, and the genome on either side of them."""

    left: str
    ref: str
    alt: str
    right: str

    @property
    def longest(self) -> int:
        return max(len(self.ref), len(self.alt))


def check_records(records: Iterable[Record], genome: Genome, most_share: float) -> Iterator[Checked]:
    """Refuses as soon as over `most_share` of a run of records do not fit. The first run is read ahead."""
    if not 0 <= most_share <= 1:
        raise InputError(f"the share of mismatches must be from 0 to 1, got {most_share}.")
    checked = ((record, _mismatch(record, genome)) for record in records)
    head = list(itertools.islice(checked, CHECKED_TOGETHER))
    recent: deque[tuple[int, Mismatch]] = deque()

    def note(number: int, mismatch: Mismatch | None) -> None:
        if mismatch:
            recent.append((number, mismatch))
            while recent[0][0] <= number - CHECKED_TOGETHER:
                recent.popleft()
            if len(recent) > most_share * len(head):
                raise InputError(
                    f"{recent[0][1].message} Over {100 * most_share:g}% of the records around it do not fit "
                    f"{genome.path}. Give the FASTA that the variants were called on. `variants` can "
                    "leave such records unscored, with a higher --max-mismatch-share."
                )

    for number, (_, mismatch) in enumerate(head):
        note(number, mismatch)
    yield from head
    for number, (record, mismatch) in enumerate(checked, len(head)):
        note(number, mismatch)
        yield record, mismatch


def _mismatch(record: Record, genome: Genome) -> Mismatch | None:
    where, contig, position, ref = record.where, record.contig, record.position, record.ref
    if (length := genome.lengths.get(contig)) is None:
        if other_spelling(contig, genome.lengths):
            raise absent_contig(contig, genome.lengths, where)
        return Mismatch("absent_contig", str(absent_contig(contig, genome.lengths, where)))
    if position < 1 or position + len(ref) - 1 > length:
        side = "before the start" if position < 1 else "past the end"
        message = f"{where} has REF at {position:,}, {side} of {contig}, which runs from 1 to {length:,}."
        return Mismatch("outside_contig", message)
    found = genome.fetch(contig, position - 1, position - 1 + len(ref))
    if found == ref or all(own in (base, "N") for own, base in zip(ref, found, strict=True)):
        return None
    return Mismatch(
        "ref_mismatch",
        f"{where} has REF {shortened(ref)} at {contig}:{position}, but the genome has {shortened(found)}.",
    )


def unscorable(ref: str, alt: str) -> str | None:
    """The reason, if the alleles' own text gives one."""
    if alt in (".", "*"):
        return "no_alt" if alt == "." else "spanning_deletion"
    if alt.startswith("<"):
        return "symbolic"
    if "[" in alt or "]" in alt or "." in (alt[0], alt[-1]):
        return "breakend"
    if not _BASES.fullmatch(ref + alt):
        return "unknown_base"
    return "same_as_ref" if ref == alt else None


def locate(record: Record, alt: str, genome: Genome, reach: int) -> Change:
    """Bases that the alleles share are trimmed. An indel in a repeat covers every place where it could lie.

    That depends only on the two haplotypes. Alleles of up to `reach` bases get `reach` on either side, if
    the contig has them.
    """
    start, stop = record.position - 1, record.position - 1 + len(record.ref)
    left = genome.fetch(record.contig, start - 2 * reach, start)
    right = genome.fetch(record.contig, stop, stop + 2 * reach)
    before = len(left) + _shared_start(record.ref + right, alt + right)
    after = len(right) + _shared_start((left + record.ref)[::-1], (left + alt)[::-1])
    old, new = left + record.ref + right, left + alt + right
    shorter = min(len(old), len(new))
    before, after = min(before, shorter - after), min(after, shorter - before)
    ref_stop = len(old) - after
    return Change(
        old[:before][-reach:], old[before:ref_stop], new[before : len(new) - after], old[ref_stop:][:reach]
    )


def changed_span(record: Record, alt: str) -> tuple[int, int]:
    """The reference bases that `alt` replaces, from 0. For an insertion it is empty, at the base after."""
    before = _shared_start(record.ref, alt)
    after = _shared_start(record.ref[before:][::-1], alt[before:][::-1])
    return record.position - 1 + before, record.position - 1 + len(record.ref) - after


def _shared_start(first: str, second: str) -> int:
    return sum(1 for _ in itertools.takewhile(bool, map(str.__eq__, first, second)))


def known_flanks(change: Change, window: int) -> Change:
    """The same flanks for both alleles: what fits in `window`, up to the nearest unknown base."""
    size = max(window - change.longest, 0) // 2
    left, right = (_BASES.match(flank, 0, size) for flank in (change.left[::-1], change.right))
    return change._replace(left=left[0][::-1] if left else "", right=right[0] if right else "")


def centred_windows(change: Change, window: int) -> list[str]:
    """REF's and ALT's, of equal length. Near a contig's end, they slide to stay inside it."""
    left, ref, alt, right = change
    size, windows = min(window, len(left) + min(len(ref), len(alt)) + len(right)), []
    for allele in ref, alt:
        bases = left + allele + right
        start = min(max(len(left) - (size - len(allele) + 1) // 2, 0), len(bases) - size)
        windows.append(bases[start : start + size])
    return windows
