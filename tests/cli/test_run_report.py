import json
import shutil
import tomllib
from pathlib import Path

import numpy as np
import pysam
import pytest

import hf_genome
from benchmarks.inputs import simulated_signal, write_pod5
from hf_genome.analysis.basecall_accuracy import assess_record
from hf_genome.analysis.report import page, run_counts
from hf_genome.inference import run_report
from hf_genome.io.origin import read_origins
from tests.analysis.pages import HOSTILE, ReadPage


@pytest.fixture(autouse=True)
def drawing(real_run_report, monkeypatch):
    monkeypatch.setattr(run_report, "write_run_report", real_run_report)


def test_the_report_counts_what_the_files_hold(command, jobs, tmp_path, monkeypatch):
    monkeypatch.setattr(run_counts, "READS_AT_ONCE", 4)
    monkeypatch.setattr("hf_genome.analysis.report.run_page.SITE_COVERAGE", 2)
    command(*jobs["run"].line(tmp_path))
    folder = tmp_path / "results"
    report, summary = ReadPage(folder / "report.html"), json.loads((folder / "summary.json").read_text())
    reads = [record for record in pysam.AlignmentFile(folder / "calls.bam") if not record.is_supplementary]
    rows = [line.split() for path in folder.glob("*.bed") for line in path.read_text().splitlines()]
    values = np.concatenate([record.get_tag("ML") for record in reads if record.has_tag("ML")])
    for title, unit, expected in [
        ("Read length", "reads", [record.query_length for record in reads]),
        ("Read quality", "reads", [record.get_tag("qs") for record in reads]),
        ("Identity", "reads", [assess_record(own).identities[0] for own in reads if own.is_mapped]),
        ("Methylation calls", "calls", (values + 0.5) / 256),
        ("Methylation of sites", "sites", [int(row[11]) / int(row[9]) for row in rows if int(row[9]) >= 2]),
    ]:
        counts = np.histogram(expected, [*report.column(title, "from"), report.column(title, "to")[-1]])[0]
        assert report.column(title, unit) == counts.tolist() and counts.sum() == len(expected), title
    assert read_origins([folder / "calls.bam"])["models"] == [
        "{name} (weights {weights})".format(**summary[model])
        for model in ("basecall_model", "methylation_model")
    ]
    assert report.column("Yield", "bases")[-1] == summary["bases"]
    assert report.column("Barcodes", "bases") == [own["bases"] for own in summary["barcodes"].values()]
    skipped = {row["reason"]: int(row["count"]) for row in report.tables["Skipped reads and sites"]}
    assert skipped.items() > summary["reads_skipped"].items() and "flat signal" in skipped

    summary["barcodes"][HOSTILE] = summary["barcodes"].pop("barcode01")
    summary |= {"command": HOSTILE, "problem": HOSTILE, "mixed_samples": [HOSTILE, "other"]}
    (folder / "summary.json").write_text(json.dumps(summary))
    (folder / "methylation.barcode01.bed").unlink()
    command("plot", "run", folder)
    report = ReadPage(folder / "report.html")
    assert sum(HOSTILE in text for text in report.texts) == 4
    assert "Methylation of sites" not in report.plots and any("no longer" in text for text in report.texts)


def test_a_failure_to_draw_costs_nothing(
    command, refused, tiny_checkpoint, tiny_rockfish, tmp_path, monkeypatch, caplog
):
    def fail(*_):
        assert (out / "calls.bam").exists() and (out / "summary.json").exists()
        raise MemoryError("no room")

    reads, out = write_pod5(tmp_path / "reads.pod5", [simulated_signal(3000, 0)]), tmp_path / "out"
    line = "run", reads, "-o", out, "--basecall-model", tiny_checkpoint, "--methylation-model", tiny_rockfish
    with monkeypatch.context() as patch:
        patch.setattr(page, "image", fail)
        command(*line)
    assert (
        f"(MemoryError: no room). The results are complete. To try again: hf-genome plot run {out}"
        in caplog.text
    )
    assert {path.name for path in out.iterdir()} == {"calls.bam", "summary.json"}
    command(*line, "--resume")
    assert list(ReadPage(out / "report.html").plots) == [
        "Yield",
        "Read length",
        "Read quality",
        "Methylation calls",
    ]

    (out / "summary.json").write_text("{}")
    refused("summary.json: is not as `hf-genome run` wrote it", "plot", "run", out)
    shutil.rmtree(out)
    refused("has no summary.json", "plot", "run", out)


def test_templates_are_package_data():
    package = Path(hf_genome.__file__).parent
    settings = tomllib.loads((package.parent / "pyproject.toml").read_text())
    patterns = settings["tool"]["setuptools"]["package-data"]["hf_genome"]
    assert package / "analysis/report/page.html" in {path for own in patterns for path in package.glob(own)}
