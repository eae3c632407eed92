"""The pages of `evaluate basecalls` and `evaluate consensus`, made from their reports."""

from collections.abc import Sequence
from typing import Any

from hf_genome.analysis.consensus import UNEQUAL_WINDOWS
from hf_genome.analysis.report.cells import facts_of, percent
from hf_genome.analysis.report.charts import Rows, bars, histogram, lines
from hf_genome.analysis.report.page import Page, Section, plotted


def identity_section(rows: Rows) -> Section:
    note = "Mapped reads, by matches over the columns of their best alignment."
    return plotted("Identity", note, rows, histogram, "from", "to", "reads", xlabel="identity")


def basecalls_page(report: dict[str, Any]) -> Page:
    errors = [
        {"error": kind, "rate": report[f"{kind}_rate"]} for kind in ("substitution", "insertion", "deletion")
    ]
    sections = [
        Section(
            "Against the baseline", "The rest of this page is of the calls.", report.get("comparison", [])
        ),
        identity_section(report["curves"]["identity"]),
        plotted("Errors", "Shares of all alignment columns.", errors, bars, "error", "rate"),
        plotted(
            "Homopolymers",
            "The share of the reference's runs of each length that were called exactly.",
            *(report["homopolymers"], bars, "length", "exact_share"),
            xlim=(0, 1),
            ylabel="length",
        ),
        plotted(
            "Tandem repeats",
            "The share of the reference's short tandem repeats that were called exactly.",
            *(report["tandem_repeats"], bars, "unit", "exact_share"),
            xlim=(0, 1),
            ylabel="bases in the unit",
        ),
        _calibration_section(report["quality_calibration"]),
    ]
    headline = {
        "Median identity": percent(report["median_identity"], 2),
        "Reads": report["reads"],
        "Mapped reads": percent(report["mapped_share"]),
        "Bases": report["bases"],
        "Aligned bases": percent(report["aligned_share"]),
    }
    return Page("Basecall accuracy", sections, headline, facts=facts_of(report))


def calibration_page(report: dict[str, Any]) -> Page:
    rows = [
        {"when": when, "bases": row["bases"]}
        | {"predicted_quality": row[f"predicted_{when}"], "observed_quality": row["observed"]}
        for when in ("before", "after")
        for row in report["base_quality"]
    ]
    sections = [
        _calibration_section(rows, ["when"]),
        Section("Reads", "Median qualities, by third of the reads.", report["median_read_quality"]),
        Section("Lines", "A read's gap is its predicted less its observed quality.", report["calibration"]),
    ]
    return Page("Quality calibration", sections, facts=facts_of(report))


def _calibration_section(rows: Rows, series: Sequence[str] = ()) -> Section:
    if all(row["observed_quality"] is None for row in rows):
        return Section("Quality calibration", "No error was seen, so nothing can be plotted.", rows)
    return plotted(
        "Quality calibration",
        "Below the dotted line, the basecaller's qualities are too confident.",
        *(rows, lines, "predicted_quality", "observed_quality", series),
        diagonal=True,
        marker="o",
    )


def consensus_page(report: dict[str, Any]) -> Page:
    rows = report["by_coverage"]
    errors = [
        {"coverage": str(row["coverage"]), "error": kind, "per_10,000_bases": 1e4 * row[kind] / row["bases"]}
        for row in rows
        for kind in ("mismatches", "insertions", "deletions")
        if row["bases"]
    ]
    identities = [{key: row[key] for key in ("coverage", "mean_reads", "identity", "phred")} for row in rows]
    sections = [
        plotted(
            "Identity by coverage",
            "Random errors vanish as reads are added. Systematic ones and true variants remain.",
            *([row | {"coverage": str(row["coverage"])} for row in identities], bars, "coverage", "phred"),
            xlabel="Phred score of the consensus (no bar if it has no error)",
            ylabel="reads per window",
        ),
        plotted(
            "Errors by coverage",
            "In the polished consensus of each window.",
            *(errors, bars, "coverage", "per_10,000_bases", ["error"]),
            ylabel="reads per window",
        ),
        Section("Counts", "The last row has every window that a read spans.", rows),
    ]
    headline = {
        "Consensus identity": percent(report["consensus_identity"], 4),
        "Reference covered": percent(report["reference_share"]),
        "Reads": report["reads"],
        "Mapped reads": report["mapped_reads"],
    }
    warnings = [] if report["same_windows"] else [UNEQUAL_WINDOWS]
    return Page("Consensus accuracy", sections, headline, warnings, facts_of(report))
