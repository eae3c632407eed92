import csv
import json

import numpy as np
import pytest
import torch

from benchmarks.ctcf_motif import merged_summits, read_meme
from hf_genome import DnaBertForMaskedLM, DnaBertForSequenceClassification, SequenceScorer
from hf_genome.analysis.motifs.matrices import align
from hf_genome.dna import encode, reverse_complement
from hf_genome.io.genome import Genome
from hf_genome.models.dnabert.kmers import input_ids
from hf_genome.training.launch import run_recipe
from recipes import finetune_dnabert
from tests.models.dnabert.networks import random_dna, saved, tiny_dnabert
from tests.training.planted import MOTIFS, planted, write_table

EXACT = "--precision", "float32"
CLASSES = {0: "a", 1: "b", 2: "c"}


def fasta(path, sequences):
    path.write_text("".join(f">{number}\n{bases}\n" for number, bases in enumerate(sequences)))
    return path


def table(path):
    return list(csv.DictReader(path.read_text().splitlines(), delimiter="\t"))


@pytest.fixture(scope="module")
def three_classes(tmp_path_factory):
    model = tiny_dnabert(DnaBertForSequenceClassification, id2label=CLASSES, trained_bases=20)
    return saved(model, tmp_path_factory.mktemp("three"))


def test_a_trained_model_gives_the_planted_motif_and_an_untrained_one_none(command, tmp_path):
    small = {"initializer_range": 0.04, "num_hidden_layers": 1}
    untrained = saved(tiny_dnabert(DnaBertForSequenceClassification, **small), tmp_path / "untrained")
    train = write_table(tmp_path / "train.csv", "binary", planted(600, lengths=(44,)))
    words = ["--model_name_or_path", untrained, "--train_file", train, "--output_dir", tmp_path / "model"]
    words += ["--max_steps", 100, "--learning_rate", 5e-3, "--save_strategy", "no", "--use_cpu"]
    words += ["--reverse_share", 0]  # So few steps are not enough for both strands.
    run_recipe(finetune_dnabert.main, *finetune_dnabert.ARGUMENTS, words=list(map(str, words)))
    assert json.loads((tmp_path / "model/config.json").read_text())["trained_bases"] == 44

    rows, out = planted(200, seed=1, lengths=(44,)), tmp_path / "out"
    labelled = write_table(tmp_path / "rows.csv", "binary", rows)
    messages = command("motifs", labelled, "--model", tmp_path / "model", "-o", out).err
    bound = [bases for bases, first, _ in rows if first is not None]
    assert f"{len(bound)} sequences in; explained bound" in messages
    assert f"against {len(rows) - len(bound)} negatives" in messages
    [shares], [summary] = read_meme(out / "motifs.meme").values(), table(out / "motifs.tsv")
    assert align(np.eye(4)[encode(MOTIFS[0])], shares).correlation > 0.9
    np.testing.assert_allclose(shares.sum(1), 1, atol=1e-5)
    sites = table(out / "sites.tsv")
    assert f"w= {len(shares)} nsites= {len(sites)} E=" in (out / "motifs.meme").read_text()
    assert int(summary["sites"]) == len(sites) > 0.8 * len(bound)
    spans = [rows[int(site["id"]) - 1][0][int(site["start"]) : int(site["end"])] for site in sites]
    assert sum(MOTIFS[0] in span for span in spans) > 0.9 * len(sites)
    assert (out / "motif_1.png").read_bytes().startswith(b"\x89PNG")

    none = tmp_path / "none"
    assert (
        "No motif" in command("motifs", fasta(tmp_path / "a.fa", bound), "--model", untrained, "-o", none).err
    )
    assert not read_meme(none / "motifs.meme") and not list(none.glob("*.png"))


@pytest.mark.parametrize("both_strands", [False, True])
def test_mutagenesis_equals_predicting_each_mutant(command, three_classes, tmp_path, both_strands):
    sequences = [random_dna(100), "ACGTTNGACCATG"]  # The first is tiled.
    flags = (
        "--model",
        three_classes,
        "--label",
        "c",
        "-o",
        tmp_path / "out",
        *["--both-strands"] * both_strands,
    )
    command("motifs", fasta(tmp_path / "in.fa", sequences), *flags, *EXACT)
    found = np.load(tmp_path / "out/per_base.npz")
    scorer = SequenceScorer.from_pretrained(three_classes, precision="float32")
    assert found["scores"][0] > found["scores"][1]
    for row, name in enumerate(found["ids"]):
        bases, own = sequences[int(name)], slice(*found["offsets"][row : row + 2])
        mutants = [
            bases[:at] + ("N" if old == "N" else new) + bases[at + 1 :]
            for at, old in enumerate(bases)
            for new in "ACGT"
        ]
        chances = np.stack(list(scorer.predict([bases, *mutants], both_strands)))[:, 2]
        odds = np.log(chances / (1 - chances))
        changes = (odds[1:] - odds[0]).reshape(-1, 4)
        assert "".join(found["bases"][own]) == bases and abs(changes).max() > 0.01
        np.testing.assert_allclose(found["scores"][row], odds[0], atol=1e-4)
        np.testing.assert_allclose(found["mutagenesis"][own], changes, atol=1e-4)
        np.testing.assert_allclose(found["importance"][own], -changes.sum(1) / 3, atol=1e-4)
        assert (found["attention"][own] > 0).all()


