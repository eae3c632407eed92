"""CTC prefix beam search in Triton. One warp searches one piece of a read, with its beam in registers."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from hf_genome.kernels.beam_search import prefixes

_EMPTY_PREFIX = tl.constexpr(prefixes.EMPTY_PREFIX)
_HASH_MULTIPLIER = tl.constexpr(prefixes.HASH_MULTIPLIER)
_HASH_SHIFT = tl.constexpr(prefixes.HASH_SHIFT)
_TIE_BITS = tl.constexpr(prefixes.TIE_BITS)
_STEP_BITS = tl.constexpr(prefixes.STEP_BITS)
_BASE_BITS = tl.constexpr(prefixes.BASE_BITS)
_EXPONENT_BITS = tl.constexpr(prefixes.EXPONENT_BITS)
_RECIPROCAL_BITS = tl.constexpr(prefixes.RECIPROCAL_BITS)
_SMALLEST_SCORE = tl.constexpr(prefixes.SMALLEST_SCORE)


def decode_spans(
    probabilities: Tensor, spans: Tensor, longest: int, beam_size: int, cut: float, weights: Tensor | None
) -> tuple[Tensor, Tensor]:
    """The twin of `cpu.decode_spans`, for spans of at most `longest` frames."""
    slots = max(8, triton.next_power_of_2(beam_size))
    emitted = probabilities.new_zeros(len(probabilities), dtype=torch.uint8)
    confidence = probabilities.new_zeros(len(probabilities))
    steps = emitted.new_empty(len(spans), longest, slots)
    _search[(len(spans),)](
        *(probabilities, spans, probabilities if weights is None else weights, steps, emitted, confidence),
        *(longest, beam_size, cut, 0 if weights is None else len(weights)),
        SLOTS=slots,
        HAS_WEIGHTS=weights is not None,
        num_warps=1,
        enable_fp_fusion=False,  # Rounding as the CPU does makes near ties fall the same way.
    )
    return emitted, confidence


@triton.jit
def _extend_hash(prefix, base):  # type: ignore[no-untyped-def]
    mixed = (prefix + base) * _HASH_MULTIPLIER
    return mixed ^ (mixed >> _HASH_SHIFT)


@triton.jit
def _order(score, prefix, step):  # type: ignore[no-untyped-def]
    return (score.to(tl.int32, bitcast=True).to(tl.int64) << 32) | (prefix & _TIE_BITS) | step


@triton.jit
def _weight(weights, contexts, context, base, HAS_WEIGHTS: tl.constexpr):  # type: ignore[no-untyped-def]
    weight = 1.0
    if HAS_WEIGHTS:
        weight = tl.load(weights + (context - contexts) * 4 + base - 1, context >= contexts, 1.0)
    return weight


@triton.jit(do_not_specialize=["longest", "width", "contexts"])
def _search(  # type: ignore[no-untyped-def]
    probabilities, spans, weights, steps, emitted, confidence, longest, width, cut, contexts,
    SLOTS: tl.constexpr, HAS_WEIGHTS: tl.constexpr,
):  # fmt: skip
    piece = tl.program_id(0).to(tl.int64)
    start, kept, stop = (
        tl.load(spans + piece * 3),
        tl.load(spans + piece * 3 + 1),
        tl.load(spans + piece * 3 + 2),
    )
    steps += (piece * longest - start) * SLOTS
    slot, bases = tl.arange(0, SLOTS), tl.arange(1, 5)

    # The beam is sorted, so slot 0 is the best. An empty slot has prefix 0 and parent -1.
    blank = tl.where(slot == 0, 1.0, 0.0)
    ending = tl.zeros((SLOTS,), tl.float32)
    prefix = tl.where(slot == 0, _EMPTY_PREFIX, 0).to(tl.int64)
    parent = tl.full((SLOTS,), -1, tl.int64)
    last = tl.zeros((SLOTS,), tl.int32)
    context = tl.full((SLOTS,), 1, tl.int64)

    frame = start
    while frame < stop:
        row = probabilities + frame * 5
        blank_chance, base_chance, last_chance = tl.load(row), tl.load(row + bases), tl.load(row + last)
        threshold = tl.minimum(cut, tl.maximum(blank_chance, tl.max(base_chance)))
        blank_chance = tl.where(blank_chance >= threshold, blank_chance, 0.0)
        base_chance = tl.where(base_chance >= threshold, base_chance, 0.0)
        last_chance = tl.where(last_chance >= threshold, last_chance, 0.0)

        exponent = tl.max((blank + ending).to(tl.int32, bitcast=True)) & _EXPONENT_BITS
        rescale = (-exponent + _RECIPROCAL_BITS).to(tl.float32, bitcast=True)
        blank *= rescale
        ending *= rescale
        total = blank + ending

        # [slot, base]: every extension of every prefix.
        before = tl.where(last[:, None] == bases[None, :], blank[:, None], total[:, None])
        extension = before * base_chance[None, :]
        extension *= _weight(weights, contexts, context[:, None], bases[None, :], HAS_WEIGHTS)

        # [source slot, slot]: an extension that is already in the beam is merged into it.
        is_parent = prefix[:, None] == parent[None, :]
        source = tl.max(tl.where(is_parent, slot[:, None], -1), 0)
        children = tl.sum(tl.where(is_parent, 1 << last[None, :], 0), 1)
        merged = tl.gather(tl.reshape(extension, (SLOTS * 4,)), tl.maximum(source * 4 + last - 1, 0), 0)
        merged = tl.where(source >= 0, merged, 0.0)
        extension = tl.where(
            ((children[:, None] >> bases[None, :]) & 1 == 0) & (extension >= _SMALLEST_SCORE), extension, 0.0
        )

        blank = total * blank_chance
        ending *= last_chance
        carried_step = tl.where(merged > blank + ending, source << _BASE_BITS | last, slot << _BASE_BITS)
        ending += merged

        extended = _extend_hash(prefix[:, None], bases[None, :])
        new_orders = _order(extension, extended, slot[:, None] << _BASE_BITS | bases[None, :])
        old_orders = tl.broadcast_to(_order(blank + ending, prefix, slot << _BASE_BITS)[:, None], (SLOTS, 4))
        chosen = tl.zeros((SLOTS,), tl.int64)
        rank = 0
        while rank < width:
            best = tl.max(tl.maximum(new_orders, old_orders))
            chosen = tl.where(slot == rank, best, chosen)
            new_orders = tl.where(new_orders == best, 0, new_orders)
            old_orders = tl.where(old_orders == best, 0, old_orders)
            rank += 1

        step = (chosen & _STEP_BITS).to(tl.int32)
        origin, base = step >> _BASE_BITS, step & 7
        score = (chosen >> 32).to(tl.int32).to(tl.float32, bitcast=True)
        alive, carried = score > 0, base == 0
        tl.store(steps + frame * SLOTS + slot, tl.where(carried, tl.gather(carried_step, origin, 0), step))
        blank = tl.where(alive & carried, tl.gather(blank, origin, 0), 0.0)
        ending = tl.where(alive & carried, tl.gather(ending, origin, 0), score)
        last = tl.where(carried, tl.gather(last, origin, 0), base)
        prefix = tl.gather(prefix, origin, 0)
        parent = tl.where(alive, tl.where(carried, tl.gather(parent, origin, 0), prefix), -1)
        prefix = tl.where(alive, tl.where(carried, prefix, _extend_hash(prefix, base)), 0)
        if HAS_WEIGHTS:
            context = tl.gather(context, origin, 0)
            longer = context * 4 + base - 1
            longer = tl.where(longer < contexts, longer, (longer & (contexts - 1)) | contexts)
            context = tl.where(carried, context, longer)
        frame += 1

    tl.debug_barrier()  # The trace reads steps that other threads wrote.
    _trace_back(probabilities, steps, emitted, confidence, kept, stop, SLOTS)


@triton.jit
def _trace_back(  # type: ignore[no-untyped-def]
    probabilities, steps, emitted, confidence, kept, stop, SLOTS: tl.constexpr
):
    labels = tl.arange(0, 8)
    # For each label, its probability summed over the frames that it has won since the later base.
    sums, counts = tl.zeros((8,), tl.float32), tl.zeros((8,), tl.float32)
    slot = 0
    frame = stop - 1
    while frame >= kept:
        step = tl.load(steps + frame * SLOTS + slot).to(tl.int32)
        slot, base = step >> _BASE_BITS, step & 7
        chances = tl.load(probabilities + frame * 5 + labels, labels < 5, 0.0)
        counted = labels == tl.where(base > 0, base, tl.argmax(chances, 0))
        sums += tl.where(counted, chances, 0.0)
        counts += tl.where(counted, 1.0, 0.0)
        if base > 0:
            tl.store(emitted + frame, base)
            tl.store(confidence + frame + labels * 0, sums / tl.maximum(counts, 1.0), counted)
            sums, counts = tl.zeros((8,), tl.float32), tl.zeros((8,), tl.float32)
        frame -= 1
