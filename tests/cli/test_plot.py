"""The pages of `evaluate` and `plot`. That of `run` has its own tests."""

import csv
import json
from pathlib import Path

import matplotlib
import numpy as np
import pysam
import pytest

from hf_genome import __version__, read_signals
from hf_genome.analysis.report import charts
from hf_genome.analysis.report.page import Page, plotted
from hf_genome.io.origin import SIMULATED_WARNING
from tests.analysis.methylation.samples import named, write_coverage, write_genome
from tests.analysis.noisy_reads import noisy_reads, random_bases, write_reference
from tests.analysis.pages import HOSTILE, ReadPage
from tests.analysis.pileup.modbams import sam_line, write_modbam

EXAMPLES = Path(__file__).parents[2] / "examples"
CONTIG = "<b>$\\x$&"


def read_tsv(path):
    return list(csv.DictReader(path.read_text().splitlines(), delimiter="\t"))


@pytest.fixture
def phased(tmp_path):
    """Haplotype 1 of the first block is methylated. The last read has a CpG that the reference lacks."""
    groups = [["HP:i:1", "PS:i:7"]] * 4 + [["HP:i:2", "PS:i:7"], ["HP:i:1", "PS:i:900"]]
    lines = [
        sam_line("CGACGAT", "C+m?,0,0;", [250 * (n < 4)] * 2, *tags, contig=CONTIG)
        for n, tags in enumerate(groups)
    ]
    lines.append(sam_line("CGACGCG", "C+m?,0,0,0;", [250, 250, 0], flag=16, contig=CONTIG))
    write_genome(tmp_path / "genome.fa", {CONTIG: "CGACGATT"})
    lines = [named(f"{n}\t", f"read{line[5:]}\tBC:Z:_$\\x$<i>") for n, line in enumerate(lines)]
    return write_modbam(tmp_path / "calls.bam", lines, {CONTIG: 8})


def test_names_stay_text_in_every_kind_of_chart(tmp_path):
    names = HOSTILE[:17], HOSTILE[-17:], "_\x00\n\udc80", "x" * 500
    shown = *names[:2], r"_\x00\n\udc80"
    rows = [{"name": name, "x": 0.5, "y": 0.5, "count": 3} for name in names]
    sections = [
        plotted(HOSTILE, HOSTILE, rows, charts.lines, "x", "y", ["name"]),
        plotted("bars", "", rows, charts.bars, "name", "y"),
        plotted("density", "", rows[:3], charts.density, "x", "y", "count", "name", 2),
    ]
    with matplotlib.rc_context({"text.usetex": True}):
        Page(HOSTILE, sections, {HOSTILE: HOSTILE}, [HOSTILE], {HOSTILE: HOSTILE}).save(
            tmp_path / "page.html"
        )
    page = ReadPage(tmp_path / "page.html")
    assert len(page.plots) == 3 and all(set(shown) < set(texts) for texts in page.plots.values())
    assert [row["name"] for row in page.tables[HOSTILE]] == [*shown, names[3]]


def test_the_pages_of_basecalls_and_consensus_have_their_reports_figures(command, tmp_path):
    genome = random_bases(800)
    write_reference(tmp_path, genome)
    reads = (f"@{name}\n{bases}\n+\n{'5' * len(bases)}\n" for name, bases in noisy_reads(genome, 4, 0.08))
    (tmp_path / "calls.fq").write_text("".join(reads))
    files = tmp_path / "calls.fq", "--reference", tmp_path / "genome.fa", "-o", tmp_path / "report.html"
    (tmp_path / "perfect.fa").write_text(f">read\n{genome}\n")
    others = "--baseline", tmp_path / "perfect.fa", "--plots", tmp_path / "plots", "--json"
    report = json.loads(command("evaluate", "basecalls", *files, *others).out)
    changes = {
        row["figure"]: float(row["change"]) for row in read_tsv(tmp_path / "plots/against-the-baseline.tsv")
    }
    assert (
        changes["median_identity"] == pytest.approx(report["median_identity"] - 1) and changes["reads"] == 3
    )
    assert sorted(path.suffix for path in tmp_path.glob("plots/identity.*")) == [".png", ".svg", ".tsv"]
    page = ReadPage(tmp_path / "report.html")
    assert list(page.plots) == ["Identity", "Errors", "Homopolymers", "Quality calibration"]
    assert sum(page.column("Identity", "reads")) == 4
    assert (
        page.column("Identity", "from")[0] <= report["median_identity"] <= page.column("Identity", "to")[-1]
    )

    assert not command("evaluate", "consensus", *files, "-o", tmp_path / "report.json").out
    identities = [
        row["identity"] for row in json.loads((tmp_path / "report.json").read_text())["by_coverage"]
    ]
    page = ReadPage(tmp_path / "report.html")
    assert page.column("Identity by coverage", "identity") == pytest.approx(identities, abs=1e-4)


