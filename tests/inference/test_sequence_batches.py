import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hf_genome.inference.sequence_batches import batch_tiles
from hf_genome.inference.sequence_tiles import Tile
from hf_genome.models.dnabert.packed import Request


def batched(lengths, most_tokens, cores, tokens_a_core=100):
    """The lengths in each batch, and its cores."""
    tiles = (Tile(0, "", True, [Request(np.zeros(length), np.zeros(1))]) for length in lengths)
    batches = batch_tiles(tiles, lambda: most_tokens, cores, tokens_a_core)
    return [([len(tile.requests[0].ids) for tile in batch.tiles], batch.cores) for batch in batches]


@given(st.lists(st.integers(1, 512), max_size=80), st.integers(1, 2048), st.integers(1, 9))
def test_every_tile_comes_once_in_order_within_the_limits(lengths, most_tokens, cores):
    batches = batched(lengths, most_tokens, cores)
    assert [length for own, _ in batches for length in own] == lengths
    assert all(sum(own) <= most_tokens or len(own) == 1 for own, _ in batches)
    assert sum(own for _, own in batches) <= max(cores, len(batches))


@pytest.mark.parametrize(
    ("count", "cores", "sizes"),
    [(24, 2, [12, 12]), (8, 4, [2] * 4), (50, 2, [20, 20, 5, 5]), (24, 1, [20, 4])],
)
def test_the_end_of_the_input_is_shared_evenly(count, cores, sizes):
    assert batched([100] * count, 2048, cores) == [([100] * size, 1) for size in sizes]


def test_two_tiles_of_nearly_one_length_take_a_core_each():
    assert batched([511, 512], 2048, 2) == [([511], 1), ([512], 1)]


def test_idle_cores_join_a_batch_that_has_work_for_them():
    assert batched([500, 250], 2048, 8) == [([500], 4), ([250], 2)]
    assert batched([500], 2048, 8, tokens_a_core=1000) == [([500], 1)]
