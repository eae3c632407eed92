"""The shipped checkpoints' shapes on the paths that a GPU takes."""

import pytest
import torch

from benchmarks.inputs import source_signals
from hf_genome import QuartzNetFeatureExtractor, QuartzNetForCTC, RockfishModel, checkpoint
from hf_genome.kernels import selection
from hf_genome.models.quartznet.folded import FoldedQuartzNet
from hf_genome.models.rockfish.packed import PackedRockfish
from tests.kernels.ahead_of_time import assert_compiles_without_spills
from tests.models.rockfish.networks import random_windows

CPU = torch.device("cpu")
NAMES = "palamut-small", "rockfish-small", "rockfish-tiny"


def run(name, device, precision):
    """Log-probabilities or logits."""
    if name == "palamut-small":
        extractor = QuartzNetFeatureExtractor.from_pretrained(checkpoint(name))
        signal = extractor(source_signals(None, 1)[0][2000:3024], return_tensors="pt").input_values[0]
        network = FoldedQuartzNet(QuartzNetForCTC.from_pretrained(checkpoint(name)), device, precision)
        return network(signal.to(device))
    network = PackedRockfish(RockfishModel.from_pretrained(checkpoint(name)), device, precision)
    return network(random_windows([16, 155, 61]))


@pytest.mark.parametrize("name", NAMES)
def test_no_tensor_is_left_on_the_host(name):
    """Like a GPU, the meta device refuses to mix its tensors with the CPU's."""
    assert run(name, torch.device("meta"), "float16").is_meta


@pytest.mark.gpu
@pytest.mark.parametrize("name", NAMES)
def test_the_gpu_gives_the_cpus_probabilities(triton_device, name):
    probabilities = torch.exp if name == "palamut-small" else torch.sigmoid
    actual, expected = run(name, triton_device, "float16").cpu(), run(name, CPU, "float32")
    torch.testing.assert_close(probabilities(actual), probabilities(expected), atol=0.05, rtol=0)


def launch_shipped_models():
    selection.TRITON_DEVICE_TYPES.add("cpu")
    selection._passes = lambda *_: True  # Nothing is run, so nothing could pass.
    for name in NAMES:
        run(name, CPU, "float16")


def test_their_launches_compile_without_spills():
    compiled = assert_compiles_without_spills(f"{__name__}:launch_shipped_models")
    for launch in "_depthwise(", "HAS_RESIDUAL=True", "HEAD=16", "HEAD=32", "WIDTH=64", "WIDTH=128":
        assert launch in compiled
