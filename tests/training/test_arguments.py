import gzip
import re
from pathlib import Path

import numpy as np
import pytest
import torch
import yaml

from hf_genome import QuartzNetConfig, QuartzNetForCTC, RockfishConfig, RockfishModel
from hf_genome.errors import InputError
from hf_genome.signals.kmer_table import KmerTable
from hf_genome.training import uploading
from hf_genome.training.launch import parse_arguments, run_recipe
from recipes import distill_rockfish, fit_simulator, pretrain_dnabert, train_basecaller, train_rockfish
from tests.data.simulated_reads import METHYLATED, PROFILE, write_table
from tests.data.test_prepared import write_bonito
from tests.training.runs import CHUNKS, WINDOWS, train

CONFIGS = sorted(Path(__file__).parents[2].glob("recipes/configs/*.yaml"))
PUBLISHED = {
    "palamut-5x5": QuartzNetConfig(),
    **{f"rockfish-{name}": RockfishConfig.preset(name) for name in ("r9-base", "r9-small", "r10")},
}
REQUIRED = "output_dir: out\ngenome: genome.fa\n"


def parse(path, *words):
    return parse_arguments(train_basecaller.ARGUMENTS, [str(path), *words])


@pytest.mark.parametrize("path", CONFIGS, ids=lambda path: path.stem)
def test_every_config_parses_and_builds_its_model(path):
    settings = yaml.safe_load(path.read_text())
    if path.stem.startswith("fit"):
        assert parse_arguments([fit_simulator.FitArguments], [str(path)])[0].reads == settings["reads"]
        return
    if path.stem.startswith("dnabert"):
        (arguments,) = parse_arguments(pretrain_dnabert.ARGUMENTS, [str(path)])
        optimizer = {"base": "adamw", "small": "muon"}[arguments.preset]
        assert (f"dnabert-{arguments.preset}", arguments.optimizer) == (path.stem, optimizer)
        return
    recipe, model_class = distill_rockfish if "teacher" in settings else train_rockfish, RockfishModel
    if path.stem.startswith("palamut"):
        recipe, model_class = train_basecaller, QuartzNetForCTC
    arguments = parse_arguments(recipe.ARGUMENTS, [str(path), "--genome", "genome.fa"])[0]
    config, usual = model_class.config_class(**arguments.settings("config")), model_class.config_class()
    assert vars(config).keys() == vars(usual).keys()
    with torch.device("meta"):
        assert model_class(config).num_parameters() > 0
    if path.stem in PUBLISHED:
        assert config == PUBLISHED[path.stem] and arguments.optimizer == "adamw"


def test_flags_override_a_file_as_people_save_it(tmp_path):
    text = "save_strategy: no\nlearning_rate: 1e-4\nmax_steps: 7\nseed:\nconfig:\n\n  batch_norm_eps: 1e-5\n"
    text = REQUIRED + text + "mixed_precision: false\nfreeze_batch_norm: no\ndata_seed: 0\n"
    (tmp_path / "run.yaml").write_bytes(gzip.compress(text.replace("\n", "\r\n").encode("utf-8-sig")))
    arguments, data, own = parse(tmp_path / "run.yaml", "--max_steps", "9")
    assert (arguments.save_strategy, arguments.learning_rate, arguments.max_steps) == ("no", 1e-4, 9)
    assert (arguments.seed, arguments.data_seed, arguments.bf16, own.freeze_batch_norm) == (
        42,
        0,
        False,
        False,
    )
    assert (arguments.settings("config"), data.genome) == ({"batch_norm_eps": 1e-5}, ["genome.fa"])


