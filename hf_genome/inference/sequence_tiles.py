"""Cuts sequences into what the network reads, and puts its outputs together again."""

import enum
import itertools
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from hf_genome.dna import encode, reverse_complement
from hf_genome.models.dnabert.kmers import centre_kmers, input_ids
from hf_genome.models.dnabert.packed import Request
from hf_genome.models.dnabert.tiling import tile_shares, tile_starts


class Pooling(enum.Enum):
    """Which tokens speak for a sequence."""

    CLS = enum.auto()
    MEAN = enum.auto()
    PER_BASE = enum.auto()


class Tile(NamedTuple):
    """A request for each strand. Their wanted tokens stand for the same places, in the same order."""

    number: int
    id: str
    is_last: bool
    requests: list[Request]


class Piece(NamedTuple):
    """A sequence's one row of `values`, or the rows of its bases from `start` on."""

    number: int
    id: str
    start: int
    values: np.ndarray


_ONLY_CLS = np.zeros(1, np.int64)


def cut_tiles(
    named: Iterable[tuple[str, str]], k: int, window: int, pooling: Pooling, both_strands: bool
) -> Iterator[Tile]:
    """From ids and sequences of at least k bases. Only one tile of a sequence is ever encoded at once."""
    for number, (name, sequence) in enumerate(named):
        size = min(len(sequence), window)
        places = size if pooling is Pooling.PER_BASE else size - k + 1
        tokens = 1 + (centre_kmers(size, k) if pooling is Pooling.PER_BASE else np.arange(places))
        for start, (first, end) in _spans(len(sequence), window, places):
            bases, requests = sequence[start : start + size], []
            strands = [(bases, tokens)]
            if both_strands:
                strands.append((reverse_complement(bases), tokens[::-1]))
            for text, own in strands:
                wanted = _ONLY_CLS if pooling is Pooling.CLS else own[first:end]
                requests.append(Request(input_ids(encode(text), k), wanted))
            yield Tile(number, name, start + size == len(sequence), requests)


def _spans(bases: int, window: int, places: int) -> Iterable[tuple[int, tuple[int, int]]]:
    if bases <= window:  # The usual case, which is worth sparing NumPy's overhead.
        return [(0, (0, places))]
    starts = tile_starts(bases, window)
    return zip(starts, tile_shares(starts, places), strict=True)


def join_tiles(scored: Iterable[tuple[Tile, list[np.ndarray]]], pooling: Pooling) -> Iterator[Piece]:
    """Each request comes with a row for each wanted token or, under MEAN, with their sum alone."""
    done, total = 0, np.zeros(1)
    for tile, strands in scored:
        values = strands[0] if len(strands) == 1 else (strands[0] + strands[1]) / 2
        if pooling is Pooling.PER_BASE:
            yield Piece(tile.number, tile.id, done, values)
        else:
            total = total + values
        done += len(tile.requests[0].wanted)
        if tile.is_last:
            if pooling is not Pooling.PER_BASE:
                yield Piece(tile.number, tile.id, 0, (total / done).astype(np.float32))
            done, total = 0, np.zeros(1)


def whole_sequences(pieces: Iterable[Piece], per_base: bool) -> Iterator[np.ndarray]:
    if not per_base:
        return (piece.values[0] for piece in pieces)
    groups = itertools.groupby(pieces, lambda piece: piece.number)
    return (np.concatenate([piece.values for piece in own]) for _, own in groups)
