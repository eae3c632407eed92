"""Flash attention's forward and backward passes for packed sequences.

`splits` programs share one head of one sequence and take its tiles in turn. Sizing the grid for the longest
sequence would instead start mostly idle programs. Softmax is in base 2, which the hardware computes directly.

Strides count 8-element vectors. That tells the compiler that rows are aligned, while one compiled kernel
serves every layout. Outputs are contiguous.
"""

import triton
import triton.language as tl
from triton.language import constexpr, tensor

LOG2_E = constexpr(1.4426950408889634)
VECTOR = constexpr(8)

_kernel = triton.jit(
    do_not_specialize=[
        *("query_offsets", "key_offsets", "key_lengths", "heads", "splits"),
        *(f"{name}_{axis}_stride" for name in ("query", "key", "value") for axis in ("row", "head")),
    ]
)


@triton.jit
def _find_work(
    query_offsets: tensor, key_offsets: tensor, key_lengths: tensor, heads: tensor, splits: tensor
) -> tuple:
    # Heads vary fastest, then splits, so programs that read the same cache lines run together.
    program = tl.program_id(0)
    head, split, sequence = program % heads, program // heads % splits, program // heads // splits
    first_query, first_key = tl.load(query_offsets + sequence), tl.load(key_offsets + sequence)
    query_rows = tl.load(query_offsets + sequence + 1) - first_query
    key_rows = tl.load(key_offsets + sequence + 1) - first_key
    key_length = tl.load(key_lengths + sequence)
    return head, split, first_query.to(tl.int64), query_rows, first_key.to(tl.int64), key_rows, key_length


@triton.jit
def _view(pointer: tensor, first_row: tensor, head: tensor, row_stride: tensor, head_stride: tensor) -> tuple:
    """One head of one sequence: its first element and the elements from row to row."""
    return pointer + (first_row * row_stride + head.to(tl.int64) * head_stride) * VECTOR, row_stride * VECTOR


@triton.jit
def _dense_view(pointer: tensor, first_row: tensor, head: tensor, heads: tensor, HEAD: constexpr) -> tuple:
    return pointer + (first_row * heads + head) * HEAD, heads * HEAD


@triton.jit
def _address(view: tl.tuple, rows: tensor, length: tensor, HEAD: constexpr, COLUMNS: constexpr) -> tuple:
    columns = tl.arange(0, COLUMNS)[None, :]
    inside = rows[:, None] < length
    if HEAD < COLUMNS:
        inside = inside & (columns < HEAD)
    return view[0] + (rows[:, None] * view[1] + columns), inside


@triton.jit
def _load(view: tl.tuple, rows: tensor, length: tensor, HEAD: constexpr, COLUMNS: constexpr) -> tensor:
    pointers, inside = _address(view, rows, length, HEAD, COLUMNS)
    return tl.load(pointers, inside, other=0.0)


@triton.jit
def _store(view: tl.tuple, rows: tensor, length: tensor, tile: tensor, HEAD: constexpr) -> None:
    pointers, inside = _address(view, rows, length, HEAD, tile.shape[1])
    tl.store(pointers, tile, inside)


@triton.jit
def _multiply(left: tensor, right: tensor, total: tensor = None) -> tensor:
    # Triton's default for float32 operands keeps only three digits.
    return tl.dot(left.to(right.dtype), right, total, input_precision="tf32x3")


@triton.jit
def _scores(left: tensor, right: tensor, scale: tensor, is_key: tensor) -> tensor:
    return _multiply(left, tl.trans(right)) * (scale * LOG2_E) + tl.where(is_key, 0.0, float("-inf"))


# fmt: off
@_kernel
def forward(
    query: tensor, key: tensor, value: tensor, output: tensor, log_sums: tensor,
    query_row_stride: tensor, query_head_stride: tensor, key_row_stride: tensor, key_head_stride: tensor,
    value_row_stride: tensor, value_head_stride: tensor,
    query_offsets: tensor, key_offsets: tensor, key_lengths: tensor, heads: tensor, splits: tensor,
    scale: tensor, HEAD: constexpr, COLUMNS: constexpr, QUERY_TILE: constexpr, KEY_TILE: constexpr,
) -> None:
    head, split, first_query, query_rows, first_key, _, key_length = _find_work(
        query_offsets, key_offsets, key_lengths, heads, splits
    )
    query_view = _view(query, first_query, head, query_row_stride, query_head_stride)
    key_view = _view(key, first_key, head, key_row_stride, key_head_stride)
    value_view = _view(value, first_key, head, value_row_stride, value_head_stride)
    output_view = _dense_view(output, first_query, head, heads, HEAD)

    for query_start in range(split * QUERY_TILE, query_rows, splits * QUERY_TILE):
        queries = query_start + tl.arange(0, QUERY_TILE)
        q = _load(query_view, queries, query_rows, HEAD, COLUMNS)
        peak = tl.full((QUERY_TILE,), float("-inf"), tl.float32)
        weight_sum = tl.zeros((QUERY_TILE,), tl.float32)
        total = tl.zeros((QUERY_TILE, COLUMNS), tl.float32)
        for key_start in range(0, key_length, KEY_TILE):
            keys = key_start + tl.arange(0, KEY_TILE)
            k = _load(key_view, keys, key_length, HEAD, COLUMNS)
            v = _load(value_view, keys, key_length, HEAD, COLUMNS)
            scores = _scores(q, k, scale, keys[None, :] < key_length)
            new_peak = tl.maximum(peak, tl.max(scores, 1))
            weights = tl.exp2(scores - new_peak[:, None])
            decay = tl.exp2(peak - new_peak)
            weight_sum = weight_sum * decay + tl.sum(weights, 1)
            total = _multiply(weights, v, total * decay[:, None])
            peak = new_peak
        _store(output_view, queries, query_rows, total * (1 / weight_sum)[:, None], HEAD)
        per_query = first_query * heads + head * query_rows + queries
        tl.store(log_sums + per_query, peak + tl.log2(weight_sum), queries < query_rows)