def test_defaults_follow_the_optimiser_the_start_and_the_launcher(tmp_path, monkeypatch):
    (path := tmp_path / "run.yaml").write_text(REQUIRED + "use_cpu: true")
    choices = [], ["--optimizer", "adamw"], ["--model_name_or_path", "parent"]
    assert [parse(path, *words)[0].learning_rate for words in choices] == [3e-3, 1e-3, 3e-5]
    for has_bfloat16 in False, True:
        monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda answer=has_bfloat16: answer)
        assert parse(path)[0].bf16 == has_bfloat16
        assert parse(path, "--bf16", "false")[0].mixed_precision == "no"
    monkeypatch.setenv("ACCELERATE_MIXED_PRECISION", "fp16")
    assert parse(path)[0].mixed_precision == "fp16"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("steps: 3", "run.yaml: this recipe has no setting steps"),
        ("config: [", "run.yaml: not YAML"),
        ("max_steps: 1.5", "--max_steps.*invalid int"),
        ("train_file: [a, b]", "train_file takes one value"),
        ("eval_strategy: often", "often is not a valid"),
    ],
)
def test_faulty_files_are_refused(tmp_path, text, message):
    (tmp_path / "run.yaml").write_text(REQUIRED + text)
    with pytest.raises(InputError, match=message):
        parse(tmp_path / "run.yaml")


@pytest.mark.parametrize("recipe", [train_basecaller, train_rockfish, distill_rockfish])
def test_help(recipe, capsys):
    with pytest.raises(SystemExit, match="0"):
        run_recipe(recipe.main, *recipe.ARGUMENTS, words=["--help"])
    assert "docs/training.md" in capsys.readouterr().out


