import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from hf_genome.io.signal_files import read_signals
from hf_genome.signals.normalise import fit_scaling


def median_and_mad(values):
    median = np.median(values)
    return median, 1.4826 * np.median(np.abs(values - median))


def noisiest_section_sample_by_sample(signal):
    noisy = np.ones(len(signal), int)
    for start in range(0, len(signal) - 99, 100):
        noisy[start : start + 100] = signal[start : start + 100].std() > signal.std() / 6
    noisy[[0, -1]] = 0
    rises, falls = np.flatnonzero(np.diff(noisy) == 1), np.flatnonzero(np.diff(noisy) == -1)
    if not len(rises):
        return signal
    longest = np.argmax(falls - rises)
    return signal[rises[longest] : falls[longest] + 1]


@given(
    arrays(
        np.float32,
        st.integers(1, 400),
        elements=st.floats(-1e6, 1e6, width=32),
        fill=st.floats(0, 1, width=32),
    )
)
def test_median_and_mad_are_exact(signal):
    assert fit_scaling(signal, "med_mad") == pytest.approx(median_and_mad(signal), rel=1e-6, abs=1e-30)


@given(st.lists(st.tuples(st.sampled_from([1, 37, 100, 200, 450]), st.booleans()), min_size=2, max_size=8))
def test_noisiest_section_follows_bonitos_rule(stretches):
    random = np.random.default_rng(0)
    parts = [random.normal(random.uniform(80, 100), 12 if noisy else 0.1, size) for size, noisy in stretches]
    signal = np.concatenate(parts).astype(np.float32)
    expected = median_and_mad(noisiest_section_sample_by_sample(signal))
    assert fit_scaling(signal, "noisiest_section") == pytest.approx(expected, rel=1e-6)


def test_a_spike_is_clipped_before_it_can_overflow_half_precision():
    signal = np.array([0, 1e-3, 2e-3, 1e4], np.float32)
    assert fit_scaling(signal, "med_mad").apply(signal).max() == 100


@pytest.mark.parametrize("level", [None, 30, 90, 220], ids=["clean", "blocked", "stalled", "open"])
@pytest.mark.parametrize("samples", [20_000, 2_000_000])
def test_quantiles_give_a_normal_signals_mean_and_deviation_whatever_interrupts_it(level, samples):
    random = np.random.default_rng(0)
    signal = random.normal(90, 13, samples)
    if level is not None:
        signal[1050 : samples // 2 + 1050] = random.normal(level, 2, samples // 2)
    assert fit_scaling(signal.astype(np.float32), "quantile") == pytest.approx((90, 13), abs=0.4)


@pytest.mark.parametrize("stall", [40_000, 400_000])
def test_quantiles_find_the_moving_part_of_a_read_that_is_nearly_all_stall(stall):
    random = np.random.default_rng(0)
    signal = np.concatenate([random.normal(90, 13, 8000), random.normal(100, 2, stall)], dtype=np.float32)
    assert fit_scaling(signal, "quantile") == pytest.approx((90, 13), abs=1)


@given(arrays(np.float32, st.integers(1, 700), elements=st.floats(-1e6, 1e6, width=32), fill=st.just(5)))
def test_quantiles_lie_within_any_signal(signal):
    shift, scale = fit_scaling(signal, "quantile")
    assert signal.min() <= shift <= signal.max() and 0 <= scale <= np.ptp(signal)
    signal[-1] = np.inf
    assert np.isnan(fit_scaling(signal, "quantile")).all()


def quantile_scaling_in_numpy(signal):
    width = min(100, len(signal))
    windows = signal[: len(signal) // width * width].reshape(-1, width)
    windows = windows[:: -(-len(windows) // 2000)].astype(np.float64)
    spreads, means = windows.std(1), windows.mean(1)
    usual = np.quantile(spreads, 0.8)
    if usual < 4 and len(loud := spreads[spreads > 3 * usual]) >= 10:
        usual = np.median(loud)
    is_moving = spreads >= usual / 3
    distances = abs(means - np.median(means[is_moving]))
    is_near = distances <= max(2 * np.median(spreads[is_moving]), distances[is_moving].min())
    low, high = np.quantile(windows[is_moving & is_near], [0.06, 1 - 0.06])
    return np.float32((low + high) / 2), np.float32((high - low) * (1 / 3.11))


@given(
    st.lists(
        st.tuples(
            st.sampled_from([1, 37, 100, 1200, 9000]), st.sampled_from([0, 1, 12]), st.integers(30, 220)
        ),
        min_size=1,
        max_size=5,
    )
)
def test_quantiles_equal_numpys_to_the_bit(stretches):
    random = np.random.default_rng(0)
    parts = [random.normal(level, noise, size) for size, noise, level in stretches]
    signal = np.concatenate(parts, dtype=np.float32)
    before = signal.copy()
    assert fit_scaling(signal, "quantile") == quantile_scaling_in_numpy(before)
    np.testing.assert_array_equal(signal, before)


def test_quantiles_of_real_reads_equal_numpys_to_the_bit(shared):
    for read in read_signals(shared / "data/nanopore/r9_human_moves/reads.pod5"):
        for signal in read.signal, read.signal[:4567]:
            assert fit_scaling(signal, "quantile") == quantile_scaling_in_numpy(signal)
