import pytest
import torch
from transformers import BertConfig, BertModel
from transformers.integrations.sdpa_attention import sdpa_attention_forward
from transformers.masking_utils import create_bidirectional_mask
from transformers.modeling_utils import ALL_ATTENTION_FUNCTIONS

from hf_genome.models.attention import ATTENTION_IMPLEMENTATION, register_attention
from tests.kernels.test_attention import force_kernel

RIGHT_PADDED = [[1, 1, 1, 1, 1], [1, 0, 0, 0, 0], [1, 1, 1, 0, 0]]
NOT_RIGHT_PADDED = {
    "left padding": [[1, 1, 1, 1, 1], [0, 0, 0, 1, 1], [1, 1, 1, 0, 0]],
    "a gap": [[1, 1, 1, 1, 1], [1, 0, 1, 0, 0], [1, 1, 1, 0, 0]],
    "an empty row": [[1, 1, 1, 1, 1], [0, 0, 0, 0, 0], [1, 1, 1, 0, 0]],
    "a mask for each query": [[torch.ones(5, 5).triu().bool().tolist()]] * 3,
}


@pytest.fixture(autouse=True)
def registered():
    register_attention()


@pytest.fixture
def launches(triton_device, monkeypatch):
    return force_kernel(monkeypatch)


def small_bert(implementation, dropout=0.0, **settings):
    torch.manual_seed(0)
    config = BertConfig(
        vocab_size=9,
        hidden_size=96,
        num_attention_heads=2,
        num_hidden_layers=2,
        intermediate_size=32,
        initializer_range=0.1,
        hidden_dropout_prob=0.0,
        attention_probs_dropout_prob=dropout,
        attn_implementation=implementation,
        **settings,
    )
    return BertModel(config, add_pooling_layer=False)


def assert_equals_sdpa(device, inputs, **settings):
    """Compare a small BERT's output, padding included, and its gradients."""
    inputs = {name: torch.as_tensor(value, device=device) for name, value in inputs.items()}
    results = []
    for implementation in ATTENTION_IMPLEMENTATION, "sdpa":
        model = small_bert(implementation, **settings).to(device)
        output = model(torch.randint(9, (3, 5), device=device), **inputs).last_hidden_state
        gradients = torch.autograd.grad(output, list(model.parameters()), torch.randn_like(output))
        results.append([output, *gradients])
    torch.testing.assert_close(*results, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("inputs", [{}, {"attention_mask": RIGHT_PADDED}], ids=["unpadded", "padded"])
def test_self_attention(triton_device, launches, inputs):
    assert_equals_sdpa(triton_device, inputs)
    assert sum(len(tensors[0]) == 15 for tensors in launches) == 6  # Three kernels for each layer.


def test_self_attention_on_the_cpu():
    assert_equals_sdpa("cpu", {"attention_mask": RIGHT_PADDED})


@pytest.mark.parametrize("inputs", [{}, {"attention_mask": RIGHT_PADDED}], ids=["unpadded", "padded"])
def test_decoder_uses_the_kernel_for_cross_attention_alone(triton_device, launches, inputs):
    memory = {
        "encoder_hidden_states": torch.randn(3, 40, 96),
        "encoder_attention_mask": torch.arange(40) < torch.tensor([[1], [37], [16]]),
    }
    assert_equals_sdpa(triton_device, inputs | memory, is_decoder=True, add_cross_attention=True)
    assert [len(tensors[1]) for tensors in launches if len(tensors[0]) == 15] == [120] * 6


@pytest.mark.parametrize("mask", NOT_RIGHT_PADDED.values(), ids=NOT_RIGHT_PADDED)
def test_other_masks_use_sdpa(triton_device, launches, mask):
    assert_equals_sdpa(triton_device, {"attention_mask": mask})
    assert not launches


def test_dropout_uses_sdpa(triton_device, launches):
    assert_equals_sdpa(triton_device, {"attention_mask": RIGHT_PADDED}, dropout=0.5)
    assert not launches


def test_a_mask_pattern_is_not_mistaken_for_padding():
    config = small_bert(ATTENTION_IMPLEMENTATION).config
    arguments = config, torch.zeros(3, 5, 96), torch.tensor(RIGHT_PADDED)
    assert create_bidirectional_mask(*arguments).key_packing.lengths.tolist() == [5, 1, 3]
    window = create_bidirectional_mask(*arguments, and_mask_function=lambda b, h, q, k: (q - k).abs() < 2)
    assert not hasattr(window, "key_packing")


@pytest.mark.parametrize(
    ("key_heads", "arguments"),
    [(4, {"is_causal": True}), (4, {"position_bias": torch.arange(100.0).view(1, 4, 5, 5)}), (2, {})],
    ids=["causal", "position bias", "grouped queries"],
)
def test_other_kinds_of_attention_equal_sdpa(key_heads, arguments):
    module = torch.nn.Module()
    module.is_causal, module.num_key_value_groups = False, 4 // key_heads
    inputs = module, torch.randn(3, 4, 5, 16), *torch.randn(2, 3, key_heads, 5, 16), None
    actual, _ = ALL_ATTENTION_FUNCTIONS[ATTENTION_IMPLEMENTATION](*inputs, **arguments)
    torch.testing.assert_close(actual, sdpa_attention_forward(*inputs, **arguments)[0])
