"""Small networks that between them have every kind of layer."""

import torch

from benchmarks.inputs import random_model
from hf_genome import QuartzNetConfig


def block(channels, kernel_size, **options):
    return {"channels": channels, "kernel_size": kernel_size, **options}


SEPARABLE = {"separable": True, "residual": True}

BLOCK_LISTS = {
    "like_bonito": [
        block(24, 9, stride=3),
        block(40, 31, repeats=2, **SEPARABLE),
        block(36, 5, repeats=2, **SEPARABLE),
        block(12, 7),
    ],
    "late_strides": [
        block(8, 5, stride=2, separable=True),
        block(20, 7, stride=2, repeats=2, **SEPARABLE),
        block(10, 3, stride=3, residual=True),
    ],
    "even_and_dilated": [
        block(6, 4, residual=True),
        block(18, 6, dilation=3, **SEPARABLE),
        block(9, 3, dilation=2, repeats=2, residual=True),
        block(33, 1),
    ],
    "pointwise_only": [block(7, 1)],
}


def tiny_model(name="like_bonito", activation="swish"):
    return random_model(QuartzNetConfig(BLOCK_LISTS[name], hidden_act=activation, origin="random weights"))


def folded_scores(network, signals, device="cpu"):
    """Each signal's log-probabilities, from one pass over all of them."""
    spans, length = network.geometry.lay_out([len(signal) for signal in signals])
    packed = torch.full((length,), torch.nan)
    for signal, (start, stop) in zip(signals, spans, strict=True):
        packed[start:stop] = signal
    scores = network(packed.to(device)).cpu()
    return [scores[start:stop] for start, stop in -(-spans // network.geometry.stride)]
