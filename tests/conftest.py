import os

import pytest
import torch

if not torch.cuda.is_available():
    os.environ["TRITON_INTERPRET"] = "1"  # Triton reads this when it is imported.


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("needs a CUDA device")


@pytest.fixture
def triton_device(monkeypatch, caplog):
    """The GPU, or else the CPU with kernels sent to Triton's interpreter. A fallback fails the test."""
    pytest.importorskip("triton")
    from hf_genome.kernels import selection

    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    monkeypatch.setattr(selection, "TRITON_DEVICE_TYPES", {device.type})
    yield device
    fallbacks = [record for record in caplog.get_records("call") if record.name == selection.__name__]
    if fallbacks:
        selection._passes.cache_clear()
        pytest.fail(fallbacks[0].getMessage())
