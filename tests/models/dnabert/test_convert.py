"""The published files could not be had, so these are look-alikes, and the oracle is stock BERT."""

import itertools
import json
import subprocess
import sys

import pytest
import torch
import transformers
from huggingface_hub import ModelCard
from safetensors.torch import load_file, save_file
from transformers import AutoTokenizer, BertConfig, BertTokenizer

import hf_genome
from hf_genome.checkpoints import catalogue
from hf_genome.cli.main import app
from hf_genome.errors import InputError
from hf_genome.inference.checkpoints import load_as_saved
from hf_genome.models.dnabert.convert import convert_dnabert
from tests.models.dnabert.networks import random_dna, saved, tiny_dnabert

SIZES = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 48}
LEFTOVERS = {"rnn": "lstm", "rnn_hidden": 768, "split": 10, "auto_map": {"AutoModel": "dnabert_layer.Model"}}
SEQUENCE = random_dna(40)


def command(*arguments):
    app(list(map(str, arguments)), standalone_mode=False)


def look_alike(folder, class_name="BertForMaskedLM", k=3, **changes):
    """As transformers 2 saved it: in torch's old format, with a pooler whatever the head."""
    torch.manual_seed(0)
    stock = getattr(transformers, class_name)(BertConfig(vocab_size=4**k + 5, **SIZES | changes)).eval()
    for tensor in stock.parameters():
        tensor.data.normal_(0, 0.3)
    prefix = "bert." * (class_name != "BertModel")
    extra = {"pooler.dense.weight": torch.ones(32, 32), "pooler.dense.bias": torch.ones(32)}
    extra["embeddings.position_ids"] = torch.arange(512)[None]
    tensors = {prefix + key: tensor for key, tensor in extra.items()} | {
        key.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta"): tensor
        for key, tensor in stock.state_dict().items()
    }
    folder.mkdir()
    torch.save(tensors, folder / "pytorch_model.bin", _use_new_zipfile_serialization=False)
    settings = stock.config.to_diff_dict() | LEFTOVERS | {"architectures": [class_name]}
    (folder / "config.json").write_text(json.dumps(settings))
    (folder / "tokenizer_config.json").write_text('{"do_lower_case": true, "max_len": 512}')
    (folder / "dnabert_layer.py").write_text("raise SystemExit")
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *map("".join, itertools.product("ATCG", repeat=k))]
    (folder / "vocab.txt").write_text("\n".join(words))
    return stock


def assert_same_outputs(stock, source, converted, k=3):
    vocabulary = {word: at for at, word in enumerate((source / "vocab.txt").read_text().split())}
    spaced = " ".join(SEQUENCE[at : at + k] for at in range(len(SEQUENCE) - k + 1))
    expected = stock(**BertTokenizer(vocab=vocabulary, do_lower_case=False)(spaced, return_tensors="pt"))
    ours = load_as_saved(str(converted))
    assert type(ours).__name__ == f"Dna{type(stock).__name__}"
    actual = ours(**AutoTokenizer.from_pretrained(converted)(SEQUENCE.lower(), return_tensors="pt"))
    torch.testing.assert_close(actual.to_tuple(), expected.to_tuple())
    return ours


@pytest.mark.parametrize(
    ("class_name", "k", "changes", "dropped"),
    [
        ("BertForMaskedLM", 6, {}, "2 dropped"),
        ("BertForMaskedLM", 3, {"tie_word_embeddings": False}, "2 dropped"),
        ("BertForPreTraining", 3, {}, "none dropped"),
        ("BertModel", 4, {}, "none dropped"),
        ("BertForSequenceClassification", 3, {"id2label": {0: "a", 1: "b", 2: "c"}}, "none dropped"),
        ("BertForTokenClassification", 5, {}, "2 dropped"),
    ],
)
def test_it_equals_stock_bert_and_still_does_when_published(
    class_name, k, changes, dropped, tmp_path, capsys
):
    source, converted, published = (tmp_path / name for name in ("source", "converted", "published"))
    stock = look_alike(source, class_name, k, **changes)
    command("convert", source, converted)
    assert f"1 checked against their formula, {dropped}" in capsys.readouterr().err
    command("publish", converted, "-o", published)
    for folder in converted, published:
        ours = assert_same_outputs(stock, source, folder, k)
        assert ours.config.id2label == stock.config.id2label
        assert ours.num_parameters() == stock.num_parameters()
        assert "rnn" not in (folder / "config.json").read_text()
        assert "published files are untested" in ModelCard.load(folder / "README.md").text


