"""Cuts mapped reads into windows of the reference, and gathers each window's pieces on disk."""

import contextlib
import hashlib
import itertools
import sqlite3
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from hf_genome.analysis.basecall_accuracy import DELETION, INSERTION
from hf_genome.dna import reverse_complement
from hf_genome.io.reference import Hit, Reference
from hf_genome.io.scratch_database import scratch_database

WINDOW = 200  # The time to polish a base grows with this.
FLANK = 25  # Polished with the window but not scored, so that a cut cannot add or hide an error.

GAP = ord("-")
_LOWER_CASE = 0x20


class Piece(NamedTuple):
    """A read from `start` to `stop` on the reference. Pieces of low `rank` are drawn first.

    `columns` has "-" for a deleted base, and inserted bases in lower case.
    """

    contig: str
    window: int
    rank: int
    start: int
    stop: int
    columns: bytes

    def bases(self, start: int, stop: int) -> str:
        columns = self.columns
        if (start, stop) != (self.start, self.stop):
            cuts = _cuts(np.frombuffer(columns, np.uint8))
            columns = columns[cuts[start - self.start] : cuts[stop - self.start]]
        return columns.replace(b"-", b"").upper().decode()


class Window(NamedTuple):
    """`reads` are in the order drawn, and each spans `truth`. Only `scored` of it is this window's own."""

    reads: list[str]
    truth: str
    scored: range


class _Span(NamedTuple):
    """Named as in a minimap2 hit, for `Reference.span`."""

    ctg: str
    r_st: int
    r_en: int


def cut_read(name: str, sequence: str, hit: Hit, seed: int) -> Iterator[Piece]:
    called = sequence[hit.q_st : hit.q_en]
    called = called if hit.strand > 0 else reverse_complement(called)
    lengths, kinds = np.array(hit.cigar).T
    operations = np.repeat(kinds, lengths)
    columns = np.full(len(operations), GAP, np.uint8)
    columns[operations != DELETION] = np.frombuffer(called.encode(), np.uint8)
    columns[operations == INSERTION] |= _LOWER_CASE
    cuts, text = _cuts(columns), columns.tobytes()
    for window in range(hit.r_st // WINDOW, (hit.r_en - 1) // WINDOW + 1):
        start = max(window * WINDOW - FLANK, hit.r_st)
        stop = min((window + 1) * WINDOW + FLANK, hit.r_en)
        # By name, so that two basecallers are judged on the same reads, in whatever order they wrote them.
        digest = hashlib.blake2b(f"{seed} {window} {name}".encode(errors="replace"), digest_size=7).digest()
        piece = text[cuts[start - hit.r_st] : cuts[stop - hit.r_st]]
        yield Piece(hit.ctg, window, int.from_bytes(digest), start, stop, piece)


def _cuts(columns: np.ndarray) -> np.ndarray:
    """The column of each reference base, and then the end."""
    return np.append(np.flatnonzero(columns < ord("a")), len(columns))


class PieceStore:
    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database
        database.execute("CREATE TABLE pieces (contig, window_number, rank, start, stop, columns)")

    def __len__(self) -> int:
        return self._database.total_changes

    def add(self, pieces: Iterable[Piece]) -> None:
        self._database.executemany("INSERT INTO pieces VALUES (?, ?, ?, ?, ?, ?)", pieces)

    def windows(self, reference: Reference, most_reads: int) -> Iterator[Window]:
        rows = self._database.execute("SELECT * FROM pieces ORDER BY contig, window_number, rank")
        for (contig, number), group in itertools.groupby(rows, lambda row: row[:2]):
            # Spares stand in for the pieces that end too early.
            pieces = list(map(Piece._make, itertools.islice(group, 2 * most_reads)))
            start, stop = _fullest_stretch(pieces)
            spanning = [piece for piece in pieces if piece.start <= start and piece.stop >= stop]
            yield Window(
                [piece.bases(start, stop) for piece in spanning[:most_reads]],
                reference.span(_Span(contig, start, stop)),
                range(number * WINDOW - start, (number + 1) * WINDOW - start),
            )


@contextlib.contextmanager
def piece_store() -> Iterator[PieceStore]:
    with scratch_database("The mapped reads", "3 bytes free for each base") as database:
        yield PieceStore(database)


def _fullest_stretch(pieces: list[Piece]) -> tuple[int, int]:
    """The start and stop with most bases between them, counting only the pieces that span both.

    That is nearly always the whole window. At an amplicon's end, which few reads reach exactly, it is less.
    """
    starts, start_index = np.unique([piece.start for piece in pieces], return_inverse=True)
    stops, stop_index = np.unique([piece.stop for piece in pieces], return_inverse=True)
    exactly = np.zeros((len(starts), len(stops)), np.int64)
    np.add.at(exactly, (start_index, stop_index), 1)
    spanning = exactly.cumsum(0)[:, ::-1].cumsum(1)[:, ::-1]
    first, last = np.unravel_index((spanning * (stops - starts[:, None])).argmax(), spanning.shape)
    return int(starts[first]), int(stops[last])
