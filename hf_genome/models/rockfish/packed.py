"""Rockfish for inference: windows without padding, fused kernels, and only the centre base at the end."""

from typing import cast

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from hf_genome.kernels.attention import Packing, attention
from hf_genome.kernels.transfer import upload
from hf_genome.models.rockfish.layers import Attention, Layer, absolute_positions
from hf_genome.models.rockfish.modeling import RockfishModel
from hf_genome.models.weights import ROWS_STEP, Weights
from hf_genome.signals.windows import Windows


class _PackedAttention:
    def __init__(self, layer: Attention, weights: Weights) -> None:
        width, self.heads = layer.config.hidden_size, layer.config.num_attention_heads
        self.norm, self.output = weights.norm(layer.norm), weights.linear(layer.output)
        self.query = weights.linear(layer.projection, slice(width))
        self.key_and_value = weights.linear(layer.projection, slice(width, None))

    def __call__(self, x: Tensor, memory: Tensor, queries: Packing, keys: Packing) -> Tensor:
        key, value = self.key_and_value(memory).view(len(memory), 2, self.heads, -1).unbind(1)
        query = self.query(x).view(len(x), self.heads, -1)
        return self.output(attention(query, key, value, queries, keys, shapes_vary=True).view(x.shape))


class _PackedLayer:
    def __init__(self, layer: Layer, weights: Weights) -> None:
        self.self_attention = _PackedAttention(layer.self_attention, weights)
        self.cross_attention = layer.cross_attention and _PackedAttention(layer.cross_attention, weights)
        self.norm = weights.norm(layer.feed_forward.norm)
        self.expansion = weights.linear(layer.feed_forward.expansion, gelu=True)
        self.output = weights.linear(layer.feed_forward.output)

    def feed_forward(self, stream: Tensor, update: Tensor) -> Tensor:
        return self.output(self.expansion(self.norm(stream, update)))


class PackedRockfish:
    """A snapshot of `model`. The residual stream stays in float32 at every precision."""

    @torch.no_grad()
    def __init__(self, model: RockfishModel, device: torch.device, precision: str) -> None:
        weights, full_precision = Weights(device, precision), Weights(device, "float32")
        self.device, self.dtype, self.width = device, weights.dtype, model.config.hidden_size
        self.signal_positions = model.signal_positions
        self.signal_embedding = full_precision.linear(model.signal_embedding)
        self.base_embedding = weights.copy(model.base_embedding.weight)
        self.encoder = [_PackedLayer(layer, weights) for layer in cast(list[Layer], model.encoder)]
        self.decoder = [_PackedLayer(layer, weights) for layer in cast(list[Layer], model.decoder)]
        self.signal_norm, self.base_norm = weights.norm(model.signal_norm), weights.norm(model.base_norm)
        self.head = full_precision.linear(model.head)
        self.bytes_per_row = (8 * self.width + model.config.intermediate_size) * 4

    @torch.no_grad()
    def __call__(self, windows: Windows) -> Tensor:
        """[windows] logits."""
        if self.device.type == "cpu":
            return self._logits(_filled(windows))[:-1]
        return self._logits(windows)

    def _positions(self, indices: list[Tensor], largest: int) -> Tensor:
        """Each kind of index has channels of its own, so the encoding is a sum of rows of three tables."""
        kinds, size = len(indices), largest + 1
        alone = torch.eye(kinds, device=self.device)[:, :, None] * torch.arange(size, device=self.device)
        tables = self.signal_positions(*alone)
        tables[1:] -= tables[0, 0]
        rows = torch.stack([index.long() + kind * size for kind, index in enumerate(indices)], 1)
        return functional.embedding_bag(rows, tables.flatten(0, 1), mode="sum")

    def _logits(self, windows: Windows) -> Tensor:
        count, window_bases = windows.bases.shape
        block_index = np.arange(len(windows.blocks)) - np.repeat(
            np.cumsum(windows.lengths) - windows.lengths, windows.lengths
        )
        arrays = windows.bases, windows.blocks, block_index, windows.reference_index, windows.query_index
        largest = max(int(array.max()) for array in arrays[2:])
        codes, blocks, *indices = (upload(torch.from_numpy(array), self.device) for array in arrays)
        signal, bases, centres = (
            Packing(torch.from_numpy(lengths), self.device)
            for lengths in (windows.lengths, np.full(count, window_bases), np.ones(count, np.int64))
        )

        stream = self.signal_embedding(blocks.float()).add_(self._positions(indices, largest))
        update = torch.zeros_like(stream, dtype=self.dtype)
        for layer in self.encoder:
            x = layer.self_attention.norm(stream, update)
            update = layer.feed_forward(stream, layer.self_attention(x, x, signal, signal))
        memory = self.signal_norm(stream, update)

        positions = absolute_positions(torch.arange(window_bases, device=self.device), self.width)
        stream = self.base_embedding[codes.long()].add_(positions).flatten(0, 1)
        update, queries = torch.zeros_like(stream, dtype=self.dtype), bases
        for layer in self.decoder:
            assert layer.cross_attention is not None
            x = context = layer.self_attention.norm(stream, update)
            if layer is self.decoder[-1]:
                stream, x = (rows[window_bases // 2 :: window_bases].contiguous() for rows in (stream, x))
                queries = centres
            x = layer.cross_attention.norm(stream, layer.self_attention(x, context, queries, bases))
            update = layer.feed_forward(stream, layer.cross_attention(x, memory, queries, signal))
        return self.head(self.base_norm(stream, update.float()))[:, 0]


def _filled(windows: Windows) -> Windows:
    """With a blank window that rounds the rows up."""
    rows = ROWS_STEP - len(windows.blocks) % ROWS_STEP
    blank = (np.zeros((rows, *array.shape[1:]), array.dtype) for array in windows[2:])
    return Windows.join([windows, Windows(np.array([rows]), windows.bases[:1], *blank)])
