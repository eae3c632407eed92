import pytest
import torch

from hf_genome.kernels.attention import Packing
from hf_genome.kernels.attention.cpu import cpu_attention
from hf_genome.kernels.attention.reference import reference_attention


@pytest.mark.parametrize(("heads", "head_size"), [(2, 8), (1, 16), (8, 32), (3, 48)])
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 5e-5), (torch.bfloat16, 0.02)])
@pytest.mark.parametrize("padded_to", [None, 250])
@pytest.mark.parametrize("sharpness", [1, 8])
def test_equals_sdpa_in_float64(heads, head_size, dtype, tolerance, padded_to, sharpness):
    torch.manual_seed(0)
    queries, keys = Packing([1, 31, 16, 17], "cpu"), Packing([248, 1, 9, 64], "cpu", padded_to)
    query = sharpness * torch.randn(queries.rows, heads, head_size).to(dtype)
    key, value = torch.randn(keys.rows, 2, heads, head_size).to(dtype).unbind(1)
    actual = cpu_attention(query, key, value, queries, keys, head_size**-0.5)
    expected = reference_attention(
        query.double(), key.double(), value.double(), queries, keys, head_size**-0.5
    )
    torch.testing.assert_close(actual.double(), expected, atol=tolerance, rtol=0)
