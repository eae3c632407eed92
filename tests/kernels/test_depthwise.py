import pytest
import torch

from hf_genome.kernels.attention import Packing
from hf_genome.kernels.depthwise import depthwise_conv, packed_depthwise_conv, reference_depthwise_conv
from tests.kernels.gradients import assert_near, with_gradients


@pytest.mark.parametrize(("dtype", "share"), [(torch.float32, 1e-5), (torch.bfloat16, 0.01)])
@pytest.mark.parametrize(
    ("batch", "frames", "channels", "width"),
    [(1, 1, 1, 1), (3, 5, 17, 123), (2, 63, 16, 7), (2, 64, 48, 9), (5, 65, 3, 17), (1, 200, 40, 31)],
)
def test_it_equals_torchs_convolution(batch, frames, channels, width, dtype, share):
    torch.manual_seed(0)
    x, taps = torch.randn(batch, channels, frames).to(dtype).mT, torch.randn(channels, width)
    expected = with_gradients(reference_depthwise_conv, x.double(), taps.double())
    assert_near(with_gradients(depthwise_conv, x, taps), expected, share)


def test_a_sequence_cannot_reach_its_neighbours():
    x, taps = torch.ones(3, 10, 16), torch.ones(16, 9)
    x[1] = torch.nan
    assert depthwise_conv(x, taps).isnan().flatten(1).any(1).tolist() == [False, True, False]


@pytest.mark.parametrize("channels", [32, 20])  # The second takes the path that a GPU does.
def test_packed_sequences_are_convolved_apart(channels):
    torch.manual_seed(0)
    lengths = [70, 1, 3, 64, 9]
    x, taps = torch.randn(sum(lengths), channels), torch.randn(channels, 7)
    expected = torch.cat([reference_depthwise_conv(rows[None], taps)[0] for rows in x.split(lengths)])
    torch.testing.assert_close(packed_depthwise_conv(x, taps, Packing(lengths, "cpu")), expected)
