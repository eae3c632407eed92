"""A comparison's counts, as the rows of a report."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from hf_genome.analysis.methylation import scores
from hf_genome.analysis.methylation.comparison import (
    DENSITY_BINS,
    EVERYWHERE,
    FREQUENCY_STEPS,
    STATES,
    TRUTH,
    Comparison,
)
from hf_genome.analysis.pileup.projection import CERTAIN

CURVE_STEP, HISTOGRAM_BINS, COVERAGE_POINTS = 8, 32, 100
RAREST_COVERAGE = 0.001  # A curve ends where this share of the covered sites is left.

Row = dict[str, Any]


def comparison_tables(comparison: Comparison) -> dict[str, Any]:
    callers = list(enumerate(comparison.callers))
    tables: dict[str, list[Row]] = {}
    groups: dict[str, list[Row]] = {}
    for name, figures in ("read_level", _reads), ("site_level", _sites), ("correlation", _correlation):
        tables[name] = [{"caller": own} | figures(comparison, caller, EVERYWHERE) for caller, own in callers]
        groups[f"{name}_by_group"] = [
            {"breakdown": breakdown, "group": group, "caller": own} | row
            for index, (breakdown, group) in enumerate(comparison.groups)
            for caller, own in callers
            if index != EVERYWHERE
            and ((row := figures(comparison, caller, index)).get("calls") or row.get("sites"))
        ]
    tables["between_callers"] = [
        {"caller": callers[first][1], "other": callers[second][1], "sites": round(sums[0])}
        | scores.agreement(sums)
        for (first, second), sums in comparison.pairs.items()
    ]
    tables["site_states"] = [
        {"caller": own, "truth": state} | dict(zip(STATES, counts, strict=True))
        for caller, own in callers
        for state, counts in zip(STATES, comparison.states[caller].tolist(), strict=True)
        if any(counts)
    ]
    tables["profile_errors"] = [
        {"profile": profile.name, "caller": own, "median_difference": profile.median_difference(own, TRUTH)}
        for profile in comparison.profiles
        for _, own in callers
        if TRUTH in comparison.coverage
    ]
    curves = {
        "precision_recall": list(_precision_recall(comparison)),
        "probabilities": list(_probabilities(comparison)),
        "density": list(_density(comparison)),
        "coverage": list(_coverage(comparison)),
        "profiles": [row for profile in comparison.profiles for row in profile.rows()],
    }
    return tables | groups | {"curves": curves}


def _reads(comparison: Comparison, caller: int, group: int) -> Row:
    return _classified("calls", comparison.reads[caller, group], CERTAIN)


def _sites(comparison: Comparison, caller: int, group: int) -> Row:
    return _classified("sites", comparison.sites[caller, group], FREQUENCY_STEPS)


def _classified(unit: str, counts: np.ndarray, steps: int) -> Row:
    return {unit: int(counts.sum())} | scores.classification(counts, steps // 2 + 1)


def _correlation(comparison: Comparison, caller: int, group: int) -> Row:
    sums = comparison.sums[caller, group]
    return {"sites": round(sums[0])} | scores.agreement(sums)


def _precision_recall(comparison: Comparison) -> Iterator[Row]:
    for caller, counts in zip(comparison.callers, comparison.reads[:, EVERYWHERE], strict=True):
        precision, recall = (values.tolist() for values in scores.precision_recall(counts))
        for step in sorted({*range(0, CERTAIN, CURVE_STEP), *range(CERTAIN - CURVE_STEP, CERTAIN + 1, 2)}):
            if recall[step] and counts[0].any():
                place = {"caller": caller, "threshold": step / CERTAIN}
                yield place | {"recall": recall[step], "precision": precision[step]}


def _probabilities(comparison: Comparison) -> Iterator[Row]:
    starts = np.arange(0, CERTAIN, CERTAIN // HISTOGRAM_BINS)
    for caller, both in zip(comparison.callers, comparison.reads[:, EVERYWHERE], strict=True):
        for state, counts in zip(STATES, np.add.reduceat(both, starts, axis=1).tolist(), strict=False):
            for index, count in enumerate(counts if any(counts) else []):
                place = {"caller": caller, "truth": state, "probability": (index + 0.5) / HISTOGRAM_BINS}
                yield place | {"calls": count, "share": count / sum(counts)}


def _density(comparison: Comparison) -> Iterator[Row]:
    for caller, true, called in np.argwhere(comparison.density).tolist():
        yield {
            "caller": comparison.callers[caller],
            "true_frequency": (true + 0.5) / DENSITY_BINS,
            "called_frequency": (called + 0.5) / DENSITY_BINS,
            "sites": int(comparison.density[caller, true, called]),
        }


def _coverage(comparison: Comparison) -> Iterator[Row]:
    for source, histogram in comparison.coverage.items():
        reaching = histogram[::-1].cumsum()[::-1]
        last = min(int((reaching > RAREST_COVERAGE * reaching[1]).sum()), len(reaching) - 1)
        points = np.arange(last + 1) if last <= COVERAGE_POINTS else np.geomspace(1, last, COVERAGE_POINTS)
        for coverage in np.unique(np.append(0, points.round()).astype(int)).tolist():
            sites = int(reaching[coverage])
            yield {"source": source, "coverage": coverage, "sites": sites, "share": sites / int(reaching[0])}
