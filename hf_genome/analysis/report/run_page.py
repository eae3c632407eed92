"""The report of a finished run, made from the files in its folder."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from hf_genome.analysis.report.accuracy_pages import identity_section
from hf_genome.analysis.report.cells import heading, percent
from hf_genome.analysis.report.charts import histogram, lines
from hf_genome.analysis.report.page import Page, Section, plotted
from hf_genome.analysis.report.run_counts import ReadCounts, site_frequencies
from hf_genome.errors import InputError
from hf_genome.io.origin import SIMULATED_WARNING, read_origins
from hf_genome.io.text import read_lines

SITE_COVERAGE = 5


def run_page(summary_file: Path, bam: Path) -> Page:
    """The pileups that the summary names lie beside it."""
    text = "\n".join(line for _, line in read_lines(summary_file))
    try:
        summary = json.loads(text)
        headline, facts, warnings = _headline(summary), _facts(summary), list(_warnings(summary))
        barcodes, losses = list(_barcodes(summary)), list(_losses(summary))
        files = (summary["pileup"] or {"rows": {}})["rows"]
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{summary_file}: is not as `hf-genome run` wrote it ({error!r}).") from error
    pileups = [summary_file.with_name(Path(name).name) for name, rows in files.items() if rows]
    if absent := [path for path in pileups if not path.is_file()]:
        warnings.append(f"{absent[0].name} is no longer in the folder, so sites' methylation is not shown.")
    if read_origins([bam]).get("simulated_reads"):
        warnings.append(SIMULATED_WARNING)
    sites = site_frequencies([] if absent else pileups, SITE_COVERAGE)
    sections = [
        *_read_sections(ReadCounts(bam)),
        plotted(
            "Methylation of sites",
            f"Each strand of each CpG with at least {SITE_COVERAGE} calls"
            + (", counted once for each barcode." if len(files) > 1 else "."),
            *(sites, histogram, "from", "to", "sites"),
            xlabel="share of calls that are methylated",
        ),
        Section("Skipped reads and sites", "What was left out at each step, and why.", losses),
        Section("Barcodes", "The plots above have all barcodes' reads.", barcodes),
    ]
    return Page("Run report", sections, headline, warnings, facts)


def _read_sections(reads: ReadCounts) -> Iterator[Section]:
    bases = reads.yield_by_time()
    yield plotted(
        "Yield",
        "Called bases, by when each read began in its sequencing run.",
        *(bases, lines, "hours" if bases and "hours" in bases[0] else "minutes", "bases"),
        ylim=0,
    )
    yield plotted(
        "Read length",
        "Called reads, in bins of equal width on a logarithmic scale.",
        *(reads.lengths(), histogram, "from", "to", "reads"),
        xlabel="bases",
        xscale="log",
    )
    yield plotted(
        "Read quality",
        "Each read's mean quality, as the basecaller estimates it.",
        *(reads.qualities(), histogram, "from", "to", "reads"),
        xlabel="Phred score",
    )
    yield identity_section(reads.identities())
    yield plotted(
        "Methylation calls",
        "One for each read at each CpG. Confident calls are near 0 and 1.",
        *(reads.probabilities(), histogram, "from", "to", "calls"),
        xlabel="probability of methylation",
    )


def _headline(summary: dict[str, Any]) -> dict[str, Any]:
    return {
        "Reads called": f"{summary['reads_called']:,} of {summary['reads_in']:,}",
        "Bases": summary["bases"],
        "N50": summary["n50"],
        "Median quality": summary["median_quality"],
        "Mapped reads": summary["alignment"] and percent(summary["alignment"]["mapped_share"]),
        "Methylated calls": percent(summary["methylation"]["methylated_share"]),
    }


def _warnings(summary: dict[str, Any]) -> Iterator[str]:
    if summary["problem"]:
        yield f"There are no methylation results: {summary['problem']}"
    if names := summary["mixed_samples"]:
        yield f"These samples were counted together: {', '.join(names)}. If they differ, run each on its own."


def _losses(summary: dict[str, Any]) -> Iterator[dict[str, Any]]:
    methylation = summary["methylation"]
    for step, unit, reasons in [
        ("reading", "read ids", {"listed, but in no file": summary["listed_ids_not_found"]}),
        ("basecalling", "reads", summary["reads_skipped"]),
        ("methylation", "reads", methylation["reads_uncalled"]),
        ("methylation", "sites", methylation["sites_dropped"]),
        ("tagging", "sites", {"the read has another base": methylation["sites_without_tag"]}),
        ("pileup", "records", summary["pileup"]["records_skipped"] if summary["pileup"] else {}),
    ]:
        for reason, count in reasons.items():
            if count:
                yield {"step": step, "reason": reason, "count": count, "of": unit}


def _barcodes(summary: dict[str, Any]) -> Iterator[dict[str, Any]]:
    for name, own in summary["barcodes"].items():
        yield {
            "barcode": name,
            **{key: own[key] for key in ("reads_in", "reads_called", "bases", "n50", "median_quality")},
            "mapped_share": own["alignment"] and own["alignment"]["mapped_share"],
            "methylated_share": own["methylation"]["methylated_share"],
        }


def _facts(summary: dict[str, Any]) -> dict[str, Any]:
    models = {key: summary[key] for key in ("basecall_model", "language_model", "methylation_model")}
    return {
        **{key: summary[key] for key in ("command", "version", "reference", "device")},
        **{key: _describe_model(model) for key, model in models.items() if model},
        "seconds": summary["speed"]["seconds"],
        "samples_per_second": summary["speed"]["samples_per_second"],
    }


def _describe_model(model: dict[str, Any]) -> str:
    others = (f"{heading(key)}: {value}" for key, value in model.items() if value and key != "name")
    return f"{model['name']} ({'; '.join(others)})"
