"""Tokenizers that turn raw DNA into overlapping k-mers with nothing but a tokenizer.json.

`python -m hf_genome.models.dnabert.tokenization FOLDER` writes one for each k.
"""

import sys
from pathlib import Path

from tokenizers import Regex, Tokenizer, models, normalizers, pre_tokenizers, processors
from transformers import PreTrainedTokenizerFast

from hf_genome.dna import BASES, decode
from hf_genome.models.dnabert.kmers import CLS, KMER_SIZES, MASK, SEP, SPECIAL_TOKENS, kmer_codes


def _overlapping(k: int) -> list[normalizers.Normalizer]:
    """A rule can insert only constant text, so there is one for each letter.

    Every base starts as a word of its own. In round n, each word gains the nth letter of the word after it.
    """
    rules = [(r"[\r\n]", ""), *((base.lower(), base) for base in BASES), (rf"[^{BASES}\s]", "N")]
    # Spaced k-mers of another k are first joined, by dropping what each repeats of the one before.
    rules += [(rf"\s(?<=\b\S(\S{{{n - 1}}})\s)\s*\1(?=\S\b)", "") for n in KMER_SIZES if n != k]
    rules.append((r"(?<=\S)(?=\S)", "_"))
    rules += [(rf"_(?=[A-Z]{{{n}}}{base})", f"{base}_") for n in range(k - 1) for base in f"{BASES}N"]
    rules += [(rf"_[A-Z]{{1,{k - 1}}}(?![A-Z])", ""), ("_", " ")]  # The last words stay short.
    return [normalizers.Replace(Regex(pattern), text) for pattern, text in rules]


def backend_tokenizer(k: int) -> Tokenizer:
    if k not in KMER_SIZES:
        raise ValueError(f"k must be from {KMER_SIZES[0]} to {KMER_SIZES[-1]}, got {k}")
    words = [*SPECIAL_TOKENS, *map(decode, kmer_codes(k))]
    tokenizer = Tokenizer(models.WordLevel({word: index for index, word in enumerate(words)}, "[UNK]"))
    tokenizer.add_special_tokens(list(SPECIAL_TOKENS))
    tokenizer.normalizer = normalizers.Sequence(_overlapping(k))
    tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    tokenizer.post_processor = processors.BertProcessing(("[SEP]", SEP), ("[CLS]", CLS))
    return tokenizer


def kmer_tokenizer(k: int, max_tokens: int = 512) -> PreTrainedTokenizerFast:
    """Takes raw DNA in either case, spaced k-mers and pairs. Line breaks are ignored, and spaces divide."""
    return PreTrainedTokenizerFast(
        tokenizer_object=backend_tokenizer(k),
        model_max_length=max_tokens,
        model_input_names=["input_ids", "token_type_ids", "attention_mask"],
        **{f"{token.strip('[]').lower()}_token": token for token in SPECIAL_TOKENS},
    )


def hide_base(sequence: str, position: int, k: int) -> str:
    """Text for the fill-mask pipeline, with a mask for every k-mer that would give the base away."""
    if not 0 <= position < len(sequence):
        raise IndexError(f"position {position} is not among the sequence's {len(sequence)} bases")
    return " ".join(
        SPECIAL_TOKENS[MASK] if start <= position < start + k else sequence[start : start + k]
        for start in range(len(sequence) - k + 1)
    )


def write_tokenizers(folder: Path) -> None:
    for k in KMER_SIZES:
        (own := folder / f"{k}-mer").mkdir(parents=True, exist_ok=True)
        kmer_tokenizer(k).save_pretrained(own)


if __name__ == "__main__":
    write_tokenizers(Path(sys.argv[1]))
