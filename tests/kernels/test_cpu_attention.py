import pytest
import torch
from llvmlite import ir
from numba.extending import intrinsic

from hf_genome.kernels.attention import Packing, attention, cpu_bfloat16
from hf_genome.kernels.attention.cpu import cpu_attention
from hf_genome.kernels.attention.cpu_bfloat16 import bfloat16_attention
from hf_genome.kernels.attention.reference import reference_attention
from hf_genome.kernels.cpu.simd import LANES, MULTIPLIES_PAIRS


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


def assert_equals_sdpa(function, queries, keys, head_size, dtype, tolerance, sharpness=1):
    torch.manual_seed(0)
    query = sharpness * torch.randn(queries.rows, 3, head_size).to(dtype)
    key, value = torch.randn(keys.rows, 2, 3, head_size).to(dtype).unbind(1)
    expected = reference_attention(query.double(), key.double(), value.double(), queries, keys, 0.15)
    actual = function(query, key, value, queries, keys, scale=0.15)
    torch.testing.assert_close(actual.double(), expected, atol=tolerance, rtol=0)


@intrinsic
def emulated_pairs(typing_context, left, right, addend):
    """VDPBF16PS in float32: add the product of the high halves, then of the low."""

    def emit(context, builder, signature, arguments):
        *factors, total = arguments
        words = ir.VectorType(ir.IntType(32), LANES)
        for widen, operand in (builder.and_, 0xFFFF0000), (builder.shl, 16):
            halves = (widen(builder.bitcast(x, words), words([operand] * LANES)) for x in factors)
            total = builder.fadd(total, builder.fmul(*(builder.bitcast(x, total.type) for x in halves)))
        return total

    return addend(left, right, addend), emit


@pytest.fixture
def pair_products(monkeypatch):
    if not MULTIPLIES_PAIRS:
        monkeypatch.setattr(cpu_bfloat16, "multiply_add_pairs", emulated_pairs)


@pytest.mark.usefixtures("pair_products")
@pytest.mark.parametrize("head_size", [32, 64])
@pytest.mark.parametrize("padded_to", [None, 512])
@pytest.mark.parametrize("sharpness", [1, 8, 300])
def test_the_bfloat16_kernel_equals_sdpa_in_float64(head_size, padded_to, sharpness):
    queries, keys = Packing([70, 33, 1, 16, 17], "cpu"), Packing([511, 1, 9, 64, 2], "cpu", padded_to)
    assert_equals_sdpa(bfloat16_attention, queries, keys, head_size, torch.bfloat16, 0.02, sharpness)


def test_sequences_too_long_for_the_kernels_are_not_padded(monkeypatch):
    def without_padding(*arguments, **options):
        monkeypatch.setattr(Packing, "pad", None)
        return attention(*arguments, **options)

    queries, keys = Packing([3, 40, 1], "cpu"), Packing([600, 1, 77], "cpu")
    assert_equals_sdpa(without_padding, queries, keys, 16, torch.float32, 5e-5)
