"""Runs pyslow5 in a process of its own, because it can crash on a damaged record.

Requests are pickled to standard input, and answers to standard output. None stands for a record that could
not be decoded.
"""

import functools
import pickle
import sys
from collections.abc import Iterator
from typing import Any

import pyslow5

RECORDS_PER_THREAD = 16


@functools.lru_cache(maxsize=64)
def _opened(path: str) -> Any:
    return pyslow5.Open(path, "r")


def every_record(path: str) -> Iterator[Any]:
    """It never ends: the reader knows how many records there are, and stops this process after them."""
    while True:
        # pyslow5 stops at a bad record, and carries on after it when asked again.
        yield from _opened(path).seq_reads(aux="all")
        yield None


def records_in_threads(path: str, threads: int) -> Iterator[Any]:
    """Faster, but the library crashes on a record that it cannot decode."""
    yield from _opened(path).seq_reads_multi(
        threads=threads, batchsize=RECORDS_PER_THREAD * threads, aux="all"
    )
    yield None


def read_ids(path: str) -> Iterator[Any]:
    yield _opened(path).get_read_ids()[0]


def records(path: str, wanted: list[str]) -> Iterator[Any]:
    return map(_opened(path).get_read, wanted)


if __name__ == "__main__":
    while True:
        request, *arguments = pickle.load(sys.stdin.buffer)
        for answer in globals()[request](*arguments):
            pickle.dump(answer, sys.stdout.buffer, pickle.HIGHEST_PROTOCOL)
            sys.stdout.buffer.flush()
