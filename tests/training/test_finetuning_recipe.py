import json
import shutil

import datasets
import numpy as np
import pytest
import torch
from sklearn.metrics import log_loss
from transformers import AutoModelForSequenceClassification, AutoTokenizer, pipeline

from benchmarks import gue
from hf_genome import DnaBertForMaskedLM, DnaBertForPreTraining, DnaBertForSequenceClassification
from hf_genome.dna import reverse_complement
from hf_genome.models.dnabert.tiling import tile_starts
from hf_genome.training.finetuning_model import narrow_last_layer
from hf_genome.training.launch import parse_arguments
from recipes import finetune_dnabert as recipe
from tests.models.dnabert.networks import random_dna, saved, tiny_dnabert
from tests.training.planted import LABELS, MOTIFS, planted, write_table
from tests.training.runs import are_equal, flags, logged, train, weights

LEARNING = {"max_steps": 60, "per_device_train_batch_size": 32, "learning_rate": 0.01, "dropout": 0}
SMALL = {"num_hidden_layers": 1, "initializer_range": 0.1, "origin": "a test"}


@pytest.fixture(scope="module")
def start(tmp_path_factory):
    return saved(tiny_dnabert(DnaBertForPreTraining, **SMALL), tmp_path_factory.mktemp("start"))


@pytest.fixture
def tune(start, tmp_path):
    def run(name="out", kind="binary", rows=None, **settings):
        if "dataset_name" not in settings:
            settings.setdefault("train_file", write_table(tmp_path / "train.csv", kind, rows or planted(60)))
        return train(recipe, tmp_path / name, **{"model_name_or_path": start} | settings)

    return run


def read(folder, name):
    return json.loads((folder / f"{name}.json").read_text())


def logits(folder, sequences):
    model = AutoModelForSequenceClassification.from_pretrained(folder)
    with torch.no_grad():
        return model(**AutoTokenizer.from_pretrained(folder)(sequences, return_tensors="pt")).logits


@pytest.mark.parametrize("kind", LABELS)
def test_each_task_is_told_and_learnt(kind, tune, tmp_path, capsys):
    rows = planted(100, seed=1)
    out = tune(
        kind=kind, rows=planted(600), test_file=write_table(tmp_path / "t.csv", kind, rows), **LEARNING
    )
    config, metric = read(out, "config"), "pearson" if kind == "regression" else "mcc"
    assert f"Task: {kind}," in capsys.readouterr().err
    assert read(out, "test_results")[f"test_{metric}"] > 0.8 < read(out, "eval_results")[f"eval_{metric}"]
    assert config["origin"] == "fine-tuned from: a test" and config["accuracy"].endswith("on 100 test rows")
    assert ("Token" in config["architectures"][0]) == (kind == "per-base")
    if kind == "binary":
        answers = pipeline("text-classification", model=str(out))([row[0] for row in rows])
        right = [own["label"] == LABELS[kind][1](*row) for own, row in zip(answers, rows, strict=True)]
        assert np.mean(right) == read(out, "test_results")["test_accuracy"]
    if kind == "regression":  # In the user's units.
        truth = torch.tensor([[*map(float, LABELS[kind][1](*row).split(","))] for row in rows])
        errors = (logits(out, [row[0] for row in rows]) - truth).square().mean(0).sqrt()
        assert (errors < truth.std(0) / 2).all() and config["id2label"] == {"0": "high", "1": "low"}
        assert errors.mean() == pytest.approx(read(out, "test_results")["test_rmse"], rel=1e-3)


def test_narrowing_the_last_layer_changes_no_gradient_and_can_be_undone():
    model, ids = tiny_dnabert(DnaBertForSequenceClassification), torch.arange(5, 45).view(2, 20)

    def gradients():
        return torch.autograd.grad(model(ids, labels=torch.tensor([0, 1])).loss, list(model.parameters()))

    whole, widen = gradients(), narrow_last_layer(model)
    torch.testing.assert_close(gradients(), whole)
    assert model.bert(ids).last_hidden_state.shape[1] == 1
    widen()
    assert model.bert(ids).last_hidden_state.shape[1] == 20


def test_a_long_sequence_is_the_mean_of_its_tiles(tune, tmp_path):
    rows = planted(12, lengths=(30, 50, 150, 400))
    out = tune(
        rows=rows, validation_file=tmp_path / "train.csv", per_device_eval_batch_size=5, learning_rate=0.1
    )
    means = [
        logits(out, [bases[at : at + 64] for at in tile_starts(len(bases), 64)]).mean(0) for bases, *_ in rows
    ]
    expected = log_loss([row[1] is not None for row in rows], torch.stack(means).double().softmax(1))
    assert read(out, "eval_results")["eval_loss"] == pytest.approx(expected, abs=1e-5)


