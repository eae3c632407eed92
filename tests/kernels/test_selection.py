import subprocess
import sys

import pytest
import torch

from hf_genome.kernels import selection
from hf_genome.kernels.beam_search import beam_search
from hf_genome.kernels.separable_conv import SeparableLayer, separable_conv

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")


@pytest.fixture
def unchecked(monkeypatch):
    pytest.importorskip("triton")
    monkeypatch.setattr(selection, "TRITON_DEVICE_TYPES", {DEVICE.type})
    selection._passes.cache_clear()
    yield
    selection._passes.cache_clear()


def test_a_wrong_convolution_kernel_is_reported_and_not_used(unchecked, monkeypatch, caplog):
    from hf_genome.kernels.separable_conv import gpu

    bands = gpu._bands
    monkeypatch.setattr(gpu, "_bands", lambda taps: bands(taps.flip(1)))
    layer = SeparableLayer(torch.tensor([[0.0, 0, 1]] * 16), torch.eye(16), torch.zeros(16))
    x = torch.arange(32.0, device=DEVICE).half().repeat(16, 1)
    assert separable_conv(layer, DEVICE, "float16")(x, x[0] >= 0)[0, :3].tolist() == [1, 2, 3]
    assert "convolution kernel failed its check" in caplog.text


@pytest.mark.parametrize("wrong", [{"ACTIVATION": 2, "HAS_RESIDUAL": False}, {"SPAN": 128}], ids=str)
def test_every_compiled_form_of_a_layers_kernels_is_checked(unchecked, monkeypatch, caplog, wrong):
    from hf_genome.kernels.separable_conv import gpu

    def spoiled(run):
        def launch(*arguments, **options):
            run(*arguments, **options)
            if wrong.items() <= options.items():
                arguments[2 if "SPAN" in wrong else 5].add_(1)

        return launch

    for kernel in gpu._depthwise, gpu._pointwise:
        monkeypatch.setattr(kernel, "run", spoiled(kernel.run))
    layer = SeparableLayer(torch.ones(16, 51), torch.eye(16), torch.zeros(16), "swish")
    assert type(separable_conv(layer, DEVICE, "float16")).__name__ == "ReferenceSeparableConv"
    assert "AssertionError" in caplog.text


def test_a_search_that_does_not_compile_is_reported_once_and_not_used(unchecked, monkeypatch, caplog):
    from hf_genome.kernels.beam_search import gpu

    def broken(*_):
        raise RuntimeError("no compiler")

    monkeypatch.setattr(gpu, "decode_spans", broken)
    for _ in range(2):
        assert beam_search(torch.eye(5, device=DEVICE)).emitted.tolist() == [0, 1, 2, 3, 4]
    assert caplog.text.count("no compiler") == 1


def test_the_package_works_without_triton(tiny_checkpoint):
    script = f"""
import sys
sys.modules["triton"] = None
import hf_genome, numpy, transformers
from hf_genome.kernels import selection
selection.TRITON_DEVICE_TYPES.add("cpu")
basecall = transformers.pipeline("basecalling", {str(tiny_checkpoint)!r}, precision="float16", device="cpu")
assert basecall(numpy.random.default_rng(0).normal(90, 10, 900))["sequence"]
"""
    subprocess.run([sys.executable, "-c", script], check=True)
