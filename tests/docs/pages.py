"""Reads the project's Markdown pages."""

import functools
import re
import shlex
from pathlib import Path

from markdown_it import MarkdownIt
from markdown_it.token import Token

ROOT = Path(__file__).parents[2]
PAGES = [
    page
    for pattern in ("*.md", "docs/**/*.md", "examples/*.md", "model_cards/*.md", "tokenizers/*.md")
    for page in sorted(ROOT.glob(pattern))
]


def name_of(page: Path) -> str:
    return str(page.relative_to(ROOT))


@functools.cache
def tokens(page: Path) -> list[Token]:
    """Each block, and after it the spans that it holds."""
    blocks = MarkdownIt("commonmark").enable("table").parse(page.read_text())
    return [token for block in blocks for token in (block, *(block.children or ()))]


def code_blocks(page: Path) -> list[Token]:
    return [token for token in tokens(page) if token.type == "fence"]


def shell_lines(text: str) -> list[list[str]]:
    lines = re.sub(r"\\\n", " ", text).splitlines()
    return [words for line in lines if (words := shlex.split(line, comments=True))]


def split_program(words: list[str]) -> tuple[str, list[str]] | None:
    """The project's own program in a command, past any launcher, and its arguments."""
    for at, word in enumerate(words):
        if word == "hf-genome" or (word == "hf_genome" and words[at - 1] in ("-m", "--module")):
            return "hf-genome", words[at + 1 :]
        if re.fullmatch(r"recipes/\w+\.py", word):
            return word, words[at + 1 :]
    return None
