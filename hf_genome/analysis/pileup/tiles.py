"""Gathers labels by stretch of the reference, and counts them into bedMethyl rows."""

import itertools
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from hf_genome.analysis.pileup.labels import FIRST_CALL, Legend
from hf_genome.analysis.pileup.projection import TILE
from hf_genome.analysis.pileup.records import Projected
from hf_genome.io import bedmethyl
from hf_genome.io.bam_bytes import compiled

# Labels wait until the tile is complete, when only the few sites with calls need counting. Past this depth,
# counting every site takes less memory.
MOST_WAITING_DEPTH = 128
FEWEST_BYTES_TO_COUNT = 1 << 18

_HAPLOTYPE, _SITE, _LENGTH = range(3)


class Place(NamedTuple):
    contig: int
    start: int
    barcode: str


class Share(NamedTuple):
    """One batch's labels in one tile, end to end. A site is `strand * TILE + position in the tile`."""

    pieces: np.ndarray  # [pieces, 3]: haplotype, first site and length.
    labels: np.ndarray


def split_into_tiles(batch: Projected) -> list[tuple[Place, Share]]:
    pieces, owners = batch.pieces, batch.pieces["record"]
    positions = pieces["start"] % TILE
    keys = np.stack(
        [batch.records["contig"][owners], pieces["start"] - positions, batch.barcode_indexes[owners]]
    )
    order = np.lexsort(keys)
    table = np.stack(
        [batch.records["haplotype"][owners], pieces["strand"] * TILE + positions, pieces["length"]], 1
    )
    keys, table, offsets = keys[:, order], table[order], pieces["offset"][order]
    firsts = np.flatnonzero(np.diff(keys, prepend=-1).any(axis=0))

    shares = []
    for first, stop in itertools.pairwise([*firsts, len(order)]):
        contig, start, barcode = keys[:, first].tolist()
        own = table[first:stop].copy()  # A view would keep the whole batch in memory.
        labels = _gather(batch.labels, offsets[first:stop], own)
        shares.append((Place(contig, start, batch.barcodes[barcode]), Share(own, labels)))
    return shares


class Tile:
    """`counts` is [haplotypes, sites, labels]."""

    def __init__(self) -> None:
        self.sites = np.empty(0, np.int64)
        self.counts = np.zeros((1, 0, FIRST_CALL), np.uint32)
        self._waiting: list[Share] = []
        self._waiting_bytes = 0

    def add(self, share: Share) -> None:
        self._waiting.append(share)
        self._waiting_bytes += share.labels.nbytes + share.pieces.nbytes
        if self._waiting_bytes > FEWEST_BYTES_TO_COUNT:
            starts = np.concatenate([waiting.pieces[:, _SITE] for waiting in self._waiting]) % TILE
            extent = np.ptp(starts) + share.pieces[:, _LENGTH].max()
            if self._waiting_bytes > MOST_WAITING_DEPTH * extent:
                self.count_waiting(lowest_label=0)

    def count_waiting(self, lowest_label: int = FIRST_CALL) -> None:
        """Count at the sites counted before, and wherever a label is at least `lowest_label`."""
        haplotypes, _, label_count = self.counts.shape
        highest = np.zeros(2 * TILE, np.uint8)  # One more than the highest label, or 0 for no labels.
        for pieces, labels in self._waiting:
            _raise_highest(highest, pieces, labels)
            haplotypes = max(haplotypes, pieces[:, _HAPLOTYPE].max() + 1)
        is_site = highest > lowest_label
        is_site[self.sites] = True
        sites = np.flatnonzero(is_site)

        counts = np.zeros((haplotypes, len(sites), max(label_count, highest.max())), np.uint32)
        counts[: len(self.counts), np.searchsorted(sites, self.sites), :label_count] = self.counts
        for pieces, labels in self._waiting:
            _count(counts, sites, pieces, labels)
        self.sites, self.counts, self._waiting, self._waiting_bytes = sites, counts, [], 0

    def rows(
        self, start: int, legend: Legend, context: str | None, combine_strands: bool, by_haplotype: bool
    ) -> Iterator[tuple[int | None, np.ndarray]]:
        """Rows for all reads, and then for each haplotype.

        With `context`, the reference from one base before the tile to one after, only CpGs have rows.
        """
        self.count_waiting()
        strands, positions = np.divmod(self.sites, TILE)
        order = np.argsort(positions, kind="stable")
        if context is not None:
            bases = np.frombuffer(context.encode(errors="replace").ljust(TILE + 2), np.uint8)
            cytosines = (positions + 1 - (0 if combine_strands else strands))[order]
            order = order[(bases[cytosines] == ord("C")) & (bases[cytosines + 1] == ord("G"))]
        if combine_strands:
            strands[:] = bedmethyl.BOTH_STRANDS

        total = self.counts[0] if len(self.counts) == 1 else self.counts.sum(axis=0, dtype=np.uint32)
        for haplotype, counts in [(None, total), *(enumerate(self.counts) if by_haplotype else ())]:
            yield haplotype, _rows(counts, order, positions + start, strands, legend.fields, legend.is_tested)