def test_attention_is_that_of_cls_on_each_bases_kmers(command, three_classes, tmp_path):
    bases = random_dna(20)
    flags = "--model", three_classes, "--label", "a", "--both-strands", "-o", tmp_path / "out"
    command("motifs", fasta(tmp_path / "in.fa", [bases]), *flags)
    model = DnaBertForSequenceClassification.from_pretrained(three_classes, attn_implementation="eager")
    strands = []
    for text in bases, reverse_complement(bases):
        ids = torch.from_numpy(input_ids(encode(text), 3))[None]
        kmers = model(ids, output_attentions=True).attentions[-1][0].mean(0)[0, 1:-1].detach().numpy()
        strands.append(np.array([kmers[max(at - 2, 0) : at + 1].mean() * ids.shape[1] for at in range(20)]))
    found = np.load(tmp_path / "out/per_base.npz")["attention"]
    np.testing.assert_allclose(found, (strands[0] + strands[1][::-1]) / 2, atol=1e-4)


def test_the_highest_scoring_are_explained_up_to_the_cap(command, three_classes, tmp_path):
    sequences = [random_dna(20, seed) for seed in range(12)]
    flags = "--model", three_classes, "--label", "b", "--max-bases", 70, "-o", tmp_path / "out", *EXACT
    messages = command("motifs", fasta(tmp_path / "in.fa", sequences * 2), *flags).err
    assert "24 sequences in; explained b in the 3 that score highest" in messages
    scores = [
        own[1]
        for own in SequenceScorer.from_pretrained(three_classes, precision="float32").predict(sequences)
    ]
    assert (
        np.load(tmp_path / "out/per_base.npz")["ids"].astype(int).tolist()
        == np.argsort(scores)[:-4:-1].tolist()
    )


def test_peaks_are_whole_or_cut_around_their_summits(command, three_classes, tmp_path, caplog):
    bases, peaks = random_dna(200), tmp_path / "peaks.narrowPeak"
    peaks.write_text("0\t50\t110\t.\t0\t-\t1\t1\t1\t15\n")
    flags = "--genome", fasta(tmp_path / "genome.fa", [bases]), "--model", three_classes, "--label", "a"
    command("motifs", peaks, *flags, "--peak-bases", 20, "--negatives", peaks, "-o", tmp_path / "cut")
    found = np.load(tmp_path / "cut/per_base.npz")
    assert found["ids"].tolist() == ["0:55-75"] and "".join(found["bases"]) == reverse_complement(
        bases[55:75]
    )
    assert "too few to test against" in caplog.text and "--peak-bases" not in caplog.text
    command("motifs", peaks, *flags, "-o", tmp_path / "whole")
    assert len(np.load(tmp_path / "whole/per_base.npz")["bases"]) == 60 and "--peak-bases 20" in caplog.text


def test_labels_are_read_as_fine_tuning_reads_them(command, tmp_path):
    model = saved(
        tiny_dnabert(DnaBertForSequenceClassification, id2label={0: "False", 1: "True"}), tmp_path / "m"
    )
    (rows := tmp_path / "rows.csv").write_text("sequence,label\nACGTTGCATGCA,TRUE\nGGCATTACAGGA,FALSE\n")
    assert (
        "1 sequences in; explained True"
        in command("motifs", rows, "--model", model, "-o", tmp_path / "out").err
    )


def test_mistakes_are_named_and_leave_nothing(refused, three_classes, tmp_path):
    masked = saved(tiny_dnabert(DnaBertForMaskedLM), tmp_path / "masked")
    source, out = fasta(tmp_path / "in.fa", [random_dna(40), "AC"]), tmp_path / "out"
    (labelled := tmp_path / "rows.csv").write_text("sequence,label\nACGTACGT,b\n")
    usual = "--model", three_classes, "-o", out
    refused("does not label whole sequences", "motifs", source, "--model", masked, "-o", out)
    refused("several outputs. Choose one of 'a', 'b', 'c' with --label", "motifs", source, *usual)
    refused("has no class 'd'", "motifs", source, *usual, "--label", "d")
    refused(r"line 3 \(1\) is AC", "motifs", source, *usual, "--label", "a")
    refused(
        "line 1 .* has 40 bases.* --max-bases", "motifs", source, *usual, "--label", "a", "--max-bases", 30
    )
    refused("no row is labelled a", "motifs", labelled, *usual, "--label", "a")
    refused("with --genome", "motifs", source, *usual, "--peak-bases", 20)
    out.mkdir()
    (out / "motifs.meme").touch()
    refused("already holds results", "motifs", source, *usual)


def test_the_benchmark_merges_the_cell_lines_peaks(tmp_path):
    files = [tmp_path / "a.bed", tmp_path / "b.bed"]
    files[0].write_text("0\t100\t120\n0\t600\t620\n1\t100\t120\n")
    files[1].write_text("0\t130\t150\n0\t120\t130\n")
    genome = Genome(fasta(tmp_path / "genome.fa", [random_dna(700)] * 2))
    assert list(merged_summits(files, genome)) == [("0", 125), ("0", 610), ("1", 110)]
