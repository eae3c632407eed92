import subprocess
import sys

import pytest
import torch
from torch.utils.checkpoint import checkpoint

from hf_genome.kernels import selection
from hf_genome.kernels.attention import Packing, attention, dispatch
from hf_genome.kernels.attention.reference import reference_attention
from hf_genome.kernels.attention.tiling import choose_tilings
from tests.kernels.ahead_of_time import assert_compiles_without_spills

RELATIVE_ERRORS = {torch.float32: 1e-5, torch.float16: 1.5e-3, torch.bfloat16: 1.2e-2}


def force_kernel(monkeypatch):
    """Use the kernel even on batches that suit SDPA. Returns a list that gains each launch's tensors."""
    from hf_genome.kernels.attention import triton_launch

    launches, launch = [], triton_launch._launch

    def record(kernel, tensors, *args, **switches):
        launches.append(tensors)
        launch(kernel, tensors, *args, **switches)

    monkeypatch.setattr(triton_launch, "_launch", record)
    monkeypatch.setattr(dispatch, "_suits_sdpa", lambda *args: False)
    return launches


@pytest.fixture
def launches(triton_device, monkeypatch):
    return force_kernel(monkeypatch)


@pytest.fixture
def first_use():
    selection._passes.cache_clear()
    yield
    selection._passes.cache_clear()


@pytest.fixture(autouse=True)
def seed_and_poison_outputs(monkeypatch):
    torch.manual_seed(0)
    new_empty = torch.Tensor.new_empty

    def poisoned(*args, **kwargs):
        tensor = new_empty(*args, **kwargs)
        return tensor.fill_(torch.nan) if tensor.is_floating_point() else tensor

    monkeypatch.setattr(torch.Tensor, "new_empty", poisoned)


def random_inputs(queries, keys, head_size=16, dtype=torch.float32, heads=2):
    return [
        torch.randn(packing.rows, heads, head_size, device=packing.device, dtype=dtype, requires_grad=True)
        for packing in (queries, keys, keys)
    ]


def oracle(query, key, value, queries, keys, scale):
    """The definition, one sequence at a time."""
    query_slots = query.split(queries.offsets.diff().tolist())
    key_slots, value_slots = (tensor.split(keys.offsets.diff().tolist()) for tensor in (key, value))
    outputs = []
    for q, k, v, length in zip(query_slots, key_slots, value_slots, keys.lengths.tolist(), strict=True):
        weights = (torch.einsum("qhd,khd->hqk", q, k[:length]) * scale).softmax(-1)
        outputs.append(torch.einsum("hqk,khd->qhd", weights, v[:length]))
    return torch.cat(outputs)


def assert_equals_twin_and_oracle(inputs, queries, keys, scale=None):
    dtype, output_grad = inputs[0].dtype, torch.randn_like(inputs[0])
    exact_scale = inputs[0].shape[2] ** -0.5 if scale is None else scale

    def with_gradients(output):
        return [output, *torch.autograd.grad(output, inputs, output_grad.to(output.dtype))]

    kernel = with_gradients(attention(*inputs, queries, keys, scale=scale))
    twin = with_gradients(reference_attention(*inputs, queries, keys, exact_scale))
    exact = with_gradients(oracle(*(tensor.double() for tensor in inputs), queries, keys, exact_scale))
    for actual, *others in zip(kernel, twin, exact, strict=True):
        assert actual.dtype == dtype
        for expected in others:
            # A lone key makes the gradients of the query and the key zero.
            tolerance = RELATIVE_ERRORS[dtype] * max(expected.double().norm(), output_grad.double().norm())
            assert (actual.double() - expected.double()).norm() < tolerance


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16], ids=str)
@pytest.mark.parametrize(
    ("query_lengths", "key_lengths", "head_size"),
    [
        pytest.param([1], [1], 16, id="one row"),
        pytest.param([1, 70, 16, 33], [1, 70, 16, 33], 48, id="ragged"),
        pytest.param([31, 31, 31], [16, 248, 61], 32, id="bases to signal"),
        pytest.param([1, 1], [64, 65], 24, id="one query"),
        pytest.param([140, 2, 1, 1], [3, 129, 1, 1], 8, id="far above the mean"),
        pytest.param([130], [130], 64, id="long"),
    ],
)
def test_packed_sequences(triton_device, launches, query_lengths, key_lengths, head_size, dtype):
    queries, keys = Packing(query_lengths, triton_device), Packing(key_lengths, triton_device)
    inputs = random_inputs(queries, keys, head_size, dtype)
    assert_equals_twin_and_oracle(inputs, queries, keys)
    assert [tensors[0].data_ptr() for tensors in launches[-3:]] == [inputs[0].data_ptr()] * 3


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", RELATIVE_ERRORS, ids=str)
@pytest.mark.parametrize(("head_size", "longest"), [(16, 100), (32, 40), (48, 248), (64, 512)])
def test_whole_batches(triton_device, launches, head_size, longest, dtype):
    packing = Packing(torch.randint(1, longest + 1, (96,)), triton_device)
    assert_equals_twin_and_oracle(
        random_inputs(packing, packing, head_size, dtype, heads=8), packing, packing
    )
    assert launches


