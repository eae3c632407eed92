from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

from benchmarks.inputs import simulated_signal
from hf_genome import QuartzNetFeatureExtractor
from hf_genome.errors import InputError
from hf_genome.inference.basecalling import Basecaller
from hf_genome.inference.runtime import Runtime
from hf_genome.kernels.beam_search import beam_search
from hf_genome.signals.read import ReadInfo, SignalRead
from tests.models.quartznet.networks import tiny_model

SIGNALS = [simulated_signal(length, length) for length in (100, 30_001, 101, 500, 4096, 9002, 250)]


def make_basecaller(name="like_bonito", device="cpu", precision="float32", threads=2, batch_size=None):
    return Basecaller(
        tiny_model(name), QuartzNetFeatureExtractor(), Runtime.choose(device, precision, threads), batch_size
    )


def as_reads(signals):
    return [SignalRead(info=ReadInfo(str(number)), signal=signal) for number, signal in enumerate(signals)]


def call_all(basecaller, signals=SIGNALS, **options):
    return [
        (call.sequence, call.quality_string, call.moves.tolist())
        for call in basecaller(as_reads(signals), **options)
    ]


@pytest.mark.parametrize("name", ["like_bonito", "late_strides"])
@pytest.mark.parametrize("beam_size", [1, 5])
@torch.no_grad()
def test_windows_and_packing_give_the_calls_of_whole_single_reads(name, beam_size):
    model, calls = tiny_model(name), call_all(make_basecaller(name, batch_size=1), beam_size=beam_size)
    for signal, (sequence, qualities, moves) in zip(SIGNALS, calls, strict=True):
        logits = model(**QuartzNetFeatureExtractor()(signal, return_tensors="pt")).logits[0]
        emitted = beam_search(logits.exp(), beam_size=beam_size).emitted
        assert sequence == "".join("NACGT"[label] for label in emitted if label)
        assert len(sequence) == len(qualities) == sum(moves)
        assert len(moves) == len(signal) // model.config.stride
    assert set(calls[1][0]) == set("ACGT")


@pytest.mark.parametrize(
    ("device", "precision"),
    [
        ("cpu", "float32"),
        ("cpu", "bfloat16"),
        ("cpu", "int8"),
        pytest.param("cuda", "float16", marks=pytest.mark.gpu),
    ],
)
def test_calls_do_not_depend_on_order_batch_size_or_threads(device, precision):
    expected = call_all(make_basecaller(device=device, precision=precision, threads=1))
    other = make_basecaller(device=device, precision=precision, threads=3, batch_size=2)
    assert call_all(other, SIGNALS[::-1]) == expected[::-1]


@pytest.mark.gpu
@pytest.mark.parametrize("precision", ["float32", "float16"])
@pytest.mark.parametrize("beam_size", [1, 5, 64])
def test_the_gpu_calls_nearly_what_the_cpu_does(triton_device, precision, beam_size):
    basecallers = make_basecaller(), make_basecaller(device="cuda", precision=precision)
    on_cpu, on_gpu = (
        np.concatenate([call[2] for call in call_all(each, beam_size=beam_size)]) for each in basecallers
    )
    assert (on_cpu == on_gpu).mean() > 0.97


def test_unusable_reads_are_marked_and_the_others_called():
    bad = [np.empty(0), np.full(5000, 90), simulated_signal(20), np.append(SIGNALS[3], np.nan)]
    reads = [
        *as_reads([signal.astype(np.float32) for signal in bad]),
        SignalRead(info=ReadInfo("x"), problem="undecodable"),
    ]
    calls = list(make_basecaller()([*reads, *as_reads(SIGNALS[3:4])]))
    reasons = ["empty signal", "flat signal", "under 100 samples", "signal not finite", "undecodable", ""]
    assert [call.skipped for call in calls] == reasons
    assert calls[-1].sequence == call_all(make_basecaller())[3][0]
    assert [call.skipped for call in make_basecaller()(reads)] == reasons[:-1]


def with_memory_for(basecaller, samples):
    network = basecaller.network

    def limited(signal):
        if len(signal) > samples:
            raise torch.OutOfMemoryError
        return network(signal)

    basecaller.network = limited
    return basecaller


def test_running_out_of_memory_halves_the_batch_and_changes_no_call(caplog):
    basecaller = with_memory_for(make_basecaller(batch_size=16), 6000)
    assert call_all(basecaller) == call_all(make_basecaller())
    assert basecaller.batch_samples < 6000
    assert "Out of memory" in caplog.text
    with pytest.raises(InputError, match="too little free memory"):
        call_all(with_memory_for(make_basecaller(), 100))


def test_the_callers_thread_count_is_left_alone():
    before = torch.get_num_threads()
    call_all(make_basecaller())
    with ThreadPoolExecutor() as new_thread:
        assert torch.get_num_threads() == new_thread.submit(torch.get_num_threads).result() == before


@pytest.mark.parametrize(("has_bfloat16", "expected"), [(True, "bfloat16"), (False, "float32")])
def test_auto_precision_follows_the_processor(monkeypatch, has_bfloat16, expected):
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: has_bfloat16)
    assert Runtime.choose("cpu").precision == expected


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"device": "cuda:99"}, "no device"),
        ({"device": "gpu"}, "unknown device"),
        ({"precision": "half"}, "unknown precision"),
    ],
)
def test_bad_runtime_options(options, message):
    with pytest.raises(InputError, match=message):
        Runtime.choose(**options)