def test_tiles_that_are_run_again_give_the_same_gradients(start, tmp_path):
    table = write_table(tmp_path / "train.csv", "binary", planted(12, lengths=(50, 400)))
    words = flags(recipe, tmp_path / "out", model_name_or_path=start, train_file=table, dropout=0)
    trainer, gradients = recipe.build(*parse_arguments(recipe.ARGUMENTS, words)), []
    batch = max((trainer.train_dataset[4 * at] for at in range(16)), key=lambda own: len(own["input_ids"]))
    for most_tiles in 3, 1000:
        loss = trainer._logits(trainer.model, batch, most_tiles).square().sum()
        gradients.append(torch.autograd.grad(loss, list(trainer.model.parameters())))
    assert len(batch["input_ids"]) > 10
    torch.testing.assert_close(*gradients)


@pytest.mark.parametrize("lora_rank", [0, 2])
def test_resuming_is_exact(tune, lora_rank):
    settings = {
        "max_steps": 8,
        "save_steps": 5,
        "eval_steps": 2,
        "average_share": 0.8,
        "lora_rank": lora_rank,
    }
    settings |= {
        "reverse_share": 0.5,
        "mutate_share": 0.05,
        "mask_share": 0.02,
        "metric_for_best_model": "loss",
    }
    whole = tune("whole", **settings)
    assert are_equal(whole, tune("resumed", **settings, resume_from_checkpoint=whole / "checkpoint-5"))


def test_lora_is_merged_as_a_change_of_low_rank(tune, start, tmp_path):
    before, after = (
        weights(tmp_path / start),
        weights(tune(lora_rank=2, learning_rate=0.05, validation_share=0)),
    )
    assert {name for name in after if name not in before} == {"classifier.weight", "classifier.bias"}
    query, words = (
        "bert.encoder.layer.0.attention.self.query.weight",
        "bert.embeddings.word_embeddings.weight",
    )
    assert torch.linalg.matrix_rank(after[query] - before[query], atol=1e-6) == 2
    assert torch.equal(after[words], before[words])


def test_the_saved_weights_are_the_moving_average(tune):
    out = tune(
        max_steps=3, save_steps=1, save_total_limit=3, average_share=1, validation_share=0, warmup_steps=0
    )
    steps = torch.stack([weights(out / f"checkpoint-{step}")["classifier.weight"] for step in (1, 2, 3)])
    torch.testing.assert_close(weights(out)["classifier.weight"], steps.mean(0), rtol=0, atol=1e-7)
    assert steps.std(0).max() > 1e-4


def test_overfitting_stops_the_run_and_keeps_the_best(tune, tmp_path, capsys):
    opposite = [(bases, 0 if first is None else None, None) for bases, first, _ in planted(200)]
    settings = LEARNING | {"validation_file": write_table(tmp_path / "v.csv", "binary", opposite[:100])}
    settings |= {"rows": planted(200), "eval_steps": 2, "save_steps": 2, "metric_for_best_model": "loss"}
    out = tune(**settings)
    losses = logged(out, "eval_loss")
    assert len(losses) < 20 and "Stopping at step" in capsys.readouterr().err
    assert read(out, "eval_results")["eval_loss"] == pytest.approx(min(losses), abs=1e-6) != losses[-1]
    shutil.copytree(out, tmp_path / "again")
    assert are_equal(out, tune("again", **settings, resume_from_checkpoint="last"))


def test_every_kind_of_checkpoint_is_a_start(tune, start, tmp_path):
    still, name = {"learning_rate": 0, "max_steps": 1}, "bert.encoder.layer.0.output.dense.weight"
    published = saved(tiny_dnabert(DnaBertForMaskedLM, convolution_size=0, **SMALL), tmp_path / "published")
    first = tune("first", model_name_or_path=published, **still)
    same = tune("same", model_name_or_path=first, seed=1, **still)
    assert are_equal(first, same)
    for kind in "multi-class", "per-base":
        same = tune(kind, kind, model_name_or_path=same, **still)
        assert torch.equal(weights(same)[name], weights(tmp_path / "published")[name])
        assert len(read(same, "config")["id2label"]) == {"multi-class": 4, "per-base": 2}[kind]
    (tmp_path / "published/model.safetensors").unlink()
    scratch = tune("scratch", model_name_or_path=published, from_scratch=True, **still)
    assert not torch.equal(weights(scratch)[name], weights(first)[name])
    assert read(scratch, "config")["origin"].startswith("trained from scratch")


