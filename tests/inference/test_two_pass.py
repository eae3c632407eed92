import dataclasses
import threading
import weakref

import edlib
import numpy as np
import pytest
import torch

from benchmarks.fusion_inputs import ReadSet, aligned_bases, decoded, parser
from hf_genome.dna import decode
from hf_genome.errors import InputError
from hf_genome.inference import two_pass
from hf_genome.inference.decoding import Posteriors
from hf_genome.inference.fusion_options import FusionOptions
from hf_genome.inference.spool import compact, expand
from hf_genome.signals.basecall import Basecall
from hf_genome.signals.read import ReadInfo

RUN = FusionOptions("run")
LOCUS = np.random.default_rng(0).integers(4, size=1000)


def noisy_read(codes, seed, barcode=""):
    """A blank after each base. For one base in 30, the network leans to a wrong one."""
    random, places = np.random.default_rng(seed), 2 * np.arange(len(codes))
    probabilities = np.full((2 * len(codes), 5), 1e-3, np.float32)
    probabilities[1::2, 0], probabilities[places, codes + 1] = 1, 1
    is_wrong = random.random(len(codes)) < 1 / 30
    probabilities[places[is_wrong], (codes[is_wrong] + 1) % 4 + 1] = 3
    call = Basecall(ReadInfo(str(seed), barcode=barcode), 3 * len(probabilities), 3)
    probabilities = torch.from_numpy(probabilities / probabilities.sum(1, keepdims=True))
    return Posteriors([call], probabilities, np.array([[0, len(probabilities)]]), (1.0, 0.0))


def edits(calls, codes=LOCUS):
    return np.mean([edlib.align(call.sequence, decode(codes))["editDistance"] for call in calls])


def unrelated(count):
    return [
        noisy_read(np.random.default_rng(seed).integers(4, size=1000), seed)
        for seed in range(100, 100 + count)
    ]


def test_overlapping_reads_are_mended_and_the_others_left_exactly_alone():
    reads = (
        [noisy_read(LOCUS, seed) for seed in range(6)] + unrelated(3) + [noisy_read(LOCUS, 9, "barcode02")]
    )
    plain, fused = decoded(reads)[0], decoded(reads, RUN.load())[0]
    assert edits(fused[:6]) < 3 < 25 < edits(plain[:6])
    assert fused[0].mean_quality > plain[0].mean_quality + 5
    for before, after in zip(plain[6:], fused[6:], strict=True):
        assert (before.sequence, before.quality_string) == (after.sequence, after.quality_string)


def test_a_confident_rare_allele_survives():
    rare = LOCUS.copy()
    rare[100::100] ^= 2
    own = noisy_read(rare, 50)
    sites = 2 * np.arange(100, 1000, 100)
    own.probabilities[sites] = torch.eye(5)[rare[100::100] + 1] * 0.9999 + 2e-5
    [call, *_], _ = decoded([own, *(noisy_read(LOCUS, seed) for seed in range(12))], RUN.load())
    assert call.sequence[100::100] == decode(rare[100::100])


def test_a_run_that_overflows_the_table_is_taken_in_turns():
    reads = [noisy_read(LOCUS, seed) for seed in range(25)]
    calls, _ = decoded(reads, dataclasses.replace(RUN, memory=1.2e-4).load())
    assert [call.info.read_id for call in calls] == list(map(str, range(25)))
    assert max(edits([call]) for call in calls) < 8  # The last turn has one read of its own.


def test_a_turns_table_is_freed_before_the_next_is_filled(monkeypatch):
    freed = []

    class Watched(two_pass.RunModel):
        def __init__(self, *arguments):
            assert all(event.wait(10) for event in freed)  # Its last reads may still be with the workers.
            super().__init__(*arguments)
            freed.append(threading.Event())
            weakref.finalize(self, freed[-1].set)

    monkeypatch.setattr(two_pass, "RunModel", Watched)
    decoded([noisy_read(LOCUS, seed) for seed in range(25)], dataclasses.replace(RUN, memory=1.2e-4).load())
    assert len(freed) == 3


def test_a_genome_too_large_for_the_table_is_refused_when_it_fills():
    with pytest.raises(InputError, match=r"hardly overlap, and --lm run takes genomes up to 0\.0015 Mb"):
        decoded(unrelated(14), dataclasses.replace(RUN, memory=1.2e-4).load())


def test_the_default_budget_takes_100_megabases():
    fusion = dataclasses.replace(RUN, memory=8).load()
    fusion.check_genome_size("genome.fa", 100_000_000)
    with pytest.raises(InputError, match="up to 100 Mb in its 8 GB"):
        fusion.check_genome_size("genome.fa", 100_000_001)


def test_compact_posteriors_are_within_four_percent():
    probabilities = (3 * torch.randn(2000, 5, generator=torch.Generator().manual_seed(0))).softmax(1)
    torch.testing.assert_close(expand(compact(probabilities)), probabilities, rtol=0.045, atol=4e-5)


def test_real_reads_gain_and_their_qualities_follow(shared, tmp_path):
    arguments = parser("").parse_args([str(shared), "--model", "palamut-small", "--cache", str(tmp_path)])
    read_set = ReadSet("r9_lambda", arguments)
    plain, fused = (read_set.accuracy(decoded(read_set.reads, fusion)[0]) for fusion in (None, RUN.load()))
    assert fused.report()["median_identity"] > 0.95
    assert aligned_bases(fused) >= aligned_bases(plain)
    assert abs(fused.report()["median_quality_gap"]) < 2.5
