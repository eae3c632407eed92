import csv
import gzip
import io

import numpy as np
import pytest
import torch
from transformers import pipeline

from hf_genome import (
    DnaBertForMaskedLM,
    DnaBertForSequenceClassification,
    DnaBertForTokenClassification,
    SequenceScorer,
)
from hf_genome.dna import reverse_complement
from hf_genome.errors import InputError
from hf_genome.io.score_tables import text_cell
from tests.models.dnabert.networks import random_dna, saved, tiny_dnabert

SEQUENCES = {"b": random_dna(50), "größer": random_dna(150, 1), "a": "acgtnacgtagg"}
CLASSES = {0: "silent", 1: "label", 2: "=active"}
EXACT = "--precision", "float32"


@pytest.fixture
def fasta(tmp_path):
    path = tmp_path / "in.fa"
    path.write_text("".join(f">{name} note\n{bases}\n" for name, bases in SEQUENCES.items()), "utf-8")
    return path


@pytest.fixture(scope="module")
def classifier(tmp_path_factory):
    model = tiny_dnabert(DnaBertForSequenceClassification, id2label=CLASSES)
    return saved(model, tmp_path_factory.mktemp("classifier"))


def table(text):
    return list(csv.reader(io.StringIO(text), delimiter="\t"))


def scorer_of(folder):
    return SequenceScorer.from_pretrained(folder, precision="float32")


def test_predict_agrees_with_the_stock_pipeline(command, classifier, fasta, tmp_path):
    out = tmp_path / "out.tsv.gz"
    messages = command("predict", fasta, "--model", classifier, "-o", out, *EXACT).err
    assert "3 sequences in (1 tiled, 1 with unknown bases), 3 rows out. 212 bases" in messages
    header, *rows = table(gzip.decompress(out.read_bytes()).decode())
    assert header == ["id", "label", "score_silent", "score_label", "score_=active"]
    assert [row[0] for row in rows] == list(SEQUENCES)
    stock = pipeline("text-classification", classifier, top_k=None)
    for name, label, *scores in rows[::2]:
        [ranked] = stock([SEQUENCES[name]])
        assert label.lstrip("'") == ranked[0]["label"]
        found = dict(zip(CLASSES.values(), map(float, scores), strict=True))
        assert found == pytest.approx({each["label"]: each["score"] for each in ranked}, abs=1e-5)


@pytest.mark.parametrize("task", ["text-classification", "feature-extraction"])
def test_a_stock_pipeline_says_what_to_do_with_a_long_sequence(classifier, task):
    with pytest.raises(InputError, match=r"has 150 tokens, but the model takes 64 .*hf-genome predict"):
        pipeline(task, classifier)(SEQUENCES["größer"])
    assert pipeline(task, classifier)(SEQUENCES["größer"], truncation=True)


@pytest.mark.parametrize(
    ("problem_type", "bias", "label", "scores"),
    [
        ("multi_label_classification", [2, -2, 0.5], "x,z", [0.880797, 0.119203, 0.622459]),
        ("multi_label_classification", [-2, -2], ".", [0.119203, 0.119203]),
        ("regression", [-1234.5], "-1234.5", [-1234.5]),
        ("regression", [3, 4], ".", [3, 4]),
    ],
)
def test_the_label_follows_the_problem(command, fasta, tmp_path, problem_type, bias, label, scores):
    names = dict(enumerate("xyz"[: len(bias)]))
    model = tiny_dnabert(DnaBertForSequenceClassification, problem_type=problem_type, id2label=names)
    model.classifier.load_state_dict({"weight": torch.zeros(len(bias), 32), "bias": torch.tensor(bias)})
    row = table(command("predict", fasta, "--model", saved(model, tmp_path / "model")).out)[2]
    assert row[1] == label
    assert list(map(float, row[2:])) == pytest.approx(scores, abs=1e-6)


def test_a_per_base_model_writes_a_row_for_each_base(command, fasta, tmp_path):
    model = tiny_dnabert(DnaBertForTokenClassification, id2label={0: "out", 1: "in"})
    folder = saved(model, tmp_path / "model")
    header, *rows = table(command("predict", fasta, "--model", folder, "--both-strands", *EXACT).out)
    assert header == ["id", "position", "label", "score_out", "score_in"]
    places = [[name, str(at)] for name, bases in SEQUENCES.items() for at in range(len(bases))]
    assert [row[:2] for row in rows] == places
    expected = np.concatenate(list(scorer_of(folder).predict(SEQUENCES.values(), both_strands=True)))
    np.testing.assert_allclose(np.array([row[3:] for row in rows], float), expected, atol=1e-6)
    assert [row[2] == "in" for row in rows] == (expected[:, 1] > 0.5).tolist()


