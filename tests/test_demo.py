"""`make demo`, and the example that it runs on."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pysam

from hf_genome import read_signals

ROOT = Path(__file__).parents[1]
EXAMPLES = ROOT / "examples"


def known_methylation():
    rows = map(str.split, (EXAMPLES / "methylation.cov").read_text().splitlines())
    return {int(row[1]) - 1: row[3] == "100" for row in rows}


def placements(bam):
    with pysam.AlignmentFile(bam) as records:
        return {record.query_name: record for record in records.fetch() if not record.is_supplementary}


def test_the_example_is_small_simulated_and_as_its_inputs_say(tmp_path):
    assert sum(path.stat().st_size for path in EXAMPLES.iterdir()) < 1_500_000
    subprocess.run([sys.executable, EXAMPLES / "make_inputs.py"], cwd=tmp_path, check=True)
    for name in "genome.fa", "methylation.cov":
        assert (tmp_path / name).read_text() == (EXAMPLES / name).read_text()
    truth, known = placements(EXAMPLES / "truth.bam"), known_methylation()
    assert {read.read_id: read.info.run.sample_id for read in read_signals(EXAMPLES)} == dict.fromkeys(
        truth, "simulated"
    )
    for record in truth.values():
        [calls], places = record.modified_bases.values(), dict(record.get_aligned_pairs(matches_only=True))
        assert all(known[places[at]] == bool(value) for at, value in calls if at in places)


def test_the_demo_finds_the_known_methylation(tmp_path):
    (tmp_path / "examples").symlink_to(EXAMPLES)
    results = tmp_path / "demo-results"
    results.mkdir()
    (results / "summary.json").write_text("from an earlier run")
    environment = f"VENV={sys.prefix}", "-o", f"{sys.prefix}/.installed"  # This one, as it is.
    made = subprocess.run(
        ["make", "-s", "-f", ROOT / "Makefile", *environment, "demo"],
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert made.returncode == 0, made.stderr
    assert "demo-results" in made.stdout.splitlines()[-1]

    assert (results / "report.html").read_text().count("<img") == 6

    truth, calls = placements(EXAMPLES / "truth.bam"), placements(results / "calls.bam")
    assert json.loads((results / "summary.json").read_text())["reads_called"] == len(truth)
    assert len(calls) >= 0.9 * len(truth)
    for name, call in calls.items():
        assert call.is_reverse == truth[name].is_reverse
        assert truth[name].get_overlap(call.reference_start, call.reference_end) > 0.9 * call.reference_length

    known, counts = known_methylation(), np.zeros((2, 2))
    rows = [line.split() for line in (results / "methylation.bed").read_text().splitlines()]
    for row in rows:
        counts[int(known[int(row[1])])] += int(row[11]), int(row[9])
    assert len(rows) > 0.9 * len(known)
    unmethylated, methylated = counts[:, 0] / counts[:, 1]
    assert unmethylated < 0.15 and methylated > 0.8
