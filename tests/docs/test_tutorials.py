"""Runs every code block of the tutorials, and checks what their text says will happen."""

import csv
import json
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

from hf_genome.cli.main import app
from hf_genome.dna import reverse_complement
from tests.docs.pages import ROOT, code_blocks, shell_lines, split_program


@pytest.fixture
def follow(tmp_path, monkeypatch, one_thread):
    """Gives the variables of a tutorial's Python. Commands run in this process, to save importing torch."""
    for name in "examples", "recipes":
        (tmp_path / name).symlink_to(ROOT / name)
    monkeypatch.chdir(tmp_path)

    def run_command(words):
        match split_program(words):
            case "hf-genome", arguments:
                assert not app(arguments, standalone_mode=False)
            case recipe, arguments:
                monkeypatch.setattr(sys, "argv", [recipe, *arguments])
                runpy.run_path(recipe, run_name="__main__")
            case None:
                subprocess.run(words, check=True)

    def run(name):
        variables = {}
        for block in code_blocks(ROOT / f"docs/tutorials/{name}.md"):
            if block.info == "python":
                exec(block.content, variables)
            else:
                for words in shell_lines(block.content):
                    run_command(words)
        return variables

    return run


def from_json(path):
    return json.loads(Path(path).read_text())


def from_table(path):
    return list(csv.DictReader(Path(path).read_text().splitlines(), delimiter="\t"))


def test_basecalling(follow):
    assert len(follow("basecalling")["call"]["sequence"]) > 100
    plain, corrected = (from_json(f"runs/bases/{name}.json") for name in ("plain", "corrected"))
    assert 0.8 < plain["median_identity"] < corrected["median_identity"]
    assert Path("runs/bases/tuned.fastq").read_text().count("\n") == 3 * 4


def test_methylation(follow):
    variables = follow("methylation")
    assert variables["first"] > 75 and variables["second"] < 15
    assert len(variables["read"]["probability"]) > 5
    assert "<img" in Path("runs/5mc/evaluation.html").read_text()
    assert from_json("runs/5mc/tuned/config.json")["model_type"] == "rockfish"


def test_dnabert(follow):
    assert follow("dnabert")["answer"]["label"] == "bound"
    predictions = from_table("runs/dna/predictions.tsv")
    assert sum(row["label"] == ("unbound", "bound")[n % 2] for n, row in enumerate(predictions)) > 180
    consensus = from_table("runs/dna/motifs/motifs.tsv")[0]["consensus"]
    assert "GACGCA" in consensus + reverse_complement(consensus)
    assert Path("runs/dna/motifs/motif_1.png").exists()
    inside, outside = (float(row["score"]) for row in from_table("runs/dna/effects.tsv"))
    assert inside < min(outside, 0)
