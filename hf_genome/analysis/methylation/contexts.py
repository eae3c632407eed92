"""Divides sites into groups by their sequence and by annotations, as the Rockfish paper does."""

import array
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from hf_genome.analysis.methylation.windows import GC_TILE, WindowSites
from hf_genome.io.intervals import read_intervals
from hf_genome.io.transcripts import Transcript

PROMOTER_REACH = SHORE_WIDTH = 2000
NO_GROUP = -1

_REPEAT_CLASSES = {"SINE": "SINE", "LINE": "LINE", "LTR": "LTR", "DNA": "DNA transposon"}
_REPEAT_CLASS = re.compile(r"(?:^|[\t#])(SINE|LINE|LTR|DNA)(?:[\t/?]|$)", re.IGNORECASE)


class Breakdown(NamedTuple):
    """`assign` gives each site of a window its index among `groups`, or NO_GROUP."""

    name: str
    groups: Sequence[str]
    assign: Callable[[WindowSites], np.ndarray]


SINGLETONS = Breakdown(
    "CpG neighbours", ["singleton", "non-singleton"], lambda sites: 1 - sites.is_singleton()
)
GC_CONTENT = Breakdown(
    "GC content",
    [f"{count / GC_TILE:.0%}" for count in range(1, GC_TILE + 1)],
    lambda sites: sites.gc_bases() - 1,
)


class Stretches:
    """Parts of a genome, in any order. They may overlap, and take 16 bytes each."""

    def __init__(self, stretches: Iterable[tuple[str, Iterable[int]]] = ()) -> None:
        self._waiting = defaultdict[str, array.array](partial(array.array, "q"))
        self._sorted: dict[str, tuple[np.ndarray, np.ndarray]] = {}
        self.contigs: set[str] = set()
        for contig, bounds in stretches:
            self.add(contig, bounds)

    def add(self, contig: str, bounds: Iterable[int]) -> None:
        """`bounds` has starts and stops in turn. All must be added before the first search."""
        self._waiting[contig].extend(bounds)
        self.contigs.add(contig)

    def contain(self, contig: str, positions: np.ndarray, margin: int = 0) -> np.ndarray:
        if contig not in self.contigs:
            return np.zeros(len(positions), bool)
        if contig not in self._sorted:
            starts, stops = np.frombuffer(self._waiting.pop(contig), np.int64).reshape(-1, 2).T
            order = starts.argsort()
            self._sorted[contig] = starts[order], np.maximum.accumulate(stops[order])
        starts, reaches = self._sorted[contig]
        last = starts.searchsorted(positions + margin, "right") - 1
        return (last >= 0) & (reaches[last] + margin > positions)


def _first_that_contains(
    name: str, layers: Mapping[str, tuple[Stretches, int]], rest: str, covers_genome: bool = True
) -> Breakdown:
    """Each layer has a margin. An annotation that `covers_genome` says nothing of a contig that it lacks."""
    annotated = set[str]().union(*(stretches.contigs for stretches, _ in layers.values()))

    def assign(sites: WindowSites) -> np.ndarray:
        if covers_genome and sites.contig not in annotated:
            return np.full(len(sites), NO_GROUP)
        inside = [own.contain(sites.contig, sites.position, margin) for own, margin in layers.values()]
        return np.select(inside, list(range(len(layers))), len(layers))

    return Breakdown(name, [*layers, rest], assign)


def by_genes(transcripts: Sequence[Transcript]) -> Breakdown:
    starts = Stretches((own.contig, (own.first_base, own.first_base + 1)) for own in transcripts)
    layers = {
        "promoter": (starts, PROMOTER_REACH),
        "exon": (Stretches((own.contig, own.exons) for own in transcripts), 0),
        "intron": (Stretches((own.contig, own.span) for own in transcripts), 0),
    }
    return _first_that_contains("genes", layers, "intergenic")


def by_islands(path: Path, lengths: Mapping[str, int]) -> Breakdown:
    islands = _read(path, lengths)
    layers = {name: (islands, step * SHORE_WIDTH) for step, name in enumerate(["island", "shore", "shelf"])}
    return _first_that_contains("CpG islands", layers, "open sea")


def by_repeats(path: Path, lengths: Mapping[str, int]) -> Breakdown:
    """A repeat's class may be in any cell, as RepeatMasker spells it."""
    classes = {name: Stretches() for name in [*_REPEAT_CLASSES.values(), "other repeat"]}
    for row in read_intervals(path, lengths, skip_absent=True):
        match = _REPEAT_CLASS.search("\t".join(row.cells.values()))
        name = _REPEAT_CLASSES[match[1].upper()] if match else "other repeat"
        classes[name].add(row.contig, (row.start, row.stop))
    layers = {name: (own, 0) for name, own in classes.items() if own.contigs}
    if list(layers) == ["other repeat"]:
        layers = {"repeat": layers["other repeat"]}
    return _first_that_contains("repeats", layers, "no repeat")


def by_regions(name: str, path: Path, lengths: Mapping[str, int]) -> Breakdown:
    return _first_that_contains(name, {"inside": (_read(path, lengths), 0)}, "outside", covers_genome=False)


def _read(path: Path, lengths: Mapping[str, int]) -> Stretches:
    rows = read_intervals(path, lengths, skip_absent=True)
    return Stretches((row.contig, (row.start, row.stop)) for row in rows)
