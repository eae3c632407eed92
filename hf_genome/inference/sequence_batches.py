"""Groups tiles into batches, so that a short input, or the end of a long one, still takes every core."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from hf_genome.inference.sequence_tiles import Tile


class Batch(NamedTuple):
    tiles: list[Tile]
    cores: int


def batch_tiles(
    tiles: Iterable[Tile], most_tokens: Callable[[], int], cores: int, tokens_a_core: int
) -> Iterator[Batch]:
    """Nothing is padded, so lengths mix freely and the order is kept. `most_tokens` may shrink on the way.

    A batch has one core, unless the whole input leaves some idle. It then has one for each `tokens_a_core`.
    """
    full, is_first = _fill(tiles, most_tokens), True
    while batches := list(itertools.islice(full, cores)):
        even = _spread([tile for batch in batches for tile in batch], cores)
        if max(map(_batch_tokens, even)) <= most_tokens():
            batches = even
        share = cores // len(batches) if is_first else 1
        for batch in batches:
            yield Batch(batch, max(1, min(share, _batch_tokens(batch) // tokens_a_core)))
        is_first = False


def _spread(tiles: list[Tile], count: int) -> list[list[Tile]]:
    """The tokens are cut into `count` equal parts, and a tile goes where its middle is."""
    parts: list[list[Tile]] = [[] for _ in range(count)]
    start, total = 0, _batch_tokens(tiles)
    for tile in tiles:
        parts[(start + _tokens(tile) // 2) * count // total].append(tile)
        start += _tokens(tile)
    return [part for part in parts if part]


def _fill(tiles: Iterable[Tile], most_tokens: Callable[[], int]) -> Iterator[list[Tile]]:
    batch: list[Tile] = []
    tokens = 0
    for tile in tiles:
        own = _tokens(tile)
        if batch and tokens + own > most_tokens():
            yield batch
            batch, tokens = [], 0
        batch.append(tile)
        tokens += own
    if batch:
        yield batch


def _batch_tokens(tiles: list[Tile]) -> int:
    return sum(map(_tokens, tiles))


def _tokens(tile: Tile) -> int:
    return len(tile.requests) * len(tile.requests[0].ids)
