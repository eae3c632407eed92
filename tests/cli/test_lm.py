import gzip
import json
import re
import shutil
from pathlib import Path

import numpy as np
import pysam
import pytest
from transformers import AutoModel, pipeline

import hf_genome
from hf_genome.cli.main import app
from hf_genome.inference.fusion_options import FusionOptions
from hf_genome.training.launch import run_recipe
from recipes import train_language_model

EXAMPLES = Path(__file__).parents[2] / "examples"
READS, GENOME = EXAMPLES / "reads.pod5", EXAMPLES / "genome.fa"
STORED = Path(__file__).parents[1] / "data/stored"


def run(*arguments):
    app(list(map(str, arguments)), standalone_mode=False)


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    """The example's reads called plainly and with the run model, and an n-gram of their genome."""
    folder = tmp_path_factory.mktemp("lm")
    run("lm", "build", GENOME, "--order", "9,13", "-o", folder / "truth")
    run("basecall", READS, "--reference", GENOME, "-o", folder / "plain.bam")
    run("basecall", READS, "--reference", GENOME, "-o", folder / "run.bam", "--lm", "run")
    return folder


def records(path):
    with pysam.AlignmentFile(path, check_sq=False) as bam:
        return {record.query_name: record for record in bam if not record.is_supplementary}


def sequences(path):
    return {name: record.get_forward_sequence() for name, record in records(path).items()}


def errors(path):
    mapped = [record for record in records(path).values() if record.is_mapped]
    return np.median([record.get_tag("NM") / record.reference_length for record in mapped])


def test_the_run_model_lowers_errors_and_says_that_it_was_used(made, refused):
    assert errors(made / "run.bam") < 0.75 * errors(made / "plain.bam")
    for name, is_named in ("run.bam", True), ("plain.bam", False):
        record = next(iter(records(made / name).values()))
        assert ("Language model run: " in str(record.header)) == record.has_tag("lm") == is_named
    for record in records(made / "run.bam").values():
        stride, *moves = record.get_tag("mv")
        assert (sum(moves), len(moves)) == (record.query_length, record.get_tag("ns") // stride)
    assert sorted(path.name for path in made.iterdir()) == ["plain.bam", "run.bam", "truth"]
    refused(
        "was called with --lm", "calibrate", made / "run.bam", "--model", "palamut-small", "-o", made / "new"
    )


def test_run_and_the_pipeline_give_the_commands_calls(made, command, tmp_path):
    command(
        "run",
        READS,
        "--reference",
        GENOME,
        "-o",
        tmp_path,
        "--lm",
        "run",
        "--methylation-model",
        "rockfish-tiny",
    )
    expected = sequences(made / "run.bam")
    assert sequences(tmp_path / "calls.bam") == expected
    assert json.loads((tmp_path / "summary.json").read_text())["language_model"]["name"] == "run"
    rows = [line.split("\t") for line in (tmp_path / "methylation.bed").read_text().splitlines()]
    halves = [
        [float(row[10]) for row in rows if (int(row[1]) < len(GENOME.read_text()) / 2) == first]
        for first in (1, 0)
    ]
    assert np.mean(halves[0]) > np.mean(halves[1]) + 50  # So each call met its own signal again.

    basecall = pipeline("basecalling", hf_genome.checkpoint("palamut-small"), lm="run")
    assert {call["read_id"]: call["sequence"] for call in basecall(READS)} == expected
    assert [call.get("skipped") for call in basecall([np.zeros(3)])] != [None]
    assert basecall([]) == []


@pytest.mark.parametrize("lm", ["run", "truth"])
def test_at_alpha_0_the_calls_are_plain(lm, made, command, tmp_path):
    name, output = lm if lm == "run" else made / lm, tmp_path / "calls.bam"
    command(
        "basecall",
        READS,
        "--reference",
        GENOME,
        "--max-reads",
        6,
        "--lm",
        name,
        "--lm-alpha",
        0,
        "-o",
        output,
    )
    plain = records(made / "plain.bam")
    for name, record in records(output).items():
        assert (record.seq, record.qual, record.get_tag("mv")) == (
            plain[name].seq,
            plain[name].qual,
            plain[name].get_tag("mv"),
        )


def test_tuning_is_saved_and_then_used(made, command, tmp_path):
    lm = shutil.copytree(made / "truth", tmp_path / "lm")
    command("lm", "tune", lm, READS, "--reference", GENOME, "--trials", 4, "--max-reads", 6)
    assert AutoModel.from_pretrained(lm).config.alpha > 0.5
    command("basecall", READS, "--reference", GENOME, "--lm", lm, "-o", tmp_path / "calls.bam")
    assert errors(tmp_path / "calls.bam") < 0.75 * errors(made / "plain.bam")


def test_a_rebuilt_model_has_another_checksum_and_the_pipeline_takes_it_up(command, tmp_path):
    lm, lines, calls = tmp_path / "lm", set(), set()
    basecall = pipeline("basecalling", hf_genome.checkpoint("palamut-small"), lm=lm, lm_alpha=1)
    for order in 2, 13:
        shutil.rmtree(lm, ignore_errors=True)
        command("lm", "build", GENOME, "--order", order, "-o", lm)
        lines.add(re.search(r"genome.fa \((\w+)\)", FusionOptions(lm).load().describe())[1])
        calls.add(basecall(next(hf_genome.read_signals(READS)))["sequence"])
    assert len(lines) == len(calls) == 2


@pytest.mark.parametrize(("name", "parameters"), [("ngram-v1", 108), ("gru-v1", 260)])
def test_a_published_model_scores_as_before(name, parameters, command, tmp_path):
    command("publish", STORED / name, "--half", "-o", tmp_path / "out")
    before, after = (
        perplexity(command, lm, GENOME)["perplexity"] for lm in (STORED / name, tmp_path / "out")
    )
    assert after == pytest.approx(before, abs=1e-3)
    assert f"with {parameters} parameters" in (tmp_path / "out/README.md").read_text()


def perplexity(command, lm, fasta):
    return json.loads(command("lm", "perplexity", lm, fasta, "--json").out)


def test_perplexity_is_low_only_on_what_was_counted(made, command, tmp_path):
    other = tmp_path / "other.fa.gz"
    other.write_bytes(
        gzip.compress(
            b"\xef\xbb\xbf>a\r\n" + GENOME.read_bytes().split(b"\n", 1)[1].lower()[::-1] + b"\r\nNN"
        )
    )
    own, unseen = (perplexity(command, made / "truth", fasta) for fasta in (GENOME, other))
    assert own["bases"] == unseen["bases"]
    assert own["perplexity"] < 2.2 < 3.9 < unseen["perplexity"]


def test_the_recipe_trains_a_gru_that_the_commands_take(command, tmp_path):
    fasta, folder = tmp_path / "repeats.fa", tmp_path / "gru"
    fasta.write_text(">repeats\n" + "AACGTCG" * 1000)
    words = f"--genome {fasta} --output_dir {folder} --max_steps 40 --learning_rate 0.03 --sequence_length 30"
    words += " --per_device_train_batch_size 8 --max_eval_samples 16 --use_cpu --mixed_precision false"
    run_recipe(
        train_language_model.main,
        *train_language_model.ARGUMENTS,
        words=[*words.split(), "--config", '{"hidden_size": 16}'],
    )
    assert perplexity(command, folder, fasta)["perplexity"] < 1.8
    assert "perplexity 1." in AutoModel.from_pretrained(folder).config.accuracy
    calls = command("basecall", READS, "--max-reads", 1, "--lm", folder, "--lm-beta", 1.3)
    assert "lm:Z:gru" in calls.out
    assert "bonus 1, length^1.3" in calls.err


@pytest.mark.parametrize("name", ["ngram-v1", "gru-v1"])
def test_stored_models_still_score_as_they_did(name):
    expected = json.loads((STORED / "language-model-scores.json").read_text())
    found = AutoModel.from_pretrained(STORED / name).log_probabilities(expected["sequence"])
    np.testing.assert_allclose(found, expected[name], atol=1e-3)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (">a\nNNNNNN\n", "has no usable bases"),
        (">a\nMKVLAAGIVGLLLAQWERTY\n", "not protein or RNA"),
        (">a\nACGUUGCAUUAGCUAGCUAA\n", "not protein or RNA"),
        (">a\nACGTNACGT\n", "too few usable bases in a row"),
        ("", "holds no sequences"),
    ],
)
def test_a_fasta_without_usable_bases_is_refused(content, message, refused, tmp_path):
    (fasta := tmp_path / "in.fa").write_text(content)
    refused(f"in.fa: .*{message}", "lm", "build", fasta, "-o", tmp_path / "lm")