def complete_tiles(
    batches: Iterable[tuple[tuple[int, int], list[tuple[Place, Share]]]],
) -> Iterator[list[tuple[Place, Tile]]]:
    """Tiles in order. Each batch comes with a contig and position before which no later read starts."""
    tiles: dict[Place, Tile] = {}
    for (contig, position), shares in batches:
        for place, share in shares:
            if place not in tiles:
                tiles[place] = Tile()
            tiles[place].add(share)
        # Combining strands moves a read one base to the left.
        if done := sorted(
            place for place in tiles if (place.contig, place.start + TILE) < (contig, position)
        ):
            yield [(place, tiles.pop(place)) for place in done]
    yield [(place, tiles[place]) for place in sorted(tiles)]


@compiled
def _gather(labels: np.ndarray, offsets: np.ndarray, pieces: np.ndarray) -> np.ndarray:
    gathered, used = np.empty(pieces[:, _LENGTH].sum(), np.uint8), 0
    for piece in range(len(pieces)):
        source, target = labels[offsets[piece] :], gathered[used:]
        for index in range(pieces[piece, _LENGTH]):
            target[index] = source[index]
        used += pieces[piece, _LENGTH]
    return gathered


@compiled
def _raise_highest(highest: np.ndarray, pieces: np.ndarray, labels: np.ndarray) -> None:
    used = 0
    for piece in range(len(pieces)):
        source, target = labels[used:], highest[pieces[piece, _SITE] :]
        for index in range(pieces[piece, _LENGTH]):
            target[index] = max(target[index], np.uint8(source[index] + 1))
        used += pieces[piece, _LENGTH]


@compiled
def _count(counts: np.ndarray, sites: np.ndarray, pieces: np.ndarray, labels: np.ndarray) -> None:
    used = 0
    for piece in range(len(pieces)):
        haplotype, start, length = pieces[piece, _HAPLOTYPE], pieces[piece, _SITE], pieces[piece, _LENGTH]
        first, stop = np.searchsorted(sites, start), np.searchsorted(sites, start + length)
        own_counts, own_sites = counts[haplotype, first:stop], sites[first:stop]
        for index in range(len(own_sites)):
            own_counts[index, labels[np.uint64(used + own_sites[index] - start)]] += 1
        used += length


@compiled
def _rows(
    counts: np.ndarray,
    order: np.ndarray,
    positions: np.ndarray,
    strands: np.ndarray,
    fields: np.ndarray,
    is_tested: np.ndarray,
) -> np.ndarray:
    """Sites of one position and strand share rows. As in modkit, a site adds nothing without a call."""
    rows = np.zeros((len(order) * len(fields), bedmethyl.FIELDS), np.uint32)
    count = first = 0
    while first < len(order):
        position, strand = positions[order[first]], strands[order[first]]
        stop = first + 1
        while stop < len(order) and positions[order[stop]] == position and strands[order[stop]] == strand:
            stop += 1
        for code in range(len(fields)):
            has_row = False
            for index in range(first, stop):
                site, calls = order[index], 0
                for label in range(FIRST_CALL, counts.shape[1]):
                    calls += counts[site, label] * is_tested[code, label]
                if calls:
                    has_row = True
                    for label in range(counts.shape[1]):
                        if fields[code, label] >= 0:
                            rows[count, fields[code, label]] += counts[site, label]
            if has_row:
                rows[count, bedmethyl.POSITION], rows[count, bedmethyl.STRAND] = position, strand
                rows[count, bedmethyl.CODE] = code
                count += 1
        first = stop
    return rows[:count]
