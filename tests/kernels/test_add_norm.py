import numpy as np
import pytest
import torch

from hf_genome.kernels.add_norm import add_norm
from tests.kernels.ahead_of_time import assert_compiles_without_spills

shapes = pytest.mark.parametrize("shape", [(1, 16), (37, 48), (5, 20), (9, 384)], ids=str)


def assert_matches_definition(shape, device, dtype):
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
    normed = add_norm(stream, update.to(device), weight.to(device), bias.to(device), 0.01)
    torch.testing.assert_close(normed.cpu(), torch.from_numpy(expected).to(dtype))
    torch.testing.assert_close(stream.cpu(), torch.from_numpy(total).float())


@shapes
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16])
def test_cpu(shape, dtype):
    assert_matches_definition(shape, "cpu", dtype)


@shapes
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16])
def test_triton(triton_device, shape, dtype):
    assert_matches_definition(shape, triton_device, dtype)


def launch_every_configuration():
    from hf_genome.kernels.add_norm import gpu

    for width in 64, 128, 256, 384:
        for dtype in torch.float16, torch.bfloat16, torch.float32:
            gpu.add_norm(
                torch.zeros(3, width), torch.zeros(3, width, dtype=dtype), *torch.zeros(2, width), 1e-5
            )


def test_compiles_without_spills():
    assert_compiles_without_spills(f"{__name__}:launch_every_configuration")
