"""The pages' commands parse, their Python imports, and their links lead somewhere."""

import ast
import importlib
import importlib.util
import re
import shlex
from urllib.parse import unquote, urlsplit

import pytest
import typer

from hf_genome.cli.main import app
from hf_genome.training.launch import parse_arguments
from tests.docs.pages import PAGES, ROOT, code_blocks, name_of, shell_lines, split_program, tokens

RECIPES = sorted(ROOT.glob("recipes/*.py"))
COMMANDS = typer.main.get_command(app)
each_page = pytest.mark.parametrize("page", PAGES, ids=name_of)


def commands_in(text):
    """With a synopsis's optional parts taken, and the commands that stand in quotes within others."""
    text = re.sub(r"\[(-[^]]*)\]", lambda optional: optional[1].replace(" | ", " "), text)
    text = re.sub(r"\$\{?[\w.]+\}?|(?<= )N(?=\s|$)", "1", text)  # Variables and counts.
    for words in shell_lines(text):
        yield [word for word in words if word != "..."]
        yield from (shlex.split(word) for word in words if "hf-genome " in word)


def find_subcommand(words):
    command = COMMANDS
    while hasattr(command, "commands") and words and not words[0].startswith("-"):
        assert words[0] in command.commands, f"hf-genome has no command {words[0]}"
        command, words = command.commands[words[0]], words[1:]
    return command, words


def check_command(words):
    if words[0] == "make":
        assert re.search(rf"^{words[1]}:", (ROOT / "Makefile").read_text(), re.MULTILINE)
    elif modules := [word for word in words if word.startswith("benchmarks.")]:
        assert importlib.util.find_spec(modules[0])
    elif found := split_program(words):
        program, arguments = found
        if program == "hf-genome":
            command, arguments = find_subcommand(arguments)
            command.make_context(command.name, arguments)
        else:
            recipe = importlib.import_module(program.removesuffix(".py").replace("/", "."))
            parse_arguments(recipe.ARGUMENTS, arguments)


def check_commands(text):
    for words in commands_in(text):
        try:
            check_command(words)
        except Exception as error:
            error.add_note(shlex.join(words))
            raise


@pytest.fixture(autouse=True)
def _in_the_checkout(monkeypatch):
    monkeypatch.chdir(ROOT)


@each_page
def test_commands_parse(page):
    for block in code_blocks(page):
        if block.info != "python" and re.search(r"hf.genome|recipes/|benchmarks\.|make ", block.content):
            check_commands(block.content)


@pytest.mark.parametrize("recipe", RECIPES, ids=name_of)
def test_commands_in_a_recipes_help_parse(recipe):
    lines = ast.get_docstring(ast.parse(recipe.read_text()), clean=False).splitlines()
    check_commands("\n".join(line for line in lines if line.startswith(" ")))


@pytest.mark.parametrize(
    "line",
    [
        "hf-genome basecal run/",
        "hf-genome run run/",
        "hf-genome lm build genome.fa -o lm [--orders 12]",
        "sbatch --wrap 'hf-genome merge shards/* -o results --threads many'",
        "accelerate launch recipes/train_rockfish.py --train_file windows --output-folder model",
        "python -m benchmarks.absent",
        "make tests",
    ],
)
def test_a_wrong_command_is_noticed(line):
    with pytest.raises(Exception, match=re.escape(line.split()[-1].strip("[]'"))):
        check_commands(line)


@each_page
def test_commands_in_prose_exist_with_their_options(page):
    for span in tokens(page):
        if span.type == "code_inline" and span.content.startswith("hf-genome "):
            command, words = find_subcommand(next(commands_in(span.content))[1:])
            known = {name for option in command.params for name in (*option.opts, *option.secondary_opts)}
            assert {word for word in words if word.startswith("-")} <= known | {"--help"}, span.content


@each_page
def test_python_is_valid_and_names_what_exists(page):
    trees = (ast.parse(block.content) for block in code_blocks(page) if block.info == "python")
    for node in (node for tree in trees for node in ast.walk(tree)):
        match node:
            case ast.ImportFrom(module, names):
                for alias in names:
                    getattr(importlib.import_module(module), alias.name)
            case ast.Attribute(ast.Name("hf_genome"), name):
                getattr(importlib.import_module("hf_genome"), name)


def anchors(page):
    """As GitHub makes them."""
    pairs = zip(tokens(page), tokens(page)[1:], strict=False)
    headings = (text.content for opening, text in pairs if opening.type == "heading_open")
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@each_page
def test_links_lead_somewhere(page):
    for token in tokens(page):
        link = urlsplit(token.attrs.get("href") or token.attrs.get("src") or "")
        if not link.scheme:
            target = page.parent / unquote(link.path) if link.path else page
            assert target.exists(), link.geturl()
            assert not link.fragment or link.fragment in anchors(target), link.geturl()
