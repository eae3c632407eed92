"""The page of `evaluate methylation`, made from its report."""

from collections.abc import Iterator
from typing import Any

from hf_genome.analysis.methylation.comparison import DENSITY_BINS
from hf_genome.analysis.report.cells import facts_of
from hf_genome.analysis.report.charts import Rows, bars, density, lines, split
from hf_genome.analysis.report.page import Page, Section, plotted

SHARES = -0.02, 1.02


def methylation_page(report: dict[str, Any]) -> Page:
    is_shared = report["shared_calls_only"] and len(report["read_level"]) > 1
    calls = "Single reads' calls" + (" that all callers share," if is_shared else "")
    sites = f"Sites with at least {report['min_coverage']} calls" + " from every caller" * is_shared
    sections = [
        Section(
            "Read level", f"{calls} at sites that are fully methylated or not at all.", report["read_level"]
        ),
        Section(
            "Site level",
            f"{sites} that are fully methylated or not at all. A site is called methylated above 50%.",
            report["site_level"],
        ),
        Section("Correlation", f"{sites}, partly methylated ones included.", report["correlation"]),
        *_curves(report["curves"]),
        *_profiles(report["curves"]["profiles"]),
        *_breakdowns(report),
        Section(
            "Profiles against the truth",
            "The median, over bins, of the absolute difference in mean frequency.",
            report["profile_errors"],
        ),
        Section("Between callers", "The agreement of their sites' frequencies.", report["between_callers"]),
        Section(
            "Called sites",
            "Every CpG site, by the truth (rows) and the caller (columns). Too little coverage is uncalled.",
            report["site_states"],
        ),
        Section("Calls", "At the reference's CpGs, whatever the truth has there.", report["calls_at_cpgs"]),
        Section("Inputs", "The records of each file.", report["inputs"]),
    ]
    facts = {key: value for key, value in facts_of(report).items() if value != []}
    return Page(
        "Methylation accuracy", sections, warnings=report["warnings"], facts=facts | {"warnings": None}
    )


def _curves(curves: dict[str, Rows]) -> Iterator[Section]:
    yield plotted(
        "Precision and recall",
        "At read level, as the lowest probability that is called methylated varies.",
        *(curves["precision_recall"], lines, "recall", "precision", ["caller"]),
        xlim=SHARES,
    )
    yield plotted(
        "Probabilities",
        "The calls that the read level judges, by the true state of their sites.",
        *(curves["probabilities"], lines, "probability", "share", ["caller", "truth"]),
        xlim=(0, 1),
        ylabel="share of calls",
    )
    yield plotted(
        "Called against true frequency",
        "The sites of the correlation. A perfect caller has them on the diagonal.",
        *(curves["density"], density, "true_frequency", "called_frequency", "sites", "caller", DENSITY_BINS),
    )
    yield plotted(
        "Coverage",
        "The share of the reference's CpG sites that have at least so many calls.",
        *(curves["coverage"], lines, "coverage", "share", ["source"]),
        ylim=SHARES,
        ylabel="share of sites",
    )


def _profiles(rows: Rows) -> Iterator[Section]:
    for name, own in split(rows, ["profile"]).items():
        yield plotted(
            f"Profile: {name}",
            "The mean of sites' frequencies, by their distance along the feature's strand.",
            *(_without(own, "profile"), lines, "distance", "mean_frequency", ["source"]),
            ylim=SHARES,
            xlabel="distance in bases",
        )


def _breakdowns(report: dict[str, Any]) -> Iterator[Section]:
    """Each has its three levels in one table, and a plot of the first level that it has."""
    joined: dict[tuple[str, ...], dict[str, Any]] = {}
    columns = {
        "read_level": {"calls": "calls", "error_rate": "read_errors", "f1": "read_f1"},
        "site_level": {"sites": "sites", "error_rate": "site_errors", "f1": "site_f1"},
        "correlation": {"pearson_r": "pearson_r", "rmse": "rmse"},
    }
    blank = dict.fromkeys(name for names in columns.values() for name in names.values())
    for level, names in columns.items():
        for row in report[f"{level}_by_group"]:
            place = {key: row[key] for key in ("breakdown", "group", "caller")}
            figures = row | {"error_rate": 1 - row.get("accuracy", 0)}
            own = joined.setdefault(tuple(place.values()), place | blank)
            own.update((name, figures[key]) for key, name in names.items())
    for name, rows in split(list(joined.values()), ["breakdown"]).items():
        rows = _without(rows, "breakdown", *(key for key in blank if all(row[key] is None for row in rows)))
        if "read_errors" in rows[0]:
            note, value = "The share of single reads' calls that are wrong.", "read_errors"
        elif "rmse" in rows[0]:
            note, value = "The root mean square error of sites' frequencies.", "rmse"
        else:
            note, value = "The share of sites that are called wrongly.", "site_errors"
        yield plotted(f"By {name}", note, rows, bars, "group", value, ["caller"])


def _without(rows: Rows, *columns: str) -> list[dict[str, Any]]:
    return [{key: value for key, value in row.items() if key not in columns} for row in rows]
