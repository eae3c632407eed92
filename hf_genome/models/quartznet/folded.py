"""QuartzNet for inference: batch norm folded into the weights, and every layer one fused kernel call."""

from typing import NamedTuple, cast

import torch
from torch import Tensor
from torch.nn import functional

from hf_genome.kernels.precision import ACTIVATION_DTYPES
from hf_genome.kernels.separable_conv import CHANNEL_MULTIPLE, SeparableLayer, separable_conv
from hf_genome.models.quartznet.modeling import NormalisedConv, QuartzNetBlock, QuartzNetForCTC
from hf_genome.signals.packing import Geometry


class _Target(NamedTuple):
    device: torch.device
    precision: str


class FoldedQuartzNet:
    """A snapshot of `model` that runs on reads laid end to end by `geometry`."""

    @torch.no_grad()
    def __init__(self, model: QuartzNetForCTC, device: torch.device, precision: str) -> None:
        target = _Target(device, precision)
        self.dtype = ACTIVATION_DTYPES[precision]
        self.labels = model.config.vocab_size
        blocks = cast(list[QuartzNetBlock], model.quartznet.blocks)
        self.blocks = [_fold_block(block, model.config.hidden_act, target) for block in blocks]
        head = SeparableLayer(None, _pad(_plain(model.head.weight), 0, 1), _pad(_plain(model.head.bias), 0))
        # In 16 bits, the scores would often tie.
        self.head = separable_conv(head, device, "float32")

        stride, reaches, bytes_per_sample = 1, [], 0.0
        for layer in (layer for block in self.blocks for layer in block):
            reaches.append(layer.reach * stride)
            stride *= layer.stride
            bytes_per_sample = max(bytes_per_sample, layer.live_channels * self.dtype.itemsize / stride)
        self.geometry = Geometry(stride, max(reaches), sum(reaches))
        head_bytes = head.weight.shape[1] * (self.dtype.itemsize + 4) / stride
        self.bytes_per_sample = max(bytes_per_sample, head_bytes)

    @torch.no_grad()
    def __call__(self, signal: Tensor) -> Tensor:
        """Normalised signal [samples], with NaN in the gaps, to log-probabilities [frames, 5]."""
        keep = ~signal.isnan()
        x = signal.nan_to_num().to(self.dtype)[None]
        for block in self.blocks:
            stride = block[0].stride
            keep, block_input = keep[::stride].contiguous(), x[:, ::stride]
            for layer in block:
                x = layer(x, keep, block_input)
        return self.head(x.float(), keep)[: self.labels].log_softmax(0).T


class _FoldedLayer:
    """A convolution as a separable one. A dense one is brought to that form in the cheaper of two ways:

    - unfolding stacks the frames under the kernel as channels;
    - spreading multiplies each frame by every tap's weights, then adds the products up across time.
    """

    def __init__(
        self, layer: NormalisedConv, residual: NormalisedConv | None, activation: str, target: _Target
    ) -> None:
        self.stride, self.reach, self.has_residual = layer.stride, layer.reach, residual is not None
        self.width = 2 * layer.reach + 1
        weight, bias = _fold_norm(layer)
        outputs, self.inputs = weight.shape[:2]
        taps = None if layer.depthwise is None else _undilated(layer.depthwise)[:, 0]
        if taps is not None and self.stride > 1:
            weight, taps = weight * taps, None

        is_dense = weight.shape[2] > 1 or self.stride > 1
        self.unfolds = is_dense and (self.stride > 1 or self.inputs <= outputs)
        self.spread = None
        if self.unfolds:
            weight = weight.flatten(1)
        elif is_dense:
            by_tap = _pad(weight, 0, 1).permute(2, 0, 1).flatten(0, 1).contiguous()
            self.spread = separable_conv(SeparableLayer(None, by_tap, torch.zeros(len(by_tap))), *target)
            weight = torch.eye(outputs)
        else:
            weight = weight[:, :, 0]
        between = weight.shape[1] * (1 if self.spread is None else self.width)
        self.live_channels = 2 * self.inputs + between + outputs

        weight = _pad(weight, 0, 1)
        if residual is not None:
            residual_weight, residual_bias = _fold_norm(residual)
            weight, bias = torch.cat([weight, _pad(residual_weight[:, :, 0], 0, 1)], 1), bias + residual_bias
        fused = SeparableLayer(None if taps is None else _pad(taps, 0), weight, _pad(bias, 0), activation)
        self.conv = separable_conv(fused, *target)

    def __call__(self, x: Tensor, keep: Tensor, block_input: Tensor) -> Tensor:
        if self.unfolds:
            frames = functional.pad(x[: self.inputs], (self.reach, self.reach)).unfold(
                1, self.width, self.stride
            )
            x = frames.mT.flatten(0, 1)
        elif self.spread is not None:
            x = _sum_across_time(self.spread(_pad(x, 0), keep), self.width)
        return self.conv(_pad(x, 0), keep, _pad(block_input, 0) if self.has_residual else None)


def _fold_block(block: QuartzNetBlock, activation: str, target: _Target) -> list[_FoldedLayer]:
    layers = cast(list[NormalisedConv], block.layers)
    return [
        _FoldedLayer(layer, block.residual if layer is layers[-1] else None, activation, target)
        for layer in layers
    ]


def _fold_norm(layer: NormalisedConv) -> tuple[Tensor, Tensor]:
    norm = layer.norm
    scale = _plain(norm.weight) / (_plain(norm.running_var) + norm.eps).sqrt()
    return _undilated(layer.conv) * scale[:, None, None], _plain(norm.bias) - _plain(
        norm.running_mean
    ) * scale


def _undilated(conv: torch.nn.Conv1d) -> Tensor:
    """The same filter as an odd number of adjacent taps."""
    weight, (dilation,), (size,) = _plain(conv.weight), conv.dilation, conv.kernel_size
    taps = weight.new_zeros(*weight.shape[:2], size // 2 * dilation * 2 + 1)
    taps[:, :, : size * dilation : dilation] = weight
    return taps


def _sum_across_time(products: Tensor, width: int) -> Tensor:
    """[width * channels, frames] to [channels, frames]. The edges, which are gap or margin, become zero."""
    channels, frames = len(products) // width, products.shape[1]
    channel_step, frame_step = products.stride()
    steps = channels * channel_step + frame_step, channel_step, frame_step
    inner = max(frames - width + 1, 0)
    out = torch.zeros_like(products[:channels])
    torch.sum(products.as_strided((width, channels, inner), steps), 0, out=out.narrow(1, width // 2, inner))
    return out


def _pad(tensor: Tensor, *dimensions: int) -> Tensor:
    """Zero-pad the given channel dimensions to the multiple that the kernels need."""
    padding = [0] * (2 * tensor.ndim)
    for dimension in dimensions:
        padding[-1 - 2 * dimension] = -tensor.shape[dimension] % CHANNEL_MULTIPLE
    return functional.pad(tensor, padding) if any(padding) else tensor


def _plain(parameter: Tensor | None) -> Tensor:
    assert parameter is not None
    return parameter.detach().to("cpu", torch.float32, copy=True)
