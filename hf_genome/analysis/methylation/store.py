"""Holds calls and true counts on disk by window of the reference, so that inputs can come in any order."""

import itertools
import sqlite3
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from hf_genome.analysis.methylation.calls import ReadCalls
from hf_genome.io.methylation_truth import TrueSites

WINDOW = 1 << 20
CALLS_AT_ONCE = 1 << 18

_PROBABILITY_BITS = 10  # A call is 32 bits: its site within the window, and then its probability.


class Window(NamedTuple):
    """`contig` is a number in the reference's order."""

    contig: int
    number: int


class Calls(NamedTuple):
    """An entry for each call. `site` counts from the window's start, and `read` tells reads apart."""

    caller: np.ndarray
    read: np.ndarray
    site: np.ndarray
    probability: np.ndarray


class CallStore:
    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database
        database.executescript(
            """PRAGMA page_size = 16384; PRAGMA journal_mode = OFF;
            CREATE TABLE truth (contig, number, sites);
            CREATE INDEX truth_by_window ON truth (contig, number);
            CREATE TABLE calls (sample, caller, contig, number, read, is_duplex_parent, calls);"""
        )

    def add_truth(self, contig: int, sites: TrueSites) -> None:
        rows = np.stack(sites[1:], axis=1).astype(np.uint32)
        # A window's first base can be the G of a CpG that belongs to the window before.
        edges = np.flatnonzero(sites.position % WINDOW == 0)
        numbers = np.append(sites.position // WINDOW, sites.position[edges] // WINDOW - 1)
        order = numbers.argsort(kind="stable")
        rows, numbers = np.concatenate([rows, rows[edges]])[order], numbers[order]
        self._database.executemany(
            "INSERT INTO truth VALUES (?, ?, ?)",
            ((contig, int(numbers[start]), rows[start:stop].tobytes()) for start, stop in _runs(numbers)),
        )

    def truth(self, window: Window) -> np.ndarray:
        """[rows, 3]: position, modified and coverage."""
        rows = self._database.execute("SELECT sites FROM truth WHERE contig = ? AND number = ?", window)
        return np.frombuffer(b"".join(row for (row,) in rows), np.uint32).reshape(-1, 3).astype(np.int64)

    def add_calls(self, sample: int, caller: int, contigs: np.ndarray, calls: ReadCalls) -> None:
        """`contigs` has the number for each of the BAM's, or -1 to leave one out."""
        numbers, sites = np.divmod(calls.site, 2 * WINDOW)
        packed = (sites << _PROBABILITY_BITS | calls.probability).astype(np.uint32)
        own_contigs, reads = contigs[calls.records["contig"]].tolist(), calls.reads.tolist()
        is_parent = (calls.records["duplex"] == -1).tolist()
        runs = ((start, stop, calls.owner[start]) for start, stop in _runs(calls.owner << 32 | numbers))
        self._database.executemany(
            f"INSERT INTO calls VALUES ({sample:d}, {caller:d}, ?, ?, ?, ?, ?)",
            (
                (own_contigs[at], int(numbers[start]), reads[at], is_parent[at], packed[start:stop].tobytes())
                for start, stop, at in runs
                if own_contigs[at] >= 0
            ),
        )

    def remove_duplex_parents(self, sample: int, caller: int) -> None:
        query = "DELETE FROM calls WHERE sample = ? AND caller = ? AND is_duplex_parent"
        self._database.execute(query, (sample, caller))

    def sort_calls(self) -> None:
        self._database.execute("CREATE INDEX calls_by_window ON calls (sample, contig, number, read)")

    def calls(self, sample: int, window: Window) -> Iterator[Calls]:
        """In batches of bounded size, however deep the window is. A read's calls are never parted."""
        rows = self._database.execute(
            "SELECT read, caller, calls FROM calls WHERE (sample, contig, number) = (?, ?, ?) ORDER BY read",
            (sample, *window),
        )
        batch, size = list[tuple[int, int, bytes]](), 0
        for row in rows:
            if size >= 4 * CALLS_AT_ONCE and row[0] != batch[-1][0]:
                yield _unpack(batch)
                batch, size = [], 0
            batch.append(row)
            size += len(row[2])
        if batch:
            yield _unpack(batch)


def _unpack(rows: list[tuple[int, int, bytes]]) -> Calls:
    hashes, callers, blobs = zip(*rows, strict=True)
    lengths = np.fromiter(map(len, blobs), np.int64) // 4
    reads = np.unique(np.array(hashes, np.int64), return_inverse=True)[1]
    packed = np.frombuffer(b"".join(blobs), np.uint32).astype(np.int64)
    sites, probabilities = packed >> _PROBABILITY_BITS, packed & (1 << _PROBABILITY_BITS) - 1
    return Calls(np.repeat(callers, lengths), np.repeat(reads, lengths), sites, probabilities)


def _runs(keys: np.ndarray) -> Iterator[tuple[int, int]]:
    """The start and stop of each run of equal keys."""
    return itertools.pairwise([*np.flatnonzero(np.diff(keys, prepend=keys[:1] - 1)).tolist(), len(keys)])
