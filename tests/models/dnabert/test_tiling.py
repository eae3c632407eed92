import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from hf_genome.models.dnabert.tiling import tile_shares, tile_starts


@given(st.integers(1, 3000), st.integers(12, 515))
def test_tiles_cover_every_base_and_kmer_once_from_either_end(bases, window):
    starts, size = tile_starts(bases, window), min(bases, window)
    assert starts[0] == 0
    assert (bases - size - starts[::-1] == starts).all()
    if len(starts) > 1:
        steps = np.diff(starts)
        assert 0 < steps.min() <= steps.max() <= min(steps.min() + 1, window - window // 4)
    for places in size, max(size - 5, 1):
        shares = tile_shares(starts, places)
        assert shares.min() >= 0 and shares.max() <= places
        covered = np.concatenate([np.arange(*share) for share in shares + starts[:, None]])
        assert covered.tolist() == list(range(starts[-1] + places))
