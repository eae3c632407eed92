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
    while together := [tile for batch in itertools.islice(full, cores) for tile in batch]:
        batches = _spread(together, most_tokens(), cores)
        share = cores // len(batches) if is_first else 1
        for batch in batches:
            yield Batch(batch, max(1, min(share, sum(map(_tokens, batch)) // tokens_a_core)))
        is_first = False


def _spread(tiles: list[Tile], most_tokens: int, count: int) -> list[list[Tile]]:
    sizes = list(map(_tokens, tiles))
    even = -(-sum(sizes) // count) + max(sizes) - 1  # No batch is then closed below its share.
    return list(_fill(tiles, lambda: min(even, most_tokens)))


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


def _tokens(tile: Tile) -> int:
    return len(tile.requests) * len(tile.requests[0].ids)
