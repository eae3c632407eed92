"""Counts how callers' calls agree with the truth, window by window, in memory that does not grow."""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from hf_genome.analysis.methylation import scores
from hf_genome.analysis.methylation.contexts import NO_GROUP, Breakdown
from hf_genome.analysis.methylation.profiles import Profile
from hf_genome.analysis.methylation.store import WINDOW, Calls
from hf_genome.analysis.methylation.windows import Methylation, WindowSites
from hf_genome.analysis.pileup.projection import CERTAIN
from hf_genome.io.methylation_truth import is_pure

TRUTH = "truth"
FREQUENCY_STEPS = 4096  # Enough to tell apart all frequencies of up to 64 calls.
DENSITY_BINS = 20
HIGHEST_COVERAGE = 1 << 16  # Deeper sites are counted with this.
PROFILE_COVERAGE = 3
COVERAGE_BANDS = 1, 3, 5, 10, 20, 30, 50, 100
STATES = "unmethylated", "methylated", "uncalled"
EVERYWHERE = 0  # The group of all sites.


@dataclass(frozen=True)
class Filters:
    min_coverage: int = 5
    min_truth_coverage: int = 5
    max_truth_coverage: int | None = None  # For correlation only.
    shared: bool = True
    threshold: float | None = None


@dataclass(frozen=True)
class Control:
    """A sample whose every CpG is in one state."""

    is_methylated: bool

    def __str__(self) -> str:
        return f"{STATES[self.is_methylated]} control"


def coverage_histogram() -> np.ndarray:
    return np.zeros(HIGHEST_COVERAGE + 1, np.int64)


def count_coverage(histogram: np.ndarray, counts: Methylation) -> None:
    np.add.at(histogram, counts.coverage.clip(max=HIGHEST_COVERAGE), 1)