@pytest.mark.gpu
def test_offsets_beyond_32_bits(triton_device, launches):
    packing = Packing([32] * 2100, triton_device)
    wide = torch.empty(packing.rows, 2048, 16, device=triton_device, dtype=torch.float16)
    inputs = wide[:, :3].normal_().split(1, dim=1)
    actual = attention(*inputs, packing)
    assert launches[-1][0].data_ptr() == wide.data_ptr()
    torch.testing.assert_close(actual, attention(*(tensor.clone() for tensor in inputs), packing))


def test_right_padded_sequences(triton_device, launches):
    packing = Packing([1, 70, 33], triton_device, padded_to=75)
    assert_equals_twin_and_oracle(random_inputs(packing, packing), packing, packing, scale=0.4)


def test_scores_far_below_zero(triton_device, launches):
    packing = Packing([5, 37], triton_device)
    query, key, value = random_inputs(packing, packing)
    inputs = [query + 6, key - 6, value]
    output = attention(*inputs, packing)
    expected = oracle(*(tensor.double() for tensor in inputs), packing, packing, 0.25)
    torch.testing.assert_close(output, expected.float(), atol=1e-3, rtol=0)
    assert all(grad.isfinite().all() for grad in torch.autograd.grad(output.sum(), inputs))


@pytest.mark.parametrize(("shape", "axis"), [((3, 2, 24), 1), ((2, 3, 24), 2)])
def test_fused_projection_is_read_in_place(triton_device, launches, shape, axis):
    packing = Packing([9, 40], triton_device)
    inputs = torch.randn(packing.rows, *shape, device=triton_device, requires_grad=True).unbind(axis)
    assert_equals_twin_and_oracle(inputs, packing, packing)
    for tensors in launches[-3:]:
        assert [tensor.data_ptr() for tensor in tensors[:3]] == [tensor.data_ptr() for tensor in inputs]


def test_unaligned_views(triton_device, launches):
    packing = Packing([9, 40], triton_device)
    odd_start, odd_stride, every_other = (random_inputs(packing, packing, size)[0] for size in (24, 17, 32))
    inputs = odd_start[..., 1:17], odd_stride[..., :16], every_other[..., ::2]
    expected = oracle(*inputs, packing, packing, 0.25)
    torch.testing.assert_close(attention(*inputs, packing), expected)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")  # NumPy's, from the interpreter.
@pytest.mark.parametrize("function", [attention, reference_attention])
def test_nan_stays_in_its_own_sequence(triton_device, launches, function):
    packing = Packing([7, 3, 7], triton_device)
    inputs = [tensor.detach() for tensor in random_inputs(packing, packing)]
    for tensor in inputs:
        tensor[:7] = tensor[10:] = torch.nan
    assert function(*inputs, packing, packing, scale=0.25)[7:10].isfinite().all()


@pytest.mark.parametrize(
    ("lengths", "padded_to", "suits_sdpa"),
    [
        pytest.param([60, 61], None, False, id="packed"),
        pytest.param([16, 248] * 256, 248, False, id="half padding"),
        pytest.param([16, 248], 248, True, id="small"),
        pytest.param([500, 512] * 256, 512, True, id="nearly full"),
        pytest.param([31] * 70_000, None, False, id="too many for its grid"),
    ],
)
def test_which_batches_go_to_sdpa(lengths, padded_to, suits_sdpa):
    packing = Packing(lengths, "cpu", padded_to)
    assert dispatch._suits_sdpa(packing, packing, heads=8) == suits_sdpa


def test_varying_shapes_keep_even_a_small_uniform_batch_from_sdpa(triton_device, monkeypatch):
    suits_sdpa, launches = dispatch._suits_sdpa, force_kernel(monkeypatch)
    monkeypatch.setattr(dispatch, "_suits_sdpa", suits_sdpa)
    packing = Packing([31, 31], triton_device)
    inputs = [tensor.detach() for tensor in random_inputs(packing, packing)]
    expected = attention(*inputs, packing)
    assert not launches
    torch.testing.assert_close(attention(*inputs, packing, shapes_vary=True), expected)
    assert launches


def test_dropout_drops_weights(triton_device, launches):
    queries, keys = Packing([150, 250], triton_device), Packing([1, 1], triton_device)
    query, key, value = random_inputs(queries, keys)
    output = attention(query, key, torch.ones_like(value), queries, keys, dropout=0.5)
    assert output.round().unique().tolist() == [0, 2]
    assert 0.8 < output.mean() < 1.2