@_kernel
def backward(
    query: tensor, key: tensor, value: tensor, output: tensor, log_sums: tensor,
    output_grad: tensor, mean_grads: tensor, query_grad: tensor, key_grad: tensor, value_grad: tensor,
    query_row_stride: tensor, query_head_stride: tensor, key_row_stride: tensor, key_head_stride: tensor,
    value_row_stride: tensor, value_head_stride: tensor,
    query_offsets: tensor, key_offsets: tensor, key_lengths: tensor, heads: tensor, splits: tensor,
    scale: tensor, HEAD: constexpr, COLUMNS: constexpr, QUERY_TILE: constexpr, KEY_TILE: constexpr,
    BY_KEYS: constexpr,
) -> None:
    """Two passes, so that no two programs add to one gradient.

    The first goes by queries. It gives their gradient and `mean_grads`, the weighted mean gradient of each
    query's weights. The second goes by keys, and gives the gradients of keys and values.
    """
    head, split, first_query, query_rows, first_key, key_rows, key_length = _find_work(
        query_offsets, key_offsets, key_lengths, heads, splits
    )
    query_view = _view(query, first_query, head, query_row_stride, query_head_stride)
    key_view = _view(key, first_key, head, key_row_stride, key_head_stride)
    value_view = _view(value, first_key, head, value_row_stride, value_head_stride)
    output_grad_view = _dense_view(output_grad, first_query, head, heads, HEAD)

    if not BY_KEYS:
        output_view = _dense_view(output, first_query, head, heads, HEAD)
        query_grad_view = _dense_view(query_grad, first_query, head, heads, HEAD)
        for query_start in range(split * QUERY_TILE, query_rows, splits * QUERY_TILE):
            queries = query_start + tl.arange(0, QUERY_TILE)
            per_query = first_query * heads + head * query_rows + queries
            q = _load(query_view, queries, query_rows, HEAD, COLUMNS)
            out = _load(output_view, queries, query_rows, HEAD, COLUMNS)
            out_grad = _load(output_grad_view, queries, query_rows, HEAD, COLUMNS)
            log_sum = tl.load(log_sums + per_query, queries < query_rows, other=0.0)
            mean_grad = tl.sum(out.to(tl.float32) * out_grad.to(tl.float32), 1)
            tl.store(mean_grads + per_query, mean_grad, queries < query_rows)
            q_grad = tl.zeros((QUERY_TILE, COLUMNS), tl.float32)
            for key_start in range(0, key_length, KEY_TILE):
                keys = key_start + tl.arange(0, KEY_TILE)
                k = _load(key_view, keys, key_length, HEAD, COLUMNS)
                v = _load(value_view, keys, key_length, HEAD, COLUMNS)
                weights = tl.exp2(_scores(q, k, scale, keys[None, :] < key_length) - log_sum[:, None])
                score_grads = weights * (_multiply(out_grad, tl.trans(v)) - mean_grad[:, None])
                q_grad = _multiply(score_grads, k, q_grad)
            _store(query_grad_view, queries, query_rows, q_grad * scale, HEAD)
    else:
        key_grad_view = _dense_view(key_grad, first_key, head, heads, HEAD)
        value_grad_view = _dense_view(value_grad, first_key, head, heads, HEAD)
        for key_start in range(split * KEY_TILE, key_rows, splits * KEY_TILE):
            keys = key_start + tl.arange(0, KEY_TILE)
            k = _load(key_view, keys, key_length, HEAD, COLUMNS)
            v = _load(value_view, keys, key_length, HEAD, COLUMNS)
            k_grad = tl.zeros((KEY_TILE, COLUMNS), tl.float32)
            v_grad = tl.zeros((KEY_TILE, COLUMNS), tl.float32)
            # A tile of padding needs only its zeros written.
            for query_start in range(0, tl.where(key_start < key_length, query_rows, 0), QUERY_TILE):
                queries = query_start + tl.arange(0, QUERY_TILE)
                per_query = first_query * heads + head * query_rows + queries
                q = _load(query_view, queries, query_rows, HEAD, COLUMNS)
                out_grad = _load(output_grad_view, queries, query_rows, HEAD, COLUMNS)
                log_sum = tl.load(log_sums + per_query, queries < query_rows, other=0.0)
                mean_grad = tl.load(mean_grads + per_query, queries < query_rows, other=0.0)
                weights = tl.exp2(_scores(k, q, scale, keys[:, None] < key_length) - log_sum[None, :])
                v_grad = _multiply(weights, out_grad, v_grad)
                score_grads = weights * (_multiply(v, tl.trans(out_grad)) - mean_grad[None, :])
                k_grad = _multiply(score_grads, q, k_grad)
            _store(key_grad_view, keys, key_rows, k_grad * scale, HEAD)
            _store(value_grad_view, keys, key_rows, v_grad, HEAD)
# fmt: on
