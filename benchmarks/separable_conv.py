"""One separable layer on a GPU, beside stock torch.nn layers. Inputs and weights are random.

python -m benchmarks.separable_conv
"""

import torch
from torch import nn

from benchmarks.table import machine, row, table
from hf_genome.kernels.separable_conv import SeparableLayer, separable_conv

CHANNELS, BATCH, FRAMES = 464, 64, 4096


@torch.no_grad()
def measure() -> list[dict]:
    from triton.testing import do_bench

    device, rows = torch.device("cuda"), []
    batch = torch.randn(BATCH, CHANNELS, FRAMES, device=device, dtype=torch.float16)
    packed, keep = (
        batch.transpose(0, 1).flatten(1),
        torch.ones(BATCH * FRAMES, dtype=torch.bool, device=device),
    )
    for width in 5, 31, 123:
        depthwise = nn.Conv1d(CHANNELS, CHANNELS, width, padding="same", groups=CHANNELS, bias=False)
        pointwise = nn.Conv1d(CHANNELS, CHANNELS, 1, bias=False)
        layer = SeparableLayer(
            depthwise.weight[:, 0], pointwise.weight[:, :, 0], torch.zeros(CHANNELS), "swish"
        )
        fused = separable_conv(layer, device, "float16")
        stock = nn.Sequential(depthwise, pointwise, nn.BatchNorm1d(CHANNELS), nn.SiLU()).to(batch).eval()
        runs = lambda stock=stock: stock(batch), lambda fused=fused: fused(packed, keep)
        rates = [BATCH * FRAMES / do_bench(run, return_mode="median") / 1e3 for run in runs]
        rows.append(row(f"separable layer, width {width}", "torch.nn, float16", "million frames/s", *rates))
    return rows


if __name__ == "__main__":
    print(machine(), table(measure()), sep="\n")
