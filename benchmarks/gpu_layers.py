"""Single fused layers beside stock torch layers. Inputs and weights are random."""

from functools import partial

import torch
from torch import nn

from benchmarks.gpu_timing import seconds_per_call, sized
from benchmarks.table import row
from hf_genome.kernels.add_norm import add_norm, reference
from hf_genome.kernels.separable_conv import SeparableLayer, separable_conv

WIDTHS = 5, 31, 123


@torch.no_grad()
def separable_layer(device: str, width: int) -> list[dict]:
    count, channels, frames = sized(device, (64, 464, 4096), (2, 16, 128))
    batch = torch.randn(count, channels, frames, device=device, dtype=torch.float16)
    packed = batch.transpose(0, 1).flatten(1)
    keep = torch.ones(count * frames, dtype=torch.bool, device=device)
    depthwise = nn.Conv1d(channels, channels, width, padding="same", groups=channels, bias=False)
    pointwise = nn.Conv1d(channels, channels, 1, bias=False)
    layer = SeparableLayer(depthwise.weight[:, 0], pointwise.weight[:, :, 0], torch.zeros(channels), "swish")
    fused = separable_conv(layer, batch.device, "float16")
    stock = nn.Sequential(depthwise, pointwise, nn.BatchNorm1d(channels), nn.SiLU()).to(batch).eval()
    runs = partial(stock, batch), partial(fused, packed, keep)
    rates = (count * frames / seconds_per_call(run, device) / 1e6 for run in runs)
    return [row(f"separable layer, width {width}", "torch.nn, float16", "million frames/s", *rates)]


def residual_and_norm(device: str) -> list[dict]:
    rows, width = sized(device, 2**18, 8), 256
    stream, (weight, bias) = torch.randn(rows, width, device=device), torch.randn(2, width, device=device)
    arguments = stream, stream.half(), weight, bias, 1e-5
    runs = partial(reference.add_norm, *arguments), partial(add_norm, *arguments)
    rates = (rows / seconds_per_call(run, device) / 1e6 for run in runs)
    return [row("residual and layer norm", "plain torch", "million rows/s", *rates)]
