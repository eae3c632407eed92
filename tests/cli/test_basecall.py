import csv
import json
import shutil
import uuid

import numpy as np
import pysam
import pytest
from safetensors.torch import load_file, save_file
from transformers import pipeline

from benchmarks.inputs import simulated_signal, write_pod5
from hf_genome.io.sequences import read_sequences


def sequences(path):
    return {record.name: record.sequence for record in read_sequences(path)}


@pytest.mark.needs_16_bits
@pytest.mark.parametrize(("version", "identity"), [("0.2.3", 0.954), ("0.1.5", 0.950)])
def test_accuracy_on_real_reads_with_default_settings(command, shared, bonito, tmp_path, version, identity):
    folder, calls = shared / "data/nanopore/r9_lambda", tmp_path / "calls.bam"
    reference = "--reference", folder / "reference.fa"
    messages = command("basecall", folder / "fast5", "--model", bonito(version), "-o", calls, *reference).err
    assert "research use only" in messages
    assert "50 reads in, 50 called, 0 skipped" in messages
    report = json.loads(command("evaluate", "basecalls", calls, *reference, "--json").out)
    assert report["mapped_reads"] == 50
    # To three decimals: Bonito v2's own float32 calls score 0.95398, and rounding moves the fourth.
    assert round(report["median_identity"], 3) >= identity
    assert report["aligned_share"] > 0.99
    assert abs(report["median_quality_gap"]) < 2.5
    for record in pysam.AlignmentFile(calls):
        stride, *moves = record.get_tag("mv")
        assert (sum(moves), len(moves)) == (
            record.query_length,
            (record.get_tag("ns") - record.get_tag("ts")) // stride,
        )


def test_fast5_and_pod5_give_the_same_calls(command, shared, tiny_checkpoint, tmp_path):
    calls = []
    for name in "multi_fast5_zip.fast5", "multi_fast5_zip_v3.pod5":
        reads = shared / "data/formats" / name
        command("basecall", reads, "--model", tiny_checkpoint, "-o", tmp_path / "calls.fq")
        calls.append(
            {name: (bases, scores.tobytes()) for name, bases, scores in read_sequences(tmp_path / "calls.fq")}
        )
    assert len(calls[0]) == 10
    assert calls[0] == calls[1]


@pytest.mark.parametrize("beam_size", [1, 5])
def test_every_format_and_the_pipeline_give_the_same_sequences(
    command, reads, tiny_checkpoint, tmp_path, beam_size
):
    basecall = pipeline("basecalling", model=str(tiny_checkpoint), beam_size=beam_size)
    expected = {call["read_id"]: call["sequence"] for call in basecall(reads)}
    arguments = "basecall", reads, "--model", tiny_checkpoint, "--beam-size", beam_size
    for name in "calls.fastq.gz", "calls.fasta", "calls.sam", "calls.bam":
        command(*arguments, "-o", tmp_path / name)
        assert sequences(tmp_path / name) == expected
    assert command(*arguments).out.splitlines()[1::4] == list(expected.values())


def test_bad_reads_are_counted_listed_and_skipped(command, tiny_checkpoint, tmp_path):
    (tmp_path / "barcode03").mkdir()
    signals = [np.empty(0), np.full(4000, 90), simulated_signal(20), simulated_signal(4000)]
    reads, calls, summary = (
        write_pod5(tmp_path / "barcode03/reads.pod5", signals),
        tmp_path / "calls.fq",
        tmp_path / "summary.tsv",
    )
    messages = command("basecall", reads, "--model", tiny_checkpoint, "-o", calls, "--summary", summary).err
    assert (
        "4 reads in, 1 called, 3 skipped (empty signal: 1, flat signal: 1, under 100 samples: 1)" in messages
    )
    [sequence] = sequences(calls).values()
    rows = list(csv.DictReader(summary.read_text().splitlines(), delimiter="\t"))
    assert [row["skip_reason"] for row in rows] == ["empty signal", "flat signal", "under 100 samples", "-"]
    columns = "start_time", "duration", "sequence_length_template", "barcode_arrangement"
    assert [rows[3][name] for name in columns] == ["3.0000", "1.0000", str(len(sequence)), "barcode03"]


def test_reads_are_selected_by_id_or_count(command, reads, tiny_checkpoint, tmp_path):
    arguments, ids = (
        ("basecall", reads, "--model", tiny_checkpoint, "-o", tmp_path / "calls.fa"),
        tmp_path / "ids.txt",
    )
    ids.write_text(f"{uuid.UUID(int=2)}\nabsent\n")
    assert "not found: 1" in command(*arguments, "--read-ids", ids).err
    assert list(sequences(tmp_path / "calls.fa")) == [str(uuid.UUID(int=2))]
    command(*arguments, "--max-reads", 3)
    assert len(sequences(tmp_path / "calls.fa")) == 3


