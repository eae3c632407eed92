"""A stretch of a contig, as samtools spells it."""

import contextlib
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import pysam

from hf_genome.errors import InputError
from hf_genome.io.alignments import damaged_file, open_alignments, read_records


class Region(NamedTuple):
    """0-based and half-open."""

    contig: str
    start: int
    stop: int

    @classmethod
    def parse(cls, text: str, lengths: dict[str, int], source: Path, option: str = "--region") -> "Region":
        """CONTIG, CONTIG:START or CONTIG:START-END, 1-based and inclusive."""
        match = None if text in lengths else re.fullmatch(r"(.+):(\d[\d,]*)(?:-(\d[\d,]*)?)?", text)
        contig, first, last = match.groups() if match else (text, None, None)
        if contig not in lengths:
            known = ", ".join(list(lengths)[:3]) or "none, as it is not aligned"
            raise InputError(
                f"{source}: has no contig {contig!r} for {option}. Its first contigs are {known}."
            )
        start = max(int(first.replace(",", "")) - 1, 0) if first else 0
        stop = min(int(last.replace(",", "")), lengths[contig]) if last else lengths[contig]
        if start >= stop:
            raise InputError(f"{option} {text} is empty. {contig} runs from 1 to {lengths[contig]:,}.")
        return cls(contig, start, stop)

    def fetch(self, alignments: pysam.AlignmentFile, path: Path) -> Iterator[pysam.AlignedSegment]:
        """Through the index."""
        try:
            yield from (record for record in alignments.fetch(*self) if not record.is_unmapped)
        except OSError as error:
            raise damaged_file(path, "the region cannot be read") from error

    def records(self, path: Path) -> Iterator[pysam.AlignedSegment]:
        """Those that overlap the region, in file order. An index is used unless it is older than the file."""
        with contextlib.closing(open_alignments(path)) as alignments:
            if has_current_index(alignments, path):
                yield from self.fetch(alignments, path)
                return
        for record in read_records(path):
            is_on_contig = not record.is_unmapped and record.reference_name == self.contig
            if (
                is_on_contig
                and record.reference_start < self.stop
                and (record.reference_end or 0) > self.start
            ):
                yield record


def has_current_index(alignments: pysam.AlignmentFile, path: Path) -> bool:
    indexes = [Path(f"{path}.bai"), Path(f"{path}.csi"), path.with_suffix(".bai")]
    times = [index.stat().st_mtime for index in indexes if index.exists()]
    return bool(times) and min(times) >= path.stat().st_mtime and alignments.has_index()
