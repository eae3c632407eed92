import pytest
import torch
import transformers
from transformers import AutoTokenizer, BertConfig, pipeline

import hf_genome
from hf_genome import DnaBertConfig, DnaBertForMaskedLM, DnaBertForPreTraining, DnaBertModel
from hf_genome.models.attention import CPU_TRAINING_IMPLEMENTATION
from hf_genome.models.dnabert.tokenization import kmer_tokenizer
from tests.models.dnabert.networks import TINY, random_dna, saved, tiny_dnabert

CLASSES = {auto: name for auto, name in DnaBertConfig.auto_classes.items() if auto != "AutoConfig"}
SEQUENCES = [random_dna(40), random_dna(17, 1)]
BATCH = kmer_tokenizer(3)(SEQUENCES, padding=True, return_tensors="pt")


@pytest.mark.parametrize("name", CLASSES.values())
def test_without_convolutions_each_class_is_berts(name):
    ours = tiny_dnabert(getattr(hf_genome, name), convolution_size=0)
    stock = getattr(transformers, name.removeprefix("Dna"))(BertConfig(vocab_size=69, **TINY)).eval()
    stock.load_state_dict(ours.state_dict())
    torch.testing.assert_close(ours(**BATCH)[0], stock(**BATCH)[0])


@pytest.mark.parametrize(("auto", "name"), CLASSES.items())
def test_each_class_loads_as_it_was_saved(auto, name, tmp_path):
    model = tiny_dnabert(getattr(hf_genome, name))
    loaded = getattr(transformers, auto).from_pretrained(saved(model, tmp_path))
    assert type(loaded) is type(model)
    assert torch.equal(loaded(**BATCH)[0], model(**BATCH)[0])
    assert (
        AutoTokenizer.from_pretrained(tmp_path)(SEQUENCES, padding=True).input_ids == BATCH.input_ids.tolist()
    )


def test_a_fresh_model_is_initialised_throughout_and_tied():
    model = tiny_dnabert(DnaBertForPreTraining, initializer_range=0.01)
    layer = model.bert.encoder.layer[1]
    assert layer.output.dense.weight.std().item() == pytest.approx(0.01, rel=0.1)
    assert layer.convolution.taps.std().item() == pytest.approx(0.316, rel=0.2)
    assert model.cls.predictions.decoder.weight is model.bert.embeddings.word_embeddings.weight


@pytest.mark.parametrize("implementation", ["eager", "sdpa", "hf_genome", CPU_TRAINING_IMPLEMENTATION])
def test_padding_changes_nothing(implementation):
    model = tiny_dnabert()
    alone = model(BATCH.input_ids[1:, :17]).last_hidden_state[0]
    model.set_attn_implementation(implementation)
    torch.testing.assert_close(model(**BATCH).last_hidden_state[1, :17], alone)


def test_cpu_training_in_bfloat16_hides_padding_too():
    model = tiny_dnabert()
    alone = model(BATCH.input_ids[1:, :17]).last_hidden_state[0]
    model.set_attn_implementation(CPU_TRAINING_IMPLEMENTATION)
    with torch.autocast("cpu", torch.bfloat16):
        padded = model(**BATCH).last_hidden_state[1, :17]
    torch.testing.assert_close(padded.float(), alone, rtol=0, atol=0.15)


def test_scoring_only_the_masked_tokens_gives_berts_loss():
    model = tiny_dnabert(DnaBertForPreTraining)
    places, labels = torch.tensor([3, 4, 45]), torch.full_like(BATCH.input_ids, -100)
    labels.view(-1)[places] = wanted = torch.tensor([7, 20, 33])
    is_other = torch.tensor([0, 1])
    stock = transformers.BertForPreTraining.forward(
        model, **BATCH, labels=labels, next_sentence_label=is_other
    )
    for asked in {"labels": labels}, {"labels": wanted, "scored_tokens": places}:
        torch.testing.assert_close(model(**BATCH, **asked, next_sentence_label=is_other).loss, stock.loss)


def test_a_new_head_does_not_inherit_the_old_ones_accuracy(tmp_path):
    load = transformers.AutoModelForSequenceClassification.from_pretrained
    tiny_dnabert(DnaBertForPreTraining, accuracy="1.7 bits").save_pretrained(tmp_path)
    model = load(tmp_path)
    assert model.config.accuracy == ""
    model.config.accuracy = "MCC 0.6"
    model.save_pretrained(tmp_path)
    assert load(tmp_path).config.accuracy == "MCC 0.6"


def test_the_presets_have_their_sizes():
    with torch.device("meta"):
        base, small = (
            DnaBertModel(DnaBertConfig.preset(name)).num_parameters() for name in ("base", "small")
        )
    assert round(base / 1e6) == 89
    assert small < 5e6
    with pytest.raises(ValueError, match="kmer_size must be"):
        DnaBertConfig(vocab_size=30522)


def test_the_stock_pipelines_take_raw_dna(tmp_path):
    folder = saved(tiny_dnabert(DnaBertForMaskedLM), tmp_path)
    assert len(pipeline("fill-mask", folder)("acgtac[MASK]GGTACA")[0]["token_str"]) in (3, 5, 6)
    [features] = pipeline("feature-extraction", folder)(SEQUENCES[1].lower())
    expected = tiny_dnabert(DnaBertForMaskedLM).bert(**BATCH).last_hidden_state[1, :17]
    torch.testing.assert_close(torch.tensor(features), expected)
    assert pipeline("text-classification", folder)(SEQUENCES[0])[0]["label"].startswith("LABEL_")