@pytest.fixture
def refused(tmp_path):
    def run(message, recipe, **settings):
        with pytest.raises(SystemExit, match=f"^error: .*{re.escape(message)}") as error:
            train(recipe, tmp_path / "out", **settings)
        assert "\n" not in str(error.value) and not list(tmp_path.glob("out/*"))

    return run


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"output_dir": None}, "--output_dir is required"),
        ({"output_dir": __file__}, "must be a folder"),
        ({"output_dir": f"{__file__}/out"}, "cannot be written"),
        ({"train_file": None}, "nothing to train on"),
        ({"train_file": "absent"}, "absent: no such folder"),
        ({"train_file": WINDOWS}, "holds windows, but this recipe needs chunks"),
        ({"validation_file": CHUNKS}, "no examples to validate on"),
        ({"validation_file": f"{CHUNKS}/"}, "no examples to validate on that training does not use"),
        ({"epochs": 3}, "does not take --epochs 3"),
        ({"optimizer": "sgd"}, "must be muon or adamw"),
        ({"per_device_train_batch_size": 0}, "at least 1"),
        ({"auto_find_batch_size": True}, "do not support --auto_find_batch_size"),
        ({"simulated_share": 2}, "--simulated_share must be from 0 to 1"),
        ({"real_share": 0.5}, "add up to more than 1"),
        ({"chunk_samples": 0}, "--chunk_samples must be at least"),
        ({"traces": "train.npz"}, "need --genome"),
        ({"guidance": 1}, "--guidance needs --genome"),
        ({"eval_strategy": "steps"}, "nothing to validate on"),
        ({"config": "{blocks"}, "--config: not JSON"),
        ({"config": "[]"}, "--config: must be a mapping"),
        ({"config": {"layers": 3}}, "has no setting layers"),
        ({"config": {"blocks": [{"channels": 3}]}}, "kernel_size"),
        ({"config": {"blocks": [{"channels": 3, "kernel_size": 3, "dropout": 2}]}}, "--config: dropout"),
        ({"extractor": {"sampling_rate": 5000}}, "its sampling_rate is 4000, but the model's is 5000"),
        ({"model_name_or_path": "absent"}, "absent: no such folder"),
        ({"resume_from_checkpoint": "absent"}, "not a checkpoint of a training run"),
        ({"learning_rate": "inf", "warmup_steps": 0, "save_steps": 1}, "diverged by step 1"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_mistakes_get_one_line_and_leave_nothing(refused, settings, message):
    refused(message, train_basecaller, **{"train_file": CHUNKS} | settings)


def test_mistakes_with_simulated_reads_and_other_models(refused, files, tiny_checkpoint, teacher):
    refused("no epochs", train_basecaller, **files, max_steps=None)
    refused("held out for validation", train_basecaller, **files, validation_file=files["traces"])
    refused("the simulator: its chemistry", train_basecaller, **files, extractor={"chemistry": "r10.4.1"})
    refused("need --methylation_table", train_rockfish, genome=files["genome"])
    refused("--guidance needs", train_rockfish, **files, guidance=1)
    refused("--move_jitter must be at least 0", train_rockfish, **files, move_jitter=-1)
    refused("--level_residuals takes its levels", train_rockfish, train_file=WINDOWS, level_residuals=True)
    refused("blocks of 6, but the data has 5", train_rockfish, train_file=WINDOWS, config={"block_size": 6})
    refused("not rockfish", train_rockfish, train_file=WINDOWS, model_name_or_path=tiny_checkpoint)
    refused("--teacher_weight must be", distill_rockfish, **files, teacher=teacher, teacher_weight=2)
    refused("its window_bases is 31", distill_rockfish, train_file=WINDOWS, teacher=teacher)
    refused("its motif is CG", distill_rockfish, **files, teacher=teacher, extractor={"motif": "CA"})


def test_a_table_of_another_modification_is_refused(refused, files, tmp_path):
    like_adenine = KmerTable(METHYLATED.levels[np.ix_(*[[0, 1, 2, 3, 0]] * METHYLATED.size)])
    table = write_table(tmp_path / "dam.tsv", like_adenine)
    refused("dam.tsv: its M is not a methylated C", train_rockfish, **files | {"methylation_table": table})


@pytest.mark.parametrize("is_other", [False, True])
def test_levels_of_another_pore_are_warned_of(files, tmp_path, caplog, is_other):
    levels = PROFILE.levels.narrowed(5).levels
    table = write_table(tmp_path / "levels.tsv", KmerTable(levels[:, :, ::-1] if is_other else levels))
    train(train_basecaller, tmp_path / "out", genome=files["genome"], kmer_table=table, max_steps=1)
    assert ("levels.tsv: its levels are not those of R9.4.1" in caplog.text) == is_other


@pytest.mark.parametrize("normalisation", ["quantile", "noisiest_section"])
def test_bonitos_chunks_for_a_model_scaled_by_quantiles_are_warned_of(tmp_path, caplog, normalisation):
    write_bonito(tmp_path / "data", 8, padded=True)
    settings = {"train_file": tmp_path / "data", "extractor": {"normalisation": normalisation}}
    train(train_basecaller, tmp_path / "out", **settings, max_steps=1)
    assert ("Bonito scaled these chunks otherwise" in caplog.text) == (normalisation == "quantile")


def test_an_error_in_a_worker_has_no_traceback(refused, files, monkeypatch):
    monkeypatch.setattr("hf_genome.data.examples.MOST_BARREN_READS", 0)
    refused("gave no chunks", train_basecaller, **files, chunk_samples=10**6, dataloader_num_workers=1)


def test_an_upload_is_checked_before_training(refused, monkeypatch):
    monkeypatch.setattr(uploading, "get_token", lambda: None)
    refused("needs a token", train_basecaller, train_file=CHUNKS, push_to_hub=True, hub_model_id="org/name")


def test_an_upload_is_named_after_the_folder_and_its_token_is_not_kept(tmp_path, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "")
    monkeypatch.setattr(uploading, "get_full_repo_name", lambda name: f"me/{name}")
    (path := tmp_path / "run.yaml").write_text(REQUIRED)
    arguments = parse(path, "--push_to_hub", "--hub_token", "secret")[0]
    assert uploading.take_over_upload(arguments) == "me/out"
    assert uploading.get_token() == "secret" and "secret" not in vars(arguments).values()