@pytest.mark.parametrize("per_base", [False, True])
def test_every_format_holds_the_same_embeddings(command, classifier, fasta, tmp_path, per_base):
    arguments = "embed", fasta, "--model", classifier, *EXACT, *["--per-base"] * per_base
    expected = np.vstack(list(scorer_of(classifier).embed(SEQUENCES.values(), per_base=per_base)))
    for name in "out.npy", "out.npz":
        command(*arguments, "-o", tmp_path / name)
    header, *rows = table(command(*arguments).out)
    assert header[: 2 + per_base] == ["id", *["position"] * per_base, "dim_0"]
    np.testing.assert_allclose(np.array([row[-32:] for row in rows], float), expected, atol=1e-6)
    np.testing.assert_array_equal(np.load(tmp_path / "out.npy", mmap_mode="r"), expected, strict=True)
    with np.load(tmp_path / "out.npz") as arrays:
        np.testing.assert_array_equal(arrays["embeddings"], expected, strict=True)
        assert arrays["ids"].tolist() == list(SEQUENCES)
        assert arrays["offsets"].tolist() == [0, 50, 200, 212] if per_base else "offsets" not in arrays
    assert {path.name for path in tmp_path.iterdir()} == {"in.fa", "out.npy", "out.npz"}


def test_intervals_are_read_on_their_strand(command, classifier, tmp_path):
    genome, bed, bases = tmp_path / "genome.fa", tmp_path / "peaks.bed", random_dna(200)
    genome.write_text(f">chr1\n{bases}\n")
    bed.write_text("chr1\t5\t45\tfirst\t0\t-\nchr1\t100\t130\t.\t0\t+\n")
    options = "--genome", genome, "--model", classifier, "--pooling", "cls", *EXACT
    command("embed", bed, *options, "-o", tmp_path / "out.npz")
    expected = scorer_of(classifier).embed([reverse_complement(bases[5:45]), bases[100:130]], "cls")
    with np.load(tmp_path / "out.npz") as arrays:
        assert arrays["ids"].tolist() == ["first", "chr1:100-130"]
        np.testing.assert_allclose(arrays["embeddings"], np.stack(list(expected)), atol=1e-6)


def test_ids_stay_text(command, classifier, tmp_path):
    ids = {"=SUM(A1)": "'=SUM(A1)", "a\tb": r"a\tb", '"open': '"open', "-1": "-1", "@x": "'@x", "5%d": "5%d"}
    with (tmp_path / "in.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("key", "dna"), *((name, "ACGTACGTTA") for name in ids)])
    rows = table(command("predict", tmp_path / "in.csv", "--model", classifier, "--id-column", "key").out)
    assert [row[0] for row in rows[1:]] == list(ids.values())
    assert {len(row) for row in rows} == {5}
    assert [text_cell(text) for text in ("a\r\nb", "+", "-2+3")] == [r"a\r\nb", "+", "'-2+3"]


def test_mistakes_are_refused_and_leave_nothing(refused, classifier, tiny_checkpoint, fasta, tmp_path):
    short, out = tmp_path / "short.fa", ("-o", tmp_path / "out.tsv")
    short.write_text(">long\n" + "ACGT" * 2000 + "\n>tiny\nAC\n")
    pretrained, model = saved(tiny_dnabert(DnaBertForMaskedLM), tmp_path / "mlm"), ("--model", classifier)
    refused(r"short\.fa: line 3 \(tiny\) is AC, .* at least 3", "predict", short, *model, *out)
    refused("at least 3", "embed", short, *model, "-o", tmp_path / "out.npz")
    refused(r"mlm: has no trained head.*finetune_dnabert", "predict", fasta, "--model", pretrained, *out)
    refused("a quartznet model, not dnabert", "embed", fasta, "--model", tiny_checkpoint, *out)
    refused(r"must end in \.tsv or \.tsv\.gz", "predict", fasta, *model, "-o", tmp_path / "out.csv")
    refused(r"must end in \.npz, \.npy", "embed", fasta, *model, "-o", tmp_path / "out.h5")
    refused("already an input", "embed", fasta, *model, "-o", fasta)
    refused("Choose either", "embed", fasta, *model, *out, "--per-base", "--pooling", "cls")
    refused("int8 is for basecalling", "embed", fasta, *model, *out, "--precision", "int8")
