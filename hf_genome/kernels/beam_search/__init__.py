"""CTC decoding of many reads at once, with a move table and a confidence for every base."""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from hf_genome.kernels.beam_search import cpu, pieces
from hf_genome.kernels.language import Predictor
from hf_genome.kernels.selection import use_triton

DEFAULT_BEAM_SIZE = 5
DEFAULT_CUT = 1e-3
WIDEST_BEAM = 1024
WIDEST_GPU_BEAM = 32
RUN_IN_FRAMES_PER_BASE = 8  # Nearly three times the mean at stride 3.


class Path(NamedTuple):
    """For each frame, the base that starts there (1 to 4, or 0 for none) and that base's probability."""

    emitted: np.ndarray
    confidence: np.ndarray


def beam_search(
    probabilities: Tensor,
    reads: np.ndarray | None = None,
    beam_size: int = DEFAULT_BEAM_SIZE,
    cut: float = DEFAULT_CUT,
    ngram_weights: Tensor | None = None,
) -> Path:
    """Decode `probabilities` [frames, 5], which are of blank, A, C, G and T and are not logarithms.

    reads: [reads, 2], the start and stop frame of each read. By default all frames are one read.
    beam_size: 1 is greedy decoding, which takes each frame's most probable label.
    cut: a label less probable than this is ignored, unless it is the best of its frame.
    ngram_weights: [4 ** k, 4], positive, on the same device. Adding a base multiplies a prefix's score by
        the entry for its last k bases (A = 0, the latest base lowest) and the new one.
    """
    frames = len(probabilities)
    reads = np.asarray([(0, frames)] if reads is None else reads, np.int64).reshape(-1, 2)
    _check_arguments(probabilities, reads, beam_size, ngram_weights)
    probabilities = probabilities.detach().float().contiguous()
    weights = None if ngram_weights is None else ngram_weights.float().contiguous()

    fits_kernel = frames > 0 and len(reads) > 0 and 1 < beam_size <= WIDEST_GPU_BEAM
    variant = beam_size, weights is not None
    if fits_kernel and use_triton("beam search", _self_check, probabilities.device, *variant):
        return _search_in_pieces(probabilities, reads, beam_size, cut, weights)
    return _search_on_cpu(probabilities, np.ascontiguousarray(reads[:, [0, 0, 1]]), beam_size, cut, weights)


def fused_search(probabilities: Tensor, reads: np.ndarray, search: cpu.Search, model: Predictor) -> Path:
    """`beam_search` with any language model, which runs once for each prefix. It searches on the CPU."""
    _check_arguments(probabilities, reads, search.width, None)
    spans = np.ascontiguousarray(reads[:, [0, 0, 1]], np.int64)
    return Path(*cpu.decode_spans(probabilities.float().contiguous().numpy(force=True), spans, search, model))


def _check_arguments(
    probabilities: Tensor, reads: np.ndarray, beam_size: int, weights: Tensor | None
) -> None:
    if probabilities.ndim != 2 or probabilities.shape[1] != 5:
        raise ValueError(f"expected probabilities of shape [frames, 5], got {list(probabilities.shape)}")
    if len(probabilities):
        lowest, worst_sum = torch.stack(
            [probabilities.min(), (probabilities.sum(1) - 1).abs().max()]
        ).tolist()
        if math.isnan(lowest):
            raise FloatingPointError("the probabilities hold NaN")
        if lowest < 0 or worst_sum > 0.05:
            raise ValueError(
                "each frame's probabilities must add up to 1; for log-probabilities, call .exp()"
            )
    if (reads[:, 0] > reads[:, 1]).any() or (reads < 0).any() or (reads > len(probabilities)).any():
        raise ValueError(f"each read must be a start and a stop within the {len(probabilities)} frames")
    if not 1 <= beam_size <= WIDEST_BEAM:
        raise ValueError(f"the beam size must be from 1 to {WIDEST_BEAM}, got {beam_size}")
    if weights is not None:
        if weights.shape != (4 ** _context_length(weights), 4):
            raise ValueError(f"expected n-gram weights of shape [4 ** k, 4], got {list(weights.shape)}")
        if beam_size == 1:
            raise ValueError("greedy decoding cannot use a language model; choose a beam size above 1")


def _context_length(weights: Tensor | None) -> int:
    return 0 if weights is None else len(weights).bit_length() // 2


def _search_on_cpu(
    probabilities: Tensor, spans: np.ndarray, beam_size: int, cut: float, weights: Tensor | None
) -> Path:
    table = None if weights is None else weights.cpu().numpy()
    return Path(
        *cpu.decode_spans(probabilities.cpu().numpy(), spans, cpu.Search(beam_size, float(cut)), table)
    )


def _search_in_pieces(
    probabilities: Tensor, reads: np.ndarray, beam_size: int, cut: float, weights: Tensor | None
) -> Path:
    from hf_genome.kernels.beam_search import gpu

    run_in = RUN_IN_FRAMES_PER_BASE * _context_length(weights)
    spans = pieces.split_at_confident_frames(probabilities, reads, run_in)
    longest = pieces.PIECE_FRAMES + pieces.CUT_CHOICES + run_in
    with torch.cuda.device_of(probabilities):
        emitted, confidence = gpu.decode_spans(probabilities, spans, longest, beam_size, float(cut), weights)
    return Path(emitted.cpu().numpy(), confidence.cpu().numpy())


def _self_check(device: torch.device, beam_size: int, has_weights: bool) -> None:
    generator = torch.Generator().manual_seed(0)
    probabilities = (2 * torch.randn(16, 5, generator=generator)).softmax(1).to(device)
    weights = (0.5 + torch.rand(4, 4, generator=generator)).to(device) if has_weights else None
    settings = beam_size, DEFAULT_CUT, weights
    actual = _search_in_pieces(probabilities, np.array([[0, 13], [13, 16]]), *settings)
    expected = _search_on_cpu(probabilities, np.array([[0, 0, 13], [13, 13, 16]]), *settings)
    np.testing.assert_array_equal(actual.emitted, expected.emitted)
    np.testing.assert_allclose(actual.confidence, expected.confidence, atol=1e-5)