class Comparison:
    """Arrays are by caller, and then by group. After the last group is one for the sites that have none."""

    def __init__(
        self,
        callers: Sequence[str],
        filters: Filters,
        breakdowns: Sequence[Breakdown],
        profiles: Sequence[Profile],
    ) -> None:
        self.callers, self.filters, self.profiles, self._breakdowns = callers, filters, profiles, breakdowns
        self.groups, self._first_groups = [("", "")], []
        bands = [f"{low}-{high - 1}" for low, high in itertools.pairwise(COVERAGE_BANDS)]
        named = [(own.name, own.groups) for own in breakdowns]
        for name, groups in [*named, ("coverage", [*bands, f"{COVERAGE_BANDS[-1]}+"])]:
            self._first_groups.append(len(self.groups))
            self.groups += [(name, group) for group in groups]
        shape = len(callers), len(self.groups) + 1
        self.reads = np.zeros((*shape, 2, CERTAIN + 1), np.int64)
        self.sites = np.zeros((*shape, 2, FREQUENCY_STEPS + 1), np.int64)
        self.sums = np.zeros((*shape, scores.SUMS))
        self.density = np.zeros((len(callers), DENSITY_BINS, DENSITY_BINS), np.int64)
        self.states = np.zeros((len(callers), len(STATES), len(STATES)), np.int64)
        self.pairs = {pair: np.zeros(scores.SUMS) for pair in itertools.combinations(range(len(callers)), 2)}
        self.calls, self.uncertain_calls, self.shared_calls = np.zeros((3, len(callers)), np.int64)
        self.coverage = defaultdict[str, np.ndarray](coverage_histogram)

    def add(self, sites: WindowSites, truth: Methylation | Control, batches: Iterable[Calls]) -> None:
        filters, suffix = self.filters, ""
        if isinstance(truth, Control):
            suffix, coverage = f", {truth}", np.full(len(sites), filters.min_truth_coverage)
            truth = Methylation(coverage * truth.is_methylated, coverage)
        else:
            self._describe(TRUTH, sites, truth, filters.min_truth_coverage)
        is_known = truth.coverage >= filters.min_truth_coverage
        labels = np.where(is_known & is_pure(*truth), 2 * truth.methylated > truth.coverage, -1)

        counts, groups = np.zeros((len(self.callers), len(sites), 2), np.int64), None
        for calls in batches:
            groups = self._assign(sites) if groups is None else groups
            self._add_calls(sites, calls, labels, groups, counts)
        called = [Methylation(own[:, 1], own[:, 0] + own[:, 1]) for own in counts]
        true_states = _states(truth, filters.min_truth_coverage)
        for name, own, states in zip(self.callers, called, self.states, strict=True):
            self._describe(name + suffix, sites, own, min(PROFILE_COVERAGE, filters.min_coverage))
            pairs = true_states * len(STATES) + _states(own, filters.min_coverage)
            states += np.bincount(pairs, minlength=states.size).reshape(states.shape)
        if groups is not None:
            is_usual = is_known & (truth.coverage <= (filters.max_truth_coverage or np.inf))
            self._add_sites(called, truth, labels, is_usual, groups)

    def _assign(self, sites: WindowSites) -> np.ndarray:
        """[1 + breakdowns, sites]."""
        groups = [np.full(len(sites), EVERYWHERE)]
        for first, breakdown in zip(self._first_groups, self._breakdowns, strict=False):
            own = breakdown.assign(sites)
            groups.append(np.where(own == NO_GROUP, len(self.groups), first + own))
        return np.stack(groups)

    def _describe(self, source: str, sites: WindowSites, counts: Methylation, min_coverage: int) -> None:
        count_coverage(self.coverage[source], counts)
        for profile in self.profiles:
            profile.add(source, sites, counts, min_coverage)

    def _add_calls(
        self, sites: WindowSites, calls: Calls, labels: np.ndarray, groups: np.ndarray, counts: np.ndarray
    ) -> None:
        callers = len(self.callers)
        if threshold := self.filters.threshold:
            is_sure = np.maximum(calls.probability, CERTAIN - calls.probability) >= threshold * CERTAIN
            self.uncertain_calls += np.bincount(calls.caller[~is_sure], minlength=callers)
            calls = Calls(*(column[is_sure] for column in calls))
        index, is_shared = sites.index(calls.site), _are_shared(calls, callers)
        self.calls += np.bincount(calls.caller, minlength=callers)
        self.shared_calls += np.bincount(calls.caller[is_shared], minlength=callers)
        is_methylated = 2 * calls.probability > CERTAIN
        np.add.at(counts.reshape(-1), (calls.caller * len(sites) + index) * 2 + is_methylated, 1)

        is_used = (labels[index] >= 0) & (is_shared | (not self.filters.shared))
        caller, index, probability = calls.caller[is_used], index[is_used], calls.probability[is_used]
        cells = caller * self.reads[0].size + labels[index] * (CERTAIN + 1) + probability
        for own in groups * self.reads[0, 0].size:
            np.add.at(self.reads.reshape(-1), cells + own[index], 1)

    def _add_sites(
        self,
        called: list[Methylation],
        truth: Methylation,
        labels: np.ndarray,
        is_usual: np.ndarray,
        groups: np.ndarray,
    ) -> None:
        coverage = np.stack([own.coverage for own in called])
        if self.filters.shared:
            coverage[:] = coverage.min(axis=0)
        is_covered = coverage >= self.filters.min_coverage
        for (first, second), sums in self.pairs.items():
            both = is_covered[first] & is_covered[second]
            sums += scores.products(called[first].frequency[both], called[second].frequency[both]).sum(axis=1)
        for caller, own in enumerate(called):
            bands = self._first_groups[-1] + np.searchsorted(COVERAGE_BANDS, coverage[caller], "right") - 1
            pure, usual = (np.flatnonzero(is_covered[caller] & kept) for kept in (labels >= 0, is_usual))
            # Rounded up, so that a frequency just above a half stays above it.
            steps = -(-FREQUENCY_STEPS * own.methylated[pure] // own.coverage[pure])
            cells = labels[pure] * (FREQUENCY_STEPS + 1) + steps
            products = scores.products(own.frequency[usual], truth.frequency[usual])
            for group in *groups, bands:
                np.add.at(self.sites[caller].reshape(-1), group[pure] * self.sites[0, 0].size + cells, 1)
                members = group[usual]
                for sums, values in zip(self.sums[caller].T, products, strict=True):
                    sums += np.bincount(members, values, len(sums))
            bins = [DENSITY_BINS * side.methylated[usual] // side.coverage[usual] for side in (truth, own)]
            np.add.at(self.density[caller], tuple(np.minimum(bins, DENSITY_BINS - 1)), 1)


def _states(counts: Methylation, min_coverage: int) -> np.ndarray:
    return np.where(counts.coverage < min_coverage, 2, 2 * counts.methylated > counts.coverage)


def _are_shared(calls: Calls, callers: int) -> np.ndarray:
    """Whether every caller has a call for the same read at the same site."""
    if callers == 1:
        return np.ones(len(calls.site), bool)
    keys = calls.read * 2 * WINDOW + calls.site
    order = keys.argsort(kind="stable")  # They are nearly in order, which this kind of sort is quick at.
    ranks = np.empty(len(keys), np.int64)
    ranks[order] = np.cumsum(np.diff(keys[order], prepend=-1) > 0) - 1
    is_called = np.zeros((callers, len(keys)), bool)
    is_called[calls.caller, ranks] = True
    return np.asarray(is_called.all(axis=0))[ranks]