def test_repeats_and_a_single_class_are_warned_of(tune, tmp_path, caplog):
    rows = [(random_dna(30, row), 0 if row < 3 else None, None) for row in range(60)]
    test = [(reverse_complement(rows[5][0]), None, None), rows[6], *planted(8, seed=500)]
    test_file = write_table(tmp_path / "test.csv", "binary", test)
    tune(rows=rows, test_file=test_file, validation_share=0, learning_rate=0.01, max_steps=8)
    assert "2 of the 10 test rows (20.0%) repeat a training row" in caplog.text
    assert "predicts one class, 'unbound', for all test rows" in caplog.text


@pytest.mark.parametrize("form", ["saved", "parquet"])
def test_a_dataset_keeps_its_classes_and_splits(tune, tmp_path, monkeypatch, form):
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "cache")
    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", True)
    features = datasets.Features(seq=datasets.Value("string"), label=datasets.ClassLabel(names=["z", "a"]))
    splits = datasets.DatasetDict()
    for name, count in ("train", 30), ("validation", 12), ("test", 7):
        columns = {"seq": [row[0].lower() for row in planted(count, count)], "label": np.arange(count) % 2}
        splits[name] = datasets.Dataset.from_dict(columns, features)
        splits[name].to_parquet(tmp_path / f"parquet/{name}.parquet")
    splits.save_to_disk(tmp_path / "saved")
    out = tune(dataset_name=tmp_path / form)
    assert read(out, "config")["id2label"] == {"0": "z", "1": "a"}
    assert (read(out, "eval_results")["eval_rows"], read(out, "test_results")["test_rows"]) == (12, 7)


def test_bare_peaks_are_learnt_against_background(tune, tmp_path):
    (tmp_path / "genome.fa").write_text(
        ">c\n" + "".join(random_dna(988, at) + MOTIFS[0] for at in range(301))
    )
    peaks = (f"c\t{at - 90}\t{at + 20}\t.\t0\t+\t1\t1\t1\t84\n" for at in range(1000, 301_000, 1000))
    (tmp_path / "peaks.bed").write_text("".join(peaks))
    out = tune(train_file=tmp_path / "peaks.bed", genome=tmp_path / "genome.fa", peak_bases=30, **LEARNING)
    assert read(out, "config")["id2label"] == {"0": "background", "1": "peak"}
    assert read(out, "eval_results")["eval_rows"] == 60 and read(out, "eval_results")["eval_mcc"] > 0.8


@pytest.mark.parametrize(
    ("text", "settings", "message"),
    [
        ("sequence,label\nACGT,1\nAC,0\n", {}, "line 3 has 2 bases, but the model needs 3"),
        ("sequence\nACGT\nACGA\n", {}, "has no column of labels"),
        ("sequence,label\nACGT,1\nACGA,0\n", {}, "too few different rows"),
        ("sequence,label\nACGT,1\nACGA,0\n", {"task": "peaks"}, "must be BED"),
        ("sequence,label\nACGT,1\nACGA,0\n", {"validation_share": 0, "metric_for_best_model": "r"}, "mcc"),
        ("", {"lora_rank": 2, "from_scratch": True}, "Give only one"),
    ],
)
def test_mistakes_get_a_message(tune, tmp_path, text, settings, message):
    (tmp_path / "own.csv").write_text(text)
    with pytest.raises(SystemExit, match=message):
        tune(train_file=tmp_path / "own.csv", **settings)


def test_the_defaults_follow_the_model_and_the_rows(tmp_path):
    def planned(*sizes):
        arguments = parse_arguments(recipe.ARGUMENTS, ["--output_dir", str(tmp_path), "--train_file", "x"])[0]
        arguments.plan(*sizes)
        return arguments.learning_rate, arguments.max_steps, arguments.eval_steps

    assert planned(1e6, 40_000, 1000) == (1e-3, 3750, 313)
    assert planned(89e6, 2500, 600) == (pytest.approx(3e-5, rel=0.01), 938, 75)


def test_the_gue_benchmark_reads_no_test_split_unless_asked(start, tmp_path, capsys):
    (tmp_path / "task").mkdir()
    for seed, split in enumerate(["train", "dev"]):
        write_table(tmp_path / f"task/{split}.csv", "binary", planted(20, seed))
    words = [str(tmp_path), "--model", start, "--max_steps", "1", "--mixed_precision", "false"]
    gue.main(words)
    rows = [line.split(" | ")[:2] for line in capsys.readouterr().out.splitlines()[2:]]
    assert rows == [[f"| {own}", task] for own in ("pretrained", "scratch") for task in ("task", "mean")]
    with pytest.raises(SystemExit, match=r"no test\.csv"):
        gue.main([*words, "--test"])
