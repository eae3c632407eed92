import itertools
import json
import random
from pathlib import Path

import pytest
from tokenizers import Tokenizer

from hf_genome.dna import decode, encode
from hf_genome.models.dnabert.kmers import KMER_SIZES, centre_kmers, input_ids, kmer_codes
from hf_genome.models.dnabert.tokenization import hide_base, kmer_tokenizer, write_tokenizers

FOLDER = Path(__file__).parents[3] / "tokenizers"


def plain_ids(sequence, k):
    ids = {"".join(kmer): 5 + index for index, kmer in enumerate(itertools.product("ATCG", repeat=k))}
    return [ids.get(sequence[start : start + k].upper(), 1) for start in range(len(sequence) - k + 1)]


def test_ids_are_the_published_ones():
    assert kmer_tokenizer(6)("ACGTACG")["input_ids"] == [2, 727, 2896, 3]
    assert [len(kmer_tokenizer(k)) for k in KMER_SIZES] == [69, 261, 1029, 4101]
    assert [decode(codes) for codes in kmer_codes(3)[:5]] == ["AAA", "AAT", "AAC", "AAG", "ATA"]


@pytest.mark.parametrize("k", KMER_SIZES)
def test_the_files_and_the_numpy_encoder_agree_with_plain_python(k):
    tokenizer, chance = Tokenizer.from_file(str(FOLDER / f"{k}-mer/tokenizer.json")), random.Random(k)
    for _ in range(100):
        sequence = "".join(chance.choices("ACGTacgt" * 6 + "NnRy_-é", k=chance.randint(k, 40)))
        expected = [2, *plain_ids(sequence, k), 3]
        sizes = [n for n in KMER_SIZES if n <= len(sequence)]
        spaced = [" ".join(sequence[at : at + n] for at in range(len(sequence) - n + 1)) for n in sizes]
        for text in sequence, *spaced, spaced[-1].replace(" ", " \t"), f"{sequence[:2]}\r\n{sequence[2:]}\n":
            assert tokenizer.encode(text).ids == expected
        assert input_ids(encode(sequence), k).tolist() == expected


def test_a_pair_has_two_token_types_and_no_kmer_across_them():
    encoded = kmer_tokenizer(3)("ACGT", "ttg")
    assert encoded["input_ids"] == [2, *plain_ids("ACGT", 3), 3, *plain_ids("TTG", 3), 3]
    assert encoded["token_type_ids"] == [0, 0, 0, 0, 1, 1]


def test_hiding_a_base_masks_each_kmer_that_holds_it():
    assert hide_base("ACGTACG", 3, 3) == "ACG [MASK] [MASK] [MASK] ACG"
    assert kmer_tokenizer(3)(hide_base("ACGTA", 0, 3))["input_ids"] == [2, 4, *plain_ids("CGTA", 3), 3]


def test_each_base_lies_in_its_centre_kmer():
    assert centre_kmers(7, 3).tolist() == [0, 0, 1, 2, 3, 4, 4]


def test_the_committed_files_are_the_generated_ones(tmp_path):
    write_tokenizers(tmp_path)
    for path in tmp_path.glob("*/tokenizer.json"):
        assert json.loads(path.read_text()) == json.loads((FOLDER / path.relative_to(tmp_path)).read_text())
    assert len(list(FOLDER.glob("*/tokenizer.json"))) == 4
    assert not list(FOLDER.rglob("*.py"))  # That would hide the tokenizers library.
