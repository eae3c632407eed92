import io
import pathlib
import shutil
import tarfile

import numpy as np
import pytest
import torch
from huggingface_hub import ModelCard
from transformers import AutoFeatureExtractor, AutoModelForCTC, pipeline

from hf_genome import read_signals
from hf_genome.errors import InputError
from hf_genome.io.sequences import read_sequences
from hf_genome.models.quartznet.convert import convert_bonito
from hf_genome.models.quartznet.folded import FoldedQuartzNet
from tests.models.quartznet.networks import folded_scores

releases = pytest.mark.parametrize("version", ["0.1.5", "0.2.3"])


@releases
@torch.no_grad()
def test_signal_and_log_probabilities_equal_bonitos(shared, bonito, version):
    golden = np.load(shared / f"golden/bonito/{version}.npz")
    model, extractor = (
        AutoModelForCTC.from_pretrained(bonito(version)),
        AutoFeatureExtractor.from_pretrained(bonito(version)),
    )
    network = FoldedQuartzNet(model, torch.device("cpu"), "float32")
    reads = list(
        read_signals(shared / "data/nanopore/r9_lambda/fast5", {name.split(".")[0] for name in golden})
    )
    assert len(reads) == 2
    for read in reads:
        inputs = extractor(read.signal, return_tensors="pt")
        np.testing.assert_allclose(inputs["input_values"][0], golden[f"{read.read_id}.signal"], atol=1e-5)
        for scores in model(**inputs).logits[0], folded_scores(network, inputs["input_values"])[0]:
            np.testing.assert_allclose(scores, golden[f"{read.read_id}.log_probs"], atol=1e-3, rtol=0)


@releases
def test_sequences_equal_bonitos(shared, bonito, version):
    golden = {
        record.name: record.sequence
        for record in read_sequences(shared / f"golden/bonito/{version}.beam5.fasta")
    }
    basecall = pipeline("basecalling", model=str(bonito(version)), precision="float32", device="cpu")
    calls = basecall(read_signals(shared / "data/nanopore/r9_lambda/fast5", golden))
    assert {call["read_id"]: call["sequence"] for call in calls} == golden


@pytest.mark.parametrize(
    ("version", "name", "calibration"), [("0.1.5", "@v1", (0.7, 2.0)), ("0.2.3", "@v2", (1.3, -0.4))]
)
def test_the_checkpoint_carries_its_licence_origin_and_calibration(bonito, version, name, calibration):
    card, config = (
        ModelCard.load(bonito(version) / "README.md"),
        AutoModelForCTC.from_pretrained(bonito(version)).config,
    )
    assert card.data.license == "other"
    assert "research purposes only" in card.text
    assert "Oxford Nanopore Technologies, Ltd. Public License" in (bonito(version) / "LICENSE").read_text()
    assert name in config.origin
    assert (config.quality_scale, config.quality_bias) == calibration


@pytest.fixture(scope="module")
def release_files(bonito_archive):
    with tarfile.open(bonito_archive("0.2.3")) as archive:
        folder = "ont-bonito-0.2.3/bonito/models/dna_r9.4.1"
        return {
            name: archive.extractfile(f"{folder}/{name}").read() for name in ("config.toml", "weights_1.tar")
        }


@pytest.fixture
def folder(release_files, tmp_path):
    (tmp_path / "model").mkdir()
    for name, content in release_files.items():
        (tmp_path / "model" / name).write_bytes(content)
    return tmp_path / "model"


def load_state(folder):
    return torch.load(folder / "weights_1.tar", map_location="cpu", weights_only=True)


def assert_refused(source, message):
    with pytest.raises(InputError, match=message):
        convert_bonito(source, source.parent / "out")
    assert not list(source.parent.glob("*out*"))


def test_a_folder_gives_its_latest_weights_in_either_config_style(folder, tmp_path):
    state = {f"module.{key.removeprefix('module.')}": value for key, value in load_state(folder).items()}
    state["module.decoder.layers.0.bias"] = torch.arange(5.0)
    torch.save(state, folder / "weights_10.tar")
    shutil.copy(folder / "weights_1.tar", folder / "weights_9.tar")
    config = (
        (folder / "config.toml")
        .read_text()
        .replace('model = "dna_r9.4.1"', '[model]\npackage = "bonito.ctc"')
    )
    (folder / "config.toml").write_text("\ufeff" + config, newline="\r\n")
    assert convert_bonito(folder, tmp_path / "out").tensors == 247
    model = AutoModelForCTC.from_pretrained(tmp_path / "out")
    assert model.head.bias.tolist() == [0, 1, 2, 3, 4]
    assert model.config.accuracy == ""


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda state: state.update(extra=torch.zeros(1)), "extra is unexpected"),
        (lambda state: state.popitem(), "nothing fills head.bias"),
        (lambda state: state.update({next(iter(state)): torch.zeros(2)}), r"is \[2\], not \[344, 1, 9\]"),
        (lambda state: next(iter(state.values())).fill_(torch.nan), "not finite"),
    ],
)
def test_every_tensor_is_accounted_for(folder, change, message):
    state = load_state(folder)
    change(state)
    torch.save(state, folder / "weights_1.tar")
    assert_refused(folder, message)


def test_weights_that_would_run_code_are_refused(folder, tmp_path):
    class MakesAFile:
        def __reduce__(self):
            return pathlib.Path.touch, (tmp_path / "ran",)

    torch.save({"weight": MakesAFile()}, folder / "weights_1.tar")
    assert_refused(folder, "weight is unexpected|cannot be loaded safely")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ('[model]\npackage = "bonito.crf"', r"model is a CRF model \(bonito\.crf\)"),
        ('[model]\npackage = "bonito.transformer"', r"CRF model \(bonito\.transformer\)"),
        ("[global_norm]\nstate_len = 5", "CRF model"),
        ("model = 1", "has no 'labels'"),
        ("= broken", "not valid TOML"),
    ],
)
def test_other_models_are_refused_by_name(tmp_path, config, message):
    (tmp_path / "model").mkdir()
    (tmp_path / "model/config.toml").write_text(config)
    assert_refused(tmp_path / "model", message)


def test_bad_archives_are_refused(bonito_archive, tmp_path):
    source = tmp_path / "release.tar.gz"
    source.write_bytes(bonito_archive("0.2.3").read_bytes()[:1_000_000])
    assert_refused(source, "not a complete tar archive")
    with tarfile.open(source, "w:gz") as archive:
        archive.addfile(tarfile.TarInfo("setup.py"), io.BytesIO())
    assert_refused(source, "holds no Bonito model")


def test_an_existing_folder_is_left_alone(folder):
    with pytest.raises(InputError, match="already exists"):
        convert_bonito(folder, folder)
    assert sorted(path.name for path in folder.iterdir()) == ["config.toml", "weights_1.tar"]
