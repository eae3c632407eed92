import pytest
import torch

from benchmarks.inputs import random_v2_model, simulated_signal
from hf_genome.models.quartznet.folded import FoldedQuartzNet
from tests.models.quartznet.networks import BLOCK_LISTS, folded_scores, tiny_model

CPU = torch.device("cpu")


def signals(*lengths):
    return [(torch.from_numpy(simulated_signal(length, length)) - 90) / 13 for length in lengths]


@torch.no_grad()
def largest_difference(model, device, precision, reads):
    scores = folded_scores(FoldedQuartzNet(model, device, precision), reads, device)
    alone = [model(read[None]).logits[0] for read in reads]
    assert [len(part) for part in scores] == [len(part) for part in alone]
    return (torch.cat(scores).exp() - torch.cat(alone).exp()).abs().max()


@pytest.mark.parametrize("name", BLOCK_LISTS)
@pytest.mark.parametrize("activation", ["relu", "swish", "gelu", "leaky_relu"])
def test_packed_reads_get_what_the_plain_model_gives_each_alone(name, activation):
    assert (
        largest_difference(tiny_model(name, activation), CPU, "float32", signals(1, 2, 47, 3500, 96)) < 1e-4
    )


@pytest.mark.parametrize(("precision", "tolerance"), [("float16", 0.02), ("bfloat16", 0.15), ("int8", 0.15)])
def test_lower_precisions_stay_close(precision, tolerance):
    assert largest_difference(tiny_model(), CPU, precision, signals(500, 801)) < tolerance


@pytest.mark.parametrize("name", ["like_bonito", "even_and_dilated"])
def test_whole_model_through_the_triton_kernels(triton_device, name):
    assert largest_difference(tiny_model(name), triton_device, "float16", signals(1, 200, 77)) < 0.02


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("precision", "tolerance"), [("float32", 1e-3), ("float16", 0.05), ("bfloat16", 0.3)]
)
def test_full_size_model_on_the_gpu(triton_device, precision, tolerance):
    assert (
        largest_difference(random_v2_model(), triton_device, precision, signals(9000, 101, 2000)) < tolerance
    )


def test_reach_is_half_the_receptive_field_of_bonito_v2():
    model = random_v2_model()
    assert model.num_parameters() == 6_649_613
    assert 2 * FoldedQuartzNet(model, CPU, "float32").geometry.reach + 1 == 3237
