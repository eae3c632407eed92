"""Calibration, on simulated calls whose true error rates are known."""

import json
import shutil

import numpy as np
import pysam
import pytest
from safetensors.torch import load_file, save_file

from hf_genome import checkpoints
from hf_genome.dna import reverse_complement
from hf_genome.inference.basecalling import Basecaller
from hf_genome.inference.checkpoints import load_basecaller
from hf_genome.inference.runtime import Runtime
from hf_genome.io.basecall_writers import basecall_writer
from hf_genome.io.dorado_tags import Provenance
from hf_genome.io.reference import Reference
from hf_genome.signals.basecall import Basecall, mean_error_rate, phred, qualities_from_confidence
from hf_genome.signals.read import ReadInfo, RunInfo
from tests.analysis.pages import ReadPage

RUN = RunInfo(sample_rate=4000)
TRUE_SCALE, TRUE_BIAS = 0.6, 3.0
GENOME = "".join(np.random.default_rng(0).choice(list("ACGT"), 20_000))


def simulated_call(seed, deletion_rate):
    """A read, the decoder's confidence in each base, and its identity. Deletions leave no trace in scores."""
    random = np.random.default_rng(seed)
    start = random.integers(len(GENOME) - 4000)
    truth = np.array(["ACGT".index(base) for base in GENOME[start : start + 4000]])
    bases = truth[random.random(len(truth)) >= deletion_rate]
    scores = random.normal(random.uniform(18, 26), 8, len(bases)).clip(3, 40)
    is_wrong = random.random(len(bases)) < 10 ** ((TRUE_SCALE * scores + TRUE_BIAS) / -10)
    sequence = "".join("ACGT"[base] for base in (bases + is_wrong * random.integers(1, 4, len(bases))) % 4)
    confidence, identity = 1 - 10 ** (scores / -10), (~is_wrong).sum() / len(truth)
    if seed % 2:
        return reverse_complement(sequence), confidence[::-1], identity
    return sequence, confidence, identity


def stored(model):
    config = json.loads((model / "config.json").read_text())
    return config["quality_scale"], config["quality_bias"]


@pytest.fixture
def model(tiny_checkpoint, tmp_path):
    return shutil.copytree(tiny_checkpoint, tmp_path / "model")


@pytest.fixture
def call(model, tmp_path):
    """Writes what `basecall --reference` would, once the model has been given a calibration."""

    def write(scale=1.0, bias=0.0, reads=40, deletion_rate=0.0):
        config = model / "config.json"
        settings = json.loads(config.read_text()) | {"quality_scale": scale, "quality_bias": bias}
        config.write_text(json.dumps(settings))
        (tmp_path / "genome.fa").write_text(f">genome\n{GENOME}\n")
        reference, bam = Reference(tmp_path / "genome.fa"), tmp_path / "calls.bam"
        basecaller = Basecaller(*load_basecaller(str(model)), Runtime.choose("cpu"))
        provenance = Provenance(basecaller.name, basecaller.describe(), "", [(RUN, "")])
        with basecall_writer(bam, provenance, reference.contigs) as write_call:
            for seed in range(reads):
                sequence, confidence, _ = simulated_call(seed, deletion_rate)
                qualities = qualities_from_confidence(confidence, scale, bias)
                read = Basecall(ReadInfo(str(seed), run=RUN), 0, 3, sequence=sequence, qualities=qualities)
                write_call(read, reference.align(sequence))
        return bam

    return write


def rewritten(bam, header=str, record=str):
    with pysam.AlignmentFile(bam) as source:
        text = header(str(source.header)) + "".join(record(item.to_string()) + "\n" for item in source)
    bam.with_suffix(".sam").write_text(text)
    return bam.with_suffix(".sam")


@pytest.mark.parametrize("present", [(1.0, 0.0), (1.7, -4.0), (0.35, 6.0)])
def test_the_true_line_is_found_whatever_line_wrote_the_bam(command, call, model, tmp_path, present):
    command("calibrate", call(*present), "--model", model, "-o", tmp_path / "copy")
    scale, bias = stored(tmp_path / "copy")
    assert (scale, bias) == (pytest.approx(TRUE_SCALE, abs=0.04), pytest.approx(TRUE_BIAS, abs=0.6))
    assert stored(model) == present


def test_mean_quality_predicts_the_identity_of_other_reads_with_deletions(command, call, model):
    bam, plot = call(deletion_rate=0.03), model.with_name("plot.html")
    report = json.loads(
        command("calibrate", bam, "--model", model, "--in-place", "--json", "--plot", plot).out
    )
    observed = [row["observed"] for row in report["base_quality"]]
    assert ReadPage(plot).column("Quality calibration", "observed quality") == pytest.approx(
        observed * 2, abs=0.01
    )
    assert {"before", "after"} < set(ReadPage(plot).plots["Quality calibration"])
    before, after = report["calibration"]
    assert before["median_gap"] > 3 and abs(after["median_gap"]) < 0.1
    first = stored(model)
    for seed in range(100, 120):
        _, confidence, identity = simulated_call(seed, 0.03)
        claimed = phred(mean_error_rate(qualities_from_confidence(confidence, *first)))
        assert claimed == pytest.approx(phred(1 - identity), abs=1.5)
    command("calibrate", bam, "--model", model, "--in-place")
    assert stored(model) == first  # The correction is not applied twice.


def test_calls_of_anything_else_are_refused(refused, command, call, model, reads, tmp_path):
    bam, options = call(), ("--model", model, "-o", tmp_path / "copy")
    foreign = rewritten(bam, lambda header: header[: header.index("@PG")])
    refused("does not say that hf-genome called", "calibrate", foreign, *options)
    merged = rewritten(bam, lambda header: header + "@RG\tID:other\tDS:basecall_model=sup\n")
    refused("several models", "calibrate", merged, *options)
    command("basecall", reads, "--model", model, "-o", tmp_path / "unaligned.bam")
    refused("is not aligned", "calibrate", tmp_path / "unaligned.bam", *options)
    tensors = load_file(model / "model.safetensors")
    save_file(tensors | {"head.bias": tensors["head.bias"] + 0.01}, model / "model.safetensors")
    refused("called by another model", "calibrate", bam, *options)


def test_too_little_information_is_refused(refused, call, model):
    options = "--model", model, "--in-place"
    refused("too little.*19 reads", "calibrate", call(reads=19), *options)
    refused("too flat or clipped", "calibrate", call(scale=3), *options)
    bam = call()
    refused("40 no MD tag", "calibrate", rewritten(bam, record=lambda s: s.replace("MD:Z", "XD:Z")), *options)
    damaged = rewritten(bam, record=lambda line: line.replace("MD:Z:", "MD:Z:9"))
    refused("40 bases, CIGAR and MD disagree", "calibrate", damaged, *options)
    assert stored(model) == (1, 0)


def test_the_package_and_the_hub_are_never_written_to(refused, model, tmp_path):
    shipped = checkpoints.FOLDER / "copy"
    refused("inside the installed package", "calibrate", "x.bam", "--model", model, "-o", shipped)
    refused("inside the installed package", "calibrate", "x.bam", "--model", shipped.parent, "--in-place")
    refused("Hub model cannot be changed", "calibrate", "x.bam", "--model", "org/name", "--in-place")
    refused("either -o", "calibrate", "x.bam", "--model", model)