@pytest.mark.parametrize("class_name", ["BertForMaskedLM", "BertModel"])
def test_safetensors_with_no_tied_twins_and_no_pooler(class_name, tmp_path):
    stock = look_alike(source := tmp_path / "source", class_name)
    stock.pooler = None
    (source / "pytorch_model.bin").unlink()
    stock.save_pretrained(source)
    command("convert", source / "model.safetensors", tmp_path / "out")
    assert_same_outputs(stock, source, tmp_path / "out")


def test_other_models_and_damaged_files_are_refused(tmp_path):
    stock = look_alike(source := tmp_path / "source")

    def refused(message, name, content):
        path = source / name
        before = path.read_bytes() if path.exists() else None
        path.unlink() if content is None else path.write_text(content)
        with pytest.raises(InputError, match=message):
            convert_dnabert(source, tmp_path / "out")
        assert not (tmp_path / "out").exists()
        path.unlink() if before is None else path.write_bytes(before)

    settings, words = json.loads((source / "config.json").read_text()), (source / "vocab.txt").read_text()
    for message, changes in {
        "DNABERT-2": {"vocab_size": 4096, "alibi_starting_size": 512},
        "30522 tokens are not": {"vocab_size": 30522},
        "is a esm model": {"model_type": "esm"},
        "relative positions": {"position_embedding_type": "relative_key"},
        "dnalong": {"architectures": ["BertForLongSequenceClassification"]},
        "is not valid": {"hidden_size": "wide"},
        "nothing fills bert.encoder.layer.2": {"num_hidden_layers": 3},
    }.items():
        refused(message, "config.json", json.dumps(settings | changes))
    refused("config.json is missing", "config.json", None)
    refused("has no vocab.txt", "vocab.txt", None)
    refused("line 7 is 'AAC', where DNABERT has AAT", "vocab.txt", words.replace("AAT\nAAC", "AAC\nAAT"))
    refused("has 68 tokens", "vocab.txt", words[:-4])
    refused("has neither", "pytorch_model.bin", None)
    for name in "pytorch_model.bin", "model.safetensors":
        refused("truncated or damaged", name, "version https://git-lfs.github.com/spec/v1")
    tensors = {key: tensor.clone() for key, tensor in stock.state_dict().items()}
    save_file(tensors | {"rnn.weight": torch.ones(1)}, source / "model.safetensors")
    refused(r"rnn\.weight is unexpected", "notes", "")
    with pytest.raises(InputError, match="run `hf-genome convert`"):
        hf_genome.SequenceScorer.from_pretrained(source)
    with pytest.raises(InputError, match="already an hf_genome checkpoint"):
        command("convert", saved(tiny_dnabert(), tmp_path / "ours"), tmp_path / "out")


def test_a_bare_checkpoint_is_published_whole_and_loads_with_no_import(tmp_path, monkeypatch):
    model, out = tiny_dnabert(hf_genome.DnaBertForPreTraining), tmp_path / "shipped/dnabert-small"
    model.save_pretrained(tmp_path / "bare")
    command("publish", tmp_path / "bare", "-o", out, "--half")
    assert load_file(out / "model.safetensors")["cls.seq_relationship.weight"].dtype == torch.float16
    assert "AutoModelForPreTraining, AutoTokenizer" in (out / "README.md").read_text()

    monkeypatch.setattr(hf_genome.checkpoints, "FOLDER", out.parent)
    [row] = catalogue.catalogue()
    assert (row["task"], row["default"], row["parameters"]) == ("fill-mask", True, model.num_parameters())
    assert hf_genome.SequenceScorer.from_pretrained().name == "dnabert-small"

    script = (
        "import sys, transformers; assert 'hf_genome' not in sys.modules; "
        "fill = transformers.pipeline('fill-mask', sys.argv[1], trust_remote_code=True); "
        "print(type(fill.model).__name__, fill('acgtac[MASK]GGTACA', targets=['ACG'])[0]['token_str'])"
    )
    monkeypatch.setenv("HF_MODULES_CACHE", str(tmp_path / "modules"))
    result = subprocess.run([sys.executable, "-c", script, out], capture_output=True, text=True, timeout=600)
    assert result.stdout.split() == ["DnaBertForMaskedLM", "ACG"], result.stderr
