import numpy as np
import pytest
import torch

from hf_genome.kernels.cpu.buffers import recycled_tensor
from hf_genome.kernels.separable_conv import SeparableLayer, separable_conv
from hf_genome.kernels.separable_conv.reference import ReferenceSeparableConv
from tests.kernels.ahead_of_time import assert_compiles_without_spills

CPU = torch.device("cpu")

# Width (None for no depthwise step), inputs, residual channels, outputs, frames, activation.
CASES = [
    (5, 16, 0, 16, 1, "relu"),
    (123, 16, 32, 48, 50, "swish"),
    (9, 80, 16, 144, 333, "swish"),
    (33, 16, 0, 32, 8200, "relu"),
    (1, 32, 0, 16, 129, "identity"),
    (None, 144, 16, 128, 1030, "identity"),
]


def make_case(width, inputs, residuals, outputs, frames, activation):
    torch.manual_seed(frames)
    taps = None if width is None else torch.randn(inputs, width) / width**0.5
    weight = torch.randn(outputs, inputs + residuals) / (inputs + residuals) ** 0.5
    keep = torch.rand(frames) > 0.1
    keep[0] = True
    residual = torch.randn(residuals, frames) if residuals else None
    return (
        SeparableLayer(taps, weight, torch.randn(outputs), activation),
        torch.randn(inputs, frames),
        keep,
        residual,
    )


def by_definition(layer, x, keep, residual):
    x = x.double().numpy()
    if layer.taps is not None:
        padded = np.pad(x, [(0, 0), (layer.taps.shape[1] // 2,) * 2])
        x = np.stack([np.correlate(*pair) for pair in zip(padded, layer.taps.double().numpy(), strict=True)])
    if residual is not None:
        x = np.vstack([x, residual.numpy()])
    y = layer.weight.double().numpy() @ x + layer.bias.numpy()[:, None]
    y = {"identity": y, "relu": y.clip(0), "swish": y / (1 + np.exp(-y))}[layer.activation]
    return torch.from_numpy(y * keep.numpy())


def assert_matches_definition(build, case, device, dtype, tolerance):
    layer, x, keep, residual = make_case(*case)
    result = build(layer)(
        x.to(device, dtype), keep.to(device), residual if residual is None else residual.to(device, dtype)
    )
    assert result.dtype == dtype
    assert not result.cpu()[:, ~keep].any()
    expected = by_definition(layer, x, keep, residual)
    torch.testing.assert_close(result.double().cpu(), expected, atol=tolerance, rtol=tolerance)


@pytest.mark.parametrize("case", CASES, ids=str)
def test_reference(case):
    assert_matches_definition(
        lambda layer: ReferenceSeparableConv(layer, CPU, torch.float32), case, CPU, torch.float32, 1e-5
    )


@pytest.mark.parametrize("case", CASES, ids=str)
@pytest.mark.parametrize(
    ("precision", "dtype", "tolerance"),
    [("float32", torch.float32, 2e-5), ("bfloat16", torch.bfloat16, 0.04), ("int8", torch.bfloat16, 0.06)],
)
def test_cpu(case, precision, dtype, tolerance):
    assert_matches_definition(
        lambda layer: separable_conv(layer, CPU, precision), case, CPU, dtype, tolerance
    )


@pytest.mark.parametrize("case", CASES, ids=str)
@pytest.mark.parametrize(
    ("precision", "tolerance"),
    [
        ("float16", 5e-3),
        pytest.param("bfloat16", 0.04, marks=pytest.mark.gpu),
    ],  # The interpreter lacks bfloat16.
)
def test_triton(triton_device, case, precision, tolerance):
    def build(layer):
        kernel = separable_conv(layer, triton_device, precision)
        assert type(kernel).__name__ == "TritonSeparableConv"
        return kernel

    assert_matches_definition(build, case, triton_device, getattr(torch, precision), tolerance)


def test_cpu_swish_is_accurate_far_from_zero():
    x = torch.cat([torch.linspace(-100, 100, 1598), torch.tensor([-1e6, 1e6])]).reshape(16, 100)
    swish = separable_conv(SeparableLayer(None, torch.eye(16), torch.zeros(16), "swish"), CPU, "float32")
    expected = torch.nn.functional.silu(x)
    torch.testing.assert_close(swish(x, torch.ones(100, dtype=torch.bool)), expected, atol=1e-4, rtol=1e-5)


def test_an_overflow_in_triton_stays_finite(triton_device):
    layer = SeparableLayer(torch.ones(16, 5), torch.ones(16, 16), torch.zeros(16), "relu")
    x = torch.full((16, 64), 6e4, dtype=torch.float16, device=triton_device)
    result = separable_conv(layer, triton_device, "float16")(x, x[0] > 0)
    assert result.isfinite().all()


def test_a_buffer_is_recycled_only_when_its_last_view_is_gone():
    first = recycled_tensor(3000, 3000, torch.float32)
    address, view = first.data_ptr(), first.T[1:]
    del first
    second = recycled_tensor(3000, 3000, torch.float32)
    assert second.data_ptr() != address
    del view
    assert recycled_tensor(3000, 3000, torch.float32).data_ptr() == address


def launch_every_configuration():
    from hf_genome.kernels.separable_conv.gpu import TritonSeparableConv

    shapes = [(5, 0, "swish"), (51, 464, "swish"), (87, 0, "relu"), (123, 464, "relu")]
    shapes += [(None, 0, "identity"), (None, 464, "identity")]
    for dtype in torch.float16, torch.bfloat16:
        for width, residuals, activation in shapes:
            layer, x, keep, residual = make_case(width, 464, residuals, 464, 1024, activation)
            TritonSeparableConv(layer, CPU, dtype)(
                x.to(dtype), keep, residual.to(dtype) if residuals else None
            )


def test_compiles_without_spills():
    assert_compiles_without_spills(f"{__name__}:launch_every_configuration")
