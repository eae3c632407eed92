import argparse

import numpy as np
import pytest
import torch
from transformers import AutoFeatureExtractor, AutoModel

from hf_genome.errors import InputError
from hf_genome.models.rockfish.convert import convert_rockfish
from hf_genome.models.rockfish.packed import PackedRockfish
from hf_genome.signals.windows import Windows


@pytest.mark.parametrize("name", ["r9", "r9_stock_encoder", "r10"])
@torch.no_grad()
def test_logits_equal_the_authors(shared, golden_rockfish, one_thread, name):
    golden = np.load(shared / f"golden/rockfish/{name}_forward.npz")
    real = np.arange(golden["signal"].shape[1]) < golden["n_blocks"][:, None]
    indices = [golden.get(key, np.zeros(real.shape, int))[real] for key in "rq"]
    windows = Windows(golden["n_blocks"], golden["bases"], golden["signal"][real], *indices)
    model, extractor = (
        auto.from_pretrained(golden_rockfish(name)) for auto in (AutoModel, AutoFeatureExtractor)
    )
    for logits in (
        model(**extractor(windows, "pt")).logits,
        PackedRockfish(model, model.device, "float32")(windows),
    ):
        np.testing.assert_allclose(logits, golden["logits"], atol=1e-4, rtol=0)


@pytest.fixture
def convert_changed(shared, tmp_path):
    def convert(name, change, **options):
        saved = torch.load(shared / f"golden/rockfish/{name}.ckpt", weights_only=True)
        change(saved)
        torch.save(saved, tmp_path / "changed.ckpt")
        convert_rockfish(tmp_path / "changed.ckpt", tmp_path / "out", **options)
        return AutoFeatureExtractor.from_pretrained(tmp_path / "out")

    return convert


def with_blocks_of(size):
    return lambda saved: saved["state_dict"].update({"signal_embedding.weight": torch.zeros(32, size)})


@pytest.mark.parametrize(
    ("name", "block_size", "options", "expected"),
    [
        ("r9", 5, {}, ("r9.4.1", 4000, 5, 31, 124)),
        ("r10", 5, {}, ("r10.4.1", 4000, 5, 3, 248)),
        ("r10", 6, {}, ("r10.4.1", 5000, 6, 3, 248)),
        ("r10", 7, {"chemistry": "r10.4", "sample_rate": 6024}, ("r10.4", 6024, 7, 3, 248)),
    ],
)
def test_what_the_model_accepts_follows_from_its_variant_and_block_size(
    convert_changed, name, block_size, options, expected
):
    found = convert_changed(name, with_blocks_of(block_size), **options)
    assert (
        found.chemistry,
        found.sampling_rate,
        found.move_stride,
        found.min_blocks,
        found.max_blocks,
    ) == expected


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda saved: saved["hyper_parameters"].pop("nhead"), "has no 'nhead'"),
        (lambda saved: saved["hyper_parameters"].update(nhead=5), "5 heads"),
        (lambda saved: saved.pop("state_dict"), "has no 'state_dict'"),
        (lambda saved: saved["state_dict"].update(extra=torch.zeros(1)), "extra is unexpected"),
        (lambda saved: saved["state_dict"].pop("signal_encoder.layers.1.sa_norm.bias"), "nothing fills"),
        (
            lambda saved: saved["state_dict"].pop("alignment_decoder.layers.0.cross_attn.Wkv.bias"),
            "Wq.bias is unexpected",
        ),
        (lambda saved: saved["state_dict"]["signal_pe.pe"].neg_(), "not the position table"),
        (with_blocks_of(7), "--sample-rate"),
    ],
)
def test_a_checkpoint_that_does_not_add_up_is_refused(convert_changed, tmp_path, change, message):
    with pytest.raises(InputError, match=message):
        convert_changed("r10", change)
    assert not (tmp_path / "out").exists()


class AttributeDict(dict):
    """As Lightning keeps hyperparameters."""


def test_a_full_training_checkpoint_loads_without_running_what_it_names(convert_changed, tmp_path):
    class MakesAFile:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    def add_training_state(saved):
        saved["hyper_parameters"] = AttributeDict(saved["hyper_parameters"])
        saved["callbacks"] = {
            "best": np.float64(0.9),
            "options": argparse.Namespace(path=tmp_path),
            "hook": MakesAFile(),
        }

    assert convert_changed("r9", add_training_state).chemistry == "r9.4.1"
    assert not (tmp_path / "ran").exists()


def test_a_truncated_download_is_refused(shared, tmp_path):
    (tmp_path / "cut.ckpt").write_bytes((shared / "golden/rockfish/r9.ckpt").read_bytes()[:100_000])
    with pytest.raises(InputError, match=r"cut\.ckpt: the weights are truncated"):
        convert_rockfish(tmp_path / "cut.ckpt", tmp_path / "out")
