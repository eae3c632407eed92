import json
import shutil

import numpy as np
import pytest
import torch
from transformers import AutoModelForCTC

from recipes import train_basecaller
from tests.data.test_prepared import write_bonito
from tests.training.runs import BLOCKS, CHUNKS, are_equal, logged, results, train, weights

STATISTIC = "quartznet.blocks.1.residual.norm.running_mean"


def test_it_learns_from_simulated_reads_and_leaves_a_plain_checkpoint(files, command, reads, tmp_path):
    easy = {"genome": files["genome"], "kmer_table": files["methylation_table"]}  # A level for each base.
    settings = {"max_steps": 120, "learning_rate": 0.02, "logging_steps": 20, "guidance": 1}
    out = train(train_basecaller, tmp_path / "out", **easy, **settings)
    assert logged(out, "loss")[-1] < 1.2 < logged(out, "loss")[0]  # Guessing costs about log 4 a base.
    assert "guide.weight" in weights(out / "checkpoint-120")
    model, report = AutoModelForCTC.from_pretrained(out, output_loading_info=True)
    assert not any(report.values()) and model.config.origin == "trained from scratch with hf_genome"
    assert command("basecall", reads, "--model", out).out.count("\n+\n") == 4


def test_guidance_adds_a_loss_that_fades(files, tmp_path):
    runs = [
        train(
            train_basecaller, tmp_path / str(weight), **files, max_steps=6, learning_rate=0, guidance=weight
        )
        for weight in (1, 3)
    ]
    added = np.subtract(*(logged(out, "loss") for out in runs[::-1])) / 2
    assert added / np.log(4) == pytest.approx(1 - np.arange(6) / 6, rel=0.2)


@pytest.mark.parametrize("optimizer", ["muon", "adamw"])
def test_it_fits_prepared_chunks(tmp_path, optimizer):
    settings = {"max_steps": 50, "learning_rate": 0.02, "optimizer": optimizer, "eval_on_start": True}
    copy = shutil.copytree(CHUNKS, tmp_path / "copy")
    out = train(train_basecaller, tmp_path / "out", train_file=CHUNKS, validation_file=copy, **settings)
    assert 2 * results(out)["eval_loss"] < results(out)["start_eval_loss"] == logged(out, "eval_loss")[0]
    assert results(out)["eval_median_identity"] > 0.55


def test_a_bonito_folder_is_counted_in_epochs_and_its_overfull_chunks_are_logged(tmp_path):
    write_bonito(tmp_path / "data", 40, padded=True)
    config = {"blocks": [BLOCKS[0] | {"stride": 10}]}
    by_epoch = {"max_steps": None, "num_train_epochs": 2, "eval_strategy": "epoch", "save_strategy": "epoch"}
    out = train(train_basecaller, tmp_path / "out", train_file=tmp_path / "data", config=config, **by_epoch)
    assert {path.name for path in out.glob("checkpoint-*")} == {"checkpoint-10", "checkpoint-20"}
    assert len(logged(out, "eval_loss")) == 2 and 0.3 < np.mean(logged(out, "overfull_share")) < 0.8


def test_a_mix_has_both_sources_and_each_seed_its_own_reads(files, tmp_path):
    settings = {**files, "train_file": CHUNKS, "max_steps": None, "num_train_epochs": 1}
    settings |= {"chunk_samples": 330, "simulated_share": 0.75}
    first, second = (train(train_basecaller, tmp_path / seed, **settings, data_seed=seed) for seed in "01")
    assert len(logged(first, "loss")) == 6  # An epoch is 6 stored chunks, and 18 simulated ones.
    assert not are_equal(first, second)


def test_fine_tuning_starts_from_the_parent_and_keeps_its_statistics(tiny_checkpoint, tmp_path):
    start, parent = {"train_file": CHUNKS, "model_name_or_path": tiny_checkpoint}, weights(tiny_checkpoint)
    frozen = train(train_basecaller, tmp_path / "frozen", **start)
    thawed = train(train_basecaller, tmp_path / "thawed", **start, freeze_batch_norm=False)
    torch.testing.assert_close(weights(frozen), parent, rtol=0, atol=1e-3)
    assert not torch.equal(weights(frozen)["head.weight"], parent["head.weight"])
    assert [torch.equal(weights(out)[STATISTIC], parent[STATISTIC]) for out in (frozen, thawed)] == [
        True,
        False,
    ]
    again = train(train_basecaller, tmp_path / "again", train_file=CHUNKS, model_name_or_path=frozen)
    assert json.loads((again / "config.json").read_text())["origin"] == "fine-tuned from: random weights"


def test_fine_tuning_does_not_hurt_bonito_or_shed_its_licence(bonito, shared, files, command, tmp_path):
    sample, parent = shared / "data/nanopore/r9_ecoli_f5c", bonito("0.2.3")
    settings = {
        "max_steps": 3,
        "per_device_train_batch_size": 2,
        "chunk_samples": 1000,
        "save_strategy": "no",
    }
    settings |= {"mixed_precision": None, "genome": files["genome"], "config": {"origin": "our lab"}}
    tuned, identities = train(train_basecaller, tmp_path / "tuned", model_name_or_path=parent, **settings), []
    for model in parent, tuned:
        calls = tmp_path / f"{model.name}.fastq"
        command("basecall", sample, "--model", model, "--max-reads", 2, "--chemistry", "r9.4.1", "-o", calls)
        report = command("evaluate", "basecalls", calls, "--reference", sample / "truth.fa", "--json").out
        identities.append(json.loads(report)["mean_identity"])
    assert identities[0] > 0.9 and identities[1] > identities[0] - 0.005
    assert "oxford-nanopore" in command("publish", tuned, "-o", tmp_path / "published").err
