import json

import pytest
import torch
from transformers import AutoModelForPreTraining, AutoTokenizer

from hf_genome import DnaBertForMaskedLM, DnaBertModel
from hf_genome.models.dnabert.tokenization import kmer_tokenizer
from hf_genome.training.launch import parse_arguments, run_recipe
from hf_genome.training.pretraining import FIGURES, base_bits
from recipes import pretrain_dnabert as recipe
from tests.models.dnabert.networks import saved, tiny_dnabert
from tests.training.runs import DNABERT, are_equal, flags, logged, results, train, weights


def test_the_demonstration_learns_says_what_it_is_and_leaves_nothing(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    short = {"max_steps": 200, "config": None, "per_device_train_batch_size": None, "logging_steps": 50}
    run_recipe(recipe.main, *recipe.ARGUMENTS, words=flags(recipe, None, **short))
    out, err = capsys.readouterr()
    assert float(out.rpartition("eval_bits_per_hidden_base")[2].split()[1]) < 1.85
    assert "demonstration on a simulated genome" in err and recipe.REAL_COMMAND in err
    assert not list(tmp_path.iterdir())


def test_a_run_logs_its_figures_saves_its_tokenizer_and_resumes_bit_for_bit(dialects, tmp_path):
    own = {"genome": dialects, "max_steps": 4, "save_steps": 2, "distal_weight": 0.25}
    own["config"] = DNABERT | {"hidden_dropout_prob": 0.1}
    whole = train(recipe, tmp_path / "whole", **own)
    assert are_equal(
        whole, train(recipe, tmp_path / "on", **own, resume_from_checkpoint=whole / "checkpoint-2")
    )
    assert [len(logged(whole, name)) for name in FIGURES] == [4] * 4
    final = results(whole)
    assert final["eval_loss"] == pytest.approx(final["eval_proximal_loss"] + final["eval_distal_loss"] / 4)
    assert final["eval_bits_per_hidden_base"] == pytest.approx(2, abs=0.1)
    model, tokenizer = AutoModelForPreTraining.from_pretrained(whole), AutoTokenizer.from_pretrained(whole)
    assert model(**tokenizer("ACGTAC", return_tensors="pt")).prediction_logits.shape == (1, 6, 69)


def test_a_bases_bits_are_those_of_the_kmers_that_have_it():
    vocabulary = kmer_tokenizer(3).get_vocab()
    chances = torch.zeros(3, 69)
    for kmer, chance in {"ACG": 1 / 8, "TCG": 1 / 8, "ACT": 1 / 4, "GGA": 1 / 2, "[SEP]": 3}.items():
        chances[:, vocabulary[kmer]] = chance
    bits = base_bits(chances.log(), torch.tensor([vocabulary["ACG"]] * 3), torch.arange(3), 3)
    torch.testing.assert_close(2**-bits, torch.tensor([3 / 8, 1 / 2, 1 / 4]))


def test_it_goes_on_from_a_checkpoint_without_the_distal_head(dialects, tmp_path):
    parent = saved(tiny_dnabert(DnaBertForMaskedLM), tmp_path / "parent")
    own = {"genome": dialects, "model_name_or_path": parent, "learning_rate": 0, "masking": "tokens"}
    before, after = weights(tmp_path / "parent"), weights(train(recipe, tmp_path / "on", **own))
    assert all(torch.equal(before[name], after[name]) for name in before)
    assert after["cls.seq_relationship.weight"].std() > 0
    with pytest.raises(SystemExit, match=r"lacks weights, such as cls\.predictions"):
        train(
            recipe, tmp_path / "no", **own | {"model_name_or_path": saved(tiny_dnabert(DnaBertModel), parent)}
        )


def test_real_peaks(shared, tmp_path, capsys):
    folder = shared / "data/dna/hg19_chr22"
    peaks = tmp_path / "peaks.bed"
    lines = (folder / "CTCF.macs3.chr22.narrowPeak").read_text().splitlines()
    inside = [line for line in lines if 20_000_000 < int(line.split()[2]) < 21_000_000]
    peaks.write_text("\n".join([*inside, inside[0].replace("chr22", "chr3")]))
    train(recipe, tmp_path / "out", genome=folder / "genome.fa.gz", peaks=peaks)
    assert "; 1 on contigs that the genome lacks" in capsys.readouterr().err


def test_defaults():
    def parsed(*words):
        return parse_arguments(recipe.ARGUMENTS, words)[0]

    real = parsed("--genome", "a.fa", "b.fa")
    assert (real.output_dir, real.learning_rate, real.config) == ("runs/dnabert", 3e-3, None)
    assert parsed("--genome", "a.fa", "--preset", "base").learning_rate == 4e-4
    assert parsed().max_steps < real.max_steps and json.loads(parsed().config)["hidden_size"] == 64


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"genome": "absent.fa"}, "absent.fa: no such file"),
        ({"peaks": "absent.bed"}, "absent.bed: no such file"),
        ({"genome": None, "peaks": "peaks.bed"}, "--peaks needs --genome"),
        ({"peaks": "chr9\t500\t600"}, "peaks.bed: line 1 .*chr9"),
        ({"peaks": "simulated\t5\t60"}, "peaks.bed: 0 peaks to train on, 0 held out; 1 in or near"),
        ({"peaks": "simulated\t5\t9000000"}, "past the end of simulated"),
        ({"masking": "bases"}, "spans or tokens"),
        ({"mask_share": 15}, "--mask_share must be above 0 and below 1"),
        ({"span_bases": 0}, "--span_bases must be from 1"),
        ({"preset": "large"}, "base or small"),
        ({"num_train_epochs": 1}, "no epochs"),
        ({"config": {"kmer_size": 7}}, "--config: kmer_size must be 3 to 6"),
        ({"config": DNABERT | {"max_position_embeddings": 8}}, "32 positions"),
    ],
)
def test_bad_input(dialects, tmp_path, settings, message):
    if "\t" in settings.get("peaks", ""):
        (tmp_path / "peaks.bed").write_text(settings["peaks"])
        settings = {"peaks": tmp_path / "peaks.bed"}
    with pytest.raises(SystemExit, match=message):
        train(recipe, tmp_path / "out", **{"genome": dialects} | settings)
    assert not (tmp_path / "out").exists()