@pytest.mark.parametrize(
    ("head_size", "dtype"), [(12, torch.float32), (128, torch.float32), (16, torch.float64)]
)
def test_other_head_sizes_and_dtypes_use_sdpa(triton_device, launches, head_size, dtype):
    packing = Packing([4, 9], triton_device)
    inputs = random_inputs(packing, packing, head_size, dtype)
    torch.testing.assert_close(
        attention(*inputs, packing), oracle(*inputs, packing, packing, head_size**-0.5)
    )
    assert not launches


def test_autocast_sets_the_dtype(triton_device, launches):
    packing = Packing([4, 9], triton_device)
    with torch.autocast(triton_device.type, torch.float16):
        assert attention(*random_inputs(packing, packing), packing).dtype == torch.float16


def test_compiles_into_one_graph(triton_device):
    packing = Packing([4, 9], triton_device)
    inputs = random_inputs(packing, packing)
    compiled = torch.compile(attention, backend="eager", fullgraph=True)
    torch.testing.assert_close(compiled(*inputs, packing), oracle(*inputs, packing, packing, 0.25))


def test_first_use_in_inference_mode_draws_no_random_numbers(triton_device, launches, first_use):
    packing = Packing([4, 9], triton_device)
    inputs = random_inputs(packing, packing)
    state = torch.get_rng_state()
    with torch.inference_mode():
        output = attention(*inputs, packing)
    assert len(launches) == 2
    assert torch.equal(state, torch.get_rng_state())
    torch.testing.assert_close(output, oracle(*inputs, packing, packing, 0.25))


def test_first_use_in_a_gradient_checkpoint(triton_device, launches, first_use):
    packing = Packing([4, 9], triton_device)
    inputs = random_inputs(packing, packing)
    output = checkpoint(attention, *inputs, packing, use_reentrant=False)
    expected = oracle(*inputs, packing, packing, 0.25)
    torch.testing.assert_close(*(torch.autograd.grad(each.sum(), inputs) for each in (output, expected)))


@pytest.mark.parametrize(
    ("spoiled", "result"), [({}, 3), ({"BY_KEYS": False}, 7), ({"BY_KEYS": True}, 8)], ids=str
)
def test_a_wrong_kernel_is_reported_and_replaced(
    triton_device, monkeypatch, caplog, first_use, spoiled, result
):
    from hf_genome.kernels.attention import triton_launch

    launch = triton_launch._launch

    def launch_and_spoil(function, tensors, *args, **switches):
        launch(function, tensors, *args, **switches)
        if switches == spoiled:
            tensors[result][-1] += 0.01

    monkeypatch.setattr(triton_launch, "_launch", launch_and_spoil)
    packing = Packing([4, 9], triton_device)
    assert_equals_twin_and_oracle(random_inputs(packing, packing), packing, packing)
    assert "attention kernel failed its check" in caplog.text
    caplog.clear()


def test_runs_without_triton():
    script = """if True:
        import sys; sys.modules["triton"] = None
        import torch
        from hf_genome.kernels.attention import Packing, attention
        ones = torch.ones(5, 2, 16)
        assert attention(ones, ones, ones, Packing([2, 3], "cpu")).allclose(ones)
    """
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize(
    ("lengths", "padded_to", "message"),
    [
        ([], None, "one integer"),
        ([2.5], None, "one integer"),
        ([3, 0], None, "length 0"),
        ([5], 4, "padded to 4"),
    ],
)
def test_bad_lengths_are_refused(lengths, padded_to, message):
    with pytest.raises(ValueError, match=message):
        Packing(lengths, "cpu", padded_to)


def test_tensors_must_match_their_packings():
    packing = Packing([2, 3], "cpu")
    query, key, value = random_inputs(packing, packing)
    with pytest.raises(ValueError, match=r"key has shape \[4, 2, 16\]"):
        attention(query, key[:4], value, packing)
    with pytest.raises(ValueError, match=r"value has shape \[5, 1, 16\]"):
        attention(query, key, value[:, :1], packing)
    with pytest.raises(ValueError, match="2 sequences of queries but 1 of keys"):
        attention(query, key, value, packing, Packing([5], "cpu"))
    with pytest.raises(ValueError, match="packing on meta"):
        attention(query, key, value, Packing([2, 3], "meta"))


def launch_every_configuration():
    from hf_genome.kernels.attention.triton_launch import Plan, triton_attention

    packing = Packing([3, 5], "cpu")
    for dtype in dispatch.TOLERANCES:
        for head_size in 16, 32, 48, 64:
            inputs = random_inputs(packing, packing, head_size, dtype)
            for tilings in {choose_tilings(dtype, head_size, length) for length in range(1, 513)}:
                plan = Plan(packing, packing, 1.0, tilings)
                triton_attention(*inputs, plan, with_gradients=True).sum().backward()


def test_compiles_without_spills():
    assert_compiles_without_spills("tests.kernels.test_attention:launch_every_configuration")