def test_a_wrong_or_damaged_model_is_refused(made, refused, tmp_path):
    def refuses(message, lm, *options):
        refused(message, "basecall", READS, "--lm", lm, *options, "-o", tmp_path / "calls.bam")

    lm = shutil.copytree(made / "truth", tmp_path / "lm")
    weights, config = (lm / "model.safetensors").read_bytes(), json.loads((lm / "config.json").read_text())
    (lm / "model.safetensors").write_bytes(weights[:-100])
    refuses("lm: cannot be loaded", lm)
    (lm / "model.safetensors").write_bytes(weights[:1000] + bytes(100) + weights[1100:])
    refuses("lm: cannot be loaded: its counts are damaged", lm)
    (lm / "model.safetensors").write_bytes(weights[:-1] + bytes([weights[-1] ^ 8]))
    refuses("lm: cannot be loaded: its numbers do not match the checksum", lm)
    refused("do not match the checksum", "publish", lm, "-o", tmp_path / "published")
    (lm / "model.safetensors").write_bytes(weights)
    for edit, message in (
        ({"alphabet": "ACGU"}, "its alphabet is 'ACGU'"),
        ({"orders": [9, 12]}, "counts of other orders"),
        ({"alpha": 100}, "config.json's alpha must be from 0 to 5"),
    ):
        (lm / "config.json").write_text(json.dumps(config | edit))
        refuses(message, lm)
    refuses("is a quartznet model, not an n-gram", hf_genome.checkpoint("palamut-small"))
    refuses("genome.fa: not a language model's folder", GENOME)
    refuses("greedy decoding cannot", "run", "--beam-size", 1)
    refuses("--lm-alpha must be from 0 to 5, got nan", "run", "--lm-alpha", "nan")
    refuses(
        r"genome.fa: has 0.00\d+ Mb or more, .* up to 0.00125 Mb",
        "run",
        "--lm-memory",
        1e-4,
        "--reference",
        GENOME,
    )
    refused("--lm-alpha needs --lm", "basecall", READS, "--lm-alpha", 1)
    refused("each order must be from 1 to 18", "lm", "build", GENOME, "--order", 19, "-o", tmp_path / "new")
