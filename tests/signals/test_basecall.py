import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hf_genome.signals.basecall import Basecall, move_table, qualities_from_confidence
from hf_genome.signals.read import ReadInfo


@given(st.lists(st.booleans(), min_size=1, max_size=20), st.lists(st.booleans(), max_size=1))
def test_a_move_table_keeps_a_base_that_starts_in_the_leftover_samples(whole, leftover):
    moves = move_table(np.array(whole + leftover), len(whole))
    assert len(moves) == len(whole)
    assert moves.sum() == min(sum(whole + leftover), len(whole))
    assert (moves >= whole).all()


def test_qualities_are_calibrated_and_clamped():
    confidence = np.array([0.0, 0.9, 0.99, 1.0], np.float32)
    assert qualities_from_confidence(confidence, 1.3, -0.4).tolist() == [1, 13, 26, 50]


def test_mean_quality_averages_errors_and_skips_the_leader():
    call = Basecall(ReadInfo("read"), 0, 3, qualities=np.array([1] * 60 + [10, 30], np.uint8))
    assert call.mean_quality == pytest.approx(12.967, abs=1e-3)