def test_the_methylation_page_has_its_callers_and_regions_names_as_text(command, phased, tmp_path):
    truth = write_coverage(tmp_path / "truth.cov", {(CONTIG, 0): (9, 9), (CONTIG, 3): (0, 9)})
    (bed := tmp_path / "<b>$\\x$.bed").write_text(f"{CONTIG}\t0\t2\n")
    options = "--name", HOSTILE[-17:], "--regions", bed, "--peaks", bed, "-o", tmp_path / "report.html"
    command(
        "evaluate", "methylation", phased, "--truth", truth, "--reference", tmp_path / "genome.fa", *options
    )
    page = ReadPage(tmp_path / "report.html")
    assert page.tables["Read level"][0].items() >= {"caller": HOSTILE[-17:], "calls": "12"}.items()
    assert page.column(f"By {bed.stem}", "read errors") == [0.3333, 0.6667]
    assert HOSTILE[-17:] in page.plots[f"Profile: {bed.stem}"]


def test_a_locus_keeps_phase_blocks_apart_and_counts_reads_that_it_does_not_draw(
    command, refused, phased, tmp_path
):
    start, outputs = (
        ("plot", "locus", phased),
        [f"-o{tmp_path}/locus.{kind}" for kind in ("html", "png", "tsv")],
    )
    command(*start, "--region", f"{CONTIG}:2-8", "--max-reads", 3, *outputs)
    rows = [list(row.values()) for row in read_tsv(tmp_path / "locus.tsv")]
    assert [[row[0].removeprefix("_$\\x$<i>, "), *row[1:]] for row in rows] == [
        ["haplotype 1, block 7", "4", "4", "1.0"],
        ["haplotype 2, block 7", "4", "1", "0.0"],
        ["haplotype 1, block 900", "4", "1", "0.0"],
        ["unphased", "4", "1", "1.0"],
        ["unphased", "6", "1", "1.0"],
    ]
    texts = ReadPage(tmp_path / "locus.html").plots["Reads by haplotype"]
    assert {f"{rows[0][0]}: 3 of 4 reads", f"position on {CONTIG}"} < set(texts)
    assert (tmp_path / "locus.png").read_bytes().startswith(b"\x89PNG")
    command(*start, "--region", CONTIG, "--reference", tmp_path / "genome.fa", outputs[2])
    assert {row["position"] for row in read_tsv(tmp_path / "locus.tsv")} == {"1", "4"}
    refused("no read has a 5mC call", *start, "--region", f"{CONTIG}:8", *outputs)
    refused("must end in one of", *start, "--region", CONTIG, "-o", tmp_path / "locus.jpeg")


@pytest.mark.parametrize("is_reverse", [False, True])
def test_the_signal_is_that_of_the_call(command, refused, tmp_path, is_reverse):
    with pysam.AlignmentFile(EXAMPLES / "truth.bam") as bam:
        record = next(record for record in bam if record.is_reverse == is_reverse)
    [read] = read_signals(EXAMPLES / "reads.pod5", [record.query_name])
    record.set_tag("pi", record.query_name)
    record.set_tag("sp", 0)
    record.query_name = name = "<b>$\\x$&"
    path = write_modbam(tmp_path / "calls.bam", [record.to_string()], {"synthetic": 5000})
    [calls], places = record.modified_bases.values(), dict(record.get_aligned_pairs(matches_only=True))
    index, value = next(call for call in calls[20:] if call[0] in places)
    read_pos = record.query_length - 1 - index if is_reverse else index
    stride, *moves = record.get_tag("mv")
    first, stop = np.flatnonzero(moves)[read_pos : read_pos + 2] * stride + record.get_tag("ts")

    start = (
        "plot",
        "signal",
        EXAMPLES / "reads.pod5",
        "--bam",
        path,
        "--read-id",
        name,
        f"-o{tmp_path}/signal.tsv",
    )
    for place in (
        ("--position", f"synthetic:{places[index] + 1}"),
        ("--read-pos", read_pos, f"-o{tmp_path}/s.html"),
    ):
        command(*start, *place, "--flank", 2)
        _, _, row, following, _ = read_tsv(tmp_path / "signal.tsv")
        assert (row.pop("base"), following["base"], following["probability"]) == ("C", "G", ".")
        assert list(map(float, row.values())) == pytest.approx(
            [
                read_pos,
                places[index] + 1,
                first,
                stop - first,
                read.signal[first:stop].mean(),
                (value + 0.5) / 256,
            ]
        )
    assert any(text.startswith(name) for text in ReadPage(tmp_path / "s.html").plots["Signal and bases"])
    refused("has the bases 0 to", *start, "--read-pos", 10**6)
    refused("either --position", *start)
    refused("no primary simplex record of other", *start, "--read-id", "other", "--read-pos", 5)


def test_results_of_simulated_reads_say_so_and_name_their_threshold(command, tmp_path):
    truth = "--truth", EXAMPLES / "methylation.cov", "--min-truth-coverage", 1
    options = "--reference", EXAMPLES / "genome.fa", "-o", tmp_path / "report.html"
    command("evaluate", "methylation", EXAMPLES / "truth.bam", *truth, *options)
    assert SIMULATED_WARNING in ReadPage(tmp_path / "report.html").texts
    rows = command("pileup", EXAMPLES / "truth.bam", "--threshold", 0.7, "--summary", tmp_path / "s.json").out
    expected = {
        "version": __version__,
        "simulated_reads": True,
        "threshold": "0.7",
        "rows": {"-": rows.count("\n")},
    }
    assert json.loads((tmp_path / "s.json").read_text()).items() > expected.items()
