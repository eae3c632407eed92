import numpy as np
import pytest
import torch

from benchmarks.moved_reads import simulated_read
from hf_genome import RockfishFeatureExtractor
from hf_genome.errors import InputError
from hf_genome.inference.methylation import MethylationCaller
from hf_genome.inference.methylation_input import ReadToCall, grouped
from hf_genome.inference.runtime import Runtime
from hf_genome.inference.stages import Stages
from tests.models.rockfish.networks import tiny_model

PAIRS = [simulated_read(bases, bases, cpg_share=0.05) for bases in (900, 20, 300, 1500, 25)]


def make_caller(device="cpu", precision="float32", batch_size=None):
    return MethylationCaller(
        tiny_model(), RockfishFeatureExtractor(), Runtime.choose(device, precision, 3), batch_size
    )


@torch.no_grad()
def assert_equals_plain_model(caller, group_samples=10**6, tolerance=1e-5):
    reads = [ReadToCall("read", read, signal) for signal, read in PAIRS]
    with Stages() as stages:
        results = list(caller.run(stages, grouped(reads, group_samples)))
    assert results == reads
    extractor = RockfishFeatureExtractor()
    windows = [extractor.windows(*pair)[1] for pair in PAIRS]
    assert [len(item.outcome) for item in results] == [len(part.lengths) for part in windows]
    actual = np.concatenate([item.outcome.probability for item in results])
    np.testing.assert_allclose(
        actual, tiny_model()(**extractor(windows, "pt")).logits.sigmoid(), atol=tolerance
    )


@pytest.mark.parametrize(("batch_size", "group_samples"), [(None, 10**6), (1, 1), (7, 10_000)])
def test_each_read_gets_its_own_probabilities_however_the_work_is_cut(batch_size, group_samples):
    assert_equals_plain_model(make_caller(batch_size=batch_size), group_samples)


@pytest.mark.gpu
@pytest.mark.parametrize(("precision", "tolerance"), [("float32", 1e-4), ("float16", 2e-3)])
def test_on_the_gpu(triton_device, precision, tolerance):
    assert_equals_plain_model(make_caller("cuda", precision, batch_size=40), tolerance=tolerance)


def with_memory_for(blocks):
    caller = make_caller()
    network = caller.network

    def limited(windows):
        if len(windows.blocks) > blocks:
            raise torch.OutOfMemoryError
        return network(windows)

    caller.network = limited
    return caller


def test_running_out_of_memory_halves_the_batch():
    assert_equals_plain_model(with_memory_for(130))
    with pytest.raises(InputError, match="too little free memory"):
        assert_equals_plain_model(with_memory_for(10))