def test_a_run_that_calls_nothing_fails_and_keeps_the_earlier_output(refused, tiny_checkpoint, tmp_path):
    reads, calls = write_pod5(tmp_path / "short.pod5", [simulated_signal(20)]), tmp_path / "calls.bam"
    calls.write_text("earlier")
    refused(
        "no read was called.*under 100 samples", "basecall", reads, "--model", tiny_checkpoint, "-o", calls
    )
    assert calls.read_text() == "earlier"


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("nanopore/r10_4khz_human_wga", r"reads\.blow5: the reads are R10\.4\.1"),
        ("research_only/r10_5khz_dorado", r"R10\.4\.1"),
        ("formats/vbz_reads.fast5", "the reads are R10 "),
        ("nanopore/r9_250bps_msssi", "the reads are R9 "),
        ("nanopore/r9_ecoli_f5c", r"pass --chemistry r9\.4\.1"),
    ],
)
def test_reads_that_the_model_may_not_suit_are_refused(
    refused, shared, reads, tiny_checkpoint, tmp_path, name, message
):
    refused(
        message,
        "basecall",
        reads,
        shared / "data" / name,
        "--model",
        tiny_checkpoint,
        "-o",
        tmp_path / "calls.fq",
    )


def test_rna_is_refused_and_a_stated_chemistry_accepted(command, refused, tiny_checkpoint, tmp_path):
    rna = write_pod5(
        tmp_path / "rna.pod5", [simulated_signal(900)], sequencing_kit="sqk-rna002", sample_rate=3012
    )
    refused("the reads are RNA", "basecall", rna, "--model", tiny_checkpoint)
    unknown = write_pod5(tmp_path / "old.pod5", [simulated_signal(900)], flow_cell_product_code="")
    assert command("basecall", unknown, "--model", tiny_checkpoint, "--chemistry", "R9.4.1").out.startswith(
        "@"
    )


def test_mistaken_outputs_are_refused(refused, reads, tiny_checkpoint, tmp_path):
    arguments, genome = ("basecall", reads, "--model", tiny_checkpoint), tmp_path / "genome.fa"
    genome.write_text(">genome\nACGT\n")
    refused("must end in", *arguments, "-o", tmp_path / "calls.txt")
    refused("cannot hold alignments", *arguments, "-o", tmp_path / "calls.fq", "--reference", genome)
    refused("already an input", *arguments, "--summary", reads)
    refused("already an input", *arguments, "--summary", genome, "--reference", genome)


def test_unusable_models_are_refused(refused, reads, tiny_checkpoint, tmp_path):
    model = shutil.copytree(tiny_checkpoint, tmp_path / "model")
    arguments, weights = ("basecall", reads, "--model"), load_file(tiny_checkpoint / "model.safetensors")
    refused("no such folder", *arguments, tmp_path / "absent")
    refused("hf-genome convert", *arguments, reads)
    refused(r"config\.json is missing", *arguments, tmp_path)
    save_file(weights | {"head.bias": weights["head.bias"] * np.nan}, model / "model.safetensors")
    refused("hold NaN", *arguments, model)
    save_file(
        {name: weight for name, weight in weights.items() if name != "head.bias"}, model / "model.safetensors"
    )
    refused(r"lacks weights, such as head\.bias", *arguments, model)
    (model / "model.safetensors").write_bytes(b"cut short")
    refused("cannot be loaded", *arguments, model)


def test_evaluation_refuses_the_wrong_genome(refused, tmp_path):
    (tmp_path / "calls.fa").write_text(">read\n" + "ACCGTT" * 50)
    (tmp_path / "genome.fa").write_text(">genome\n" + "A" * 500)
    refused(
        "none of the 1 reads maps",
        "evaluate",
        "basecalls",
        tmp_path / "calls.fa",
        "--reference",
        tmp_path / "genome.fa",
    )


def test_convert_then_inspect(command, bonito_archive, reads, tmp_path):
    assert (
        "247 tensors used, none dropped"
        in command("convert", bonito_archive("0.2.3"), tmp_path / "model").err
    )
    assert (tmp_path / "model/model.safetensors").exists()
    assert ["chemistry", "r9.4.1"] in map(str.split, command("inspect", reads).out.splitlines())
    assert json.loads(command("inspect", reads, "--json").out)["samples"] == 12_000
