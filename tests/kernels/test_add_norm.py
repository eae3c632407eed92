import numpy as np
import pytest
import torch

from hf_genome.kernels.add_norm import add_norm
from tests.kernels.ahead_of_time import assert_compiles_without_spills

shapes = pytest.mark.parametrize("shape", [(1, 16), (37, 48), (5, 20), (9, 384)], ids=str)
both_orders = pytest.mark.parametrize("post_norm", [False, True])


def assert_matches_definition(shape, device, dtype, post_norm):
    torch.manual_seed(0)
    stream, update, (weight, bias) = (
        3 + torch.randn(shape),
        torch.randn(shape).to(dtype),
        torch.randn(2, shape[1]),
    )
    total = stream.double().numpy() + update.double().numpy()
    expected = (total - total.mean(1, keepdims=True)) / np.sqrt(
        total.var(1, keepdims=True) + 0.01
    ) * weight.numpy() + bias.numpy()
    stream = stream.to(device)
    normed = add_norm(stream, update.to(device), weight.to(device), bias.to(device), 0.01, post_norm)
    torch.testing.assert_close(normed.cpu(), torch.from_numpy(expected).to(dtype))
    torch.testing.assert_close(stream.cpu(), torch.from_numpy(expected if post_norm else total).float())


@shapes
@both_orders
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16])
def test_cpu(shape, dtype, post_norm):
    assert_matches_definition(shape, "cpu", dtype, post_norm)


@shapes
@both_orders
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16])
def test_triton(triton_device, shape, dtype, post_norm):
    assert_matches_definition(shape, triton_device, dtype, post_norm)


def launch_every_configuration():
    from hf_genome.kernels.add_norm import gpu

    for width, post_norm in (64, False), (128, False), (256, False), (384, False), (128, True), (768, True):
        for dtype in torch.float16, torch.bfloat16, torch.float32:
            gpu.add_norm(
                torch.zeros(3, width),
                torch.zeros(3, width, dtype=dtype),
                *torch.zeros(2, width),
                1e-5,
                post_norm,
            )


def test_compiles_without_spills():
    assert_compiles_without_spills(f"{__name__}:launch_every_configuration")
