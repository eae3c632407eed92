"""A small sample with two callers, and its figures worked out slowly by pysam, scikit-learn and SciPy."""

import random
import re
from collections import defaultdict

import numpy as np
import pysam
from scipy import stats
from sklearn import metrics

from hf_genome.dna import reverse_complement
from tests.analysis.pileup.modbams import calls_of, sam_line, write_modbam


def named(name, line):
    return name + line.removeprefix("read")


def cpg_sites(genome):
    """Each strand's C."""
    return [
        (contig, match.start() + strand)
        for contig, bases in genome.items()
        for match in re.finditer("CG", bases)
        for strand in (0, 1)
    ]


def write_genome(path, genome):
    path.write_text("".join(f">{name}\n{bases}\n" for name, bases in genome.items()))
    return path


def write_coverage(path, truth):
    rows = (
        f"{contig}\t{at + 1}\t{at + 1}\t{100 * modified / coverage:.2f}\t{modified}\t{coverage - modified}\n"
        for (contig, at), (modified, coverage) in truth.items()
    )
    path.write_text("".join(rows))
    return path


class Sample:
    """The second caller misses some reads and calls, has 5hmC, and lists its contigs the other way round."""

    def __init__(self, folder, sizes=(("chr1", 14_000), ("chr2", 1500)), depth=14):
        self.random = dice = random.Random(0)
        self.genome = {name: "".join(dice.choices("ACGT", [3, 2, 2, 3], k=size)) for name, size in sizes}
        shares = {site: dice.choice([0, 0, 1, 1, dice.random()]) for site in cpg_sites(self.genome)}
        coverages = {site: dice.choice([2, *range(5, 45), 200]) for site in shares if dice.random() < 0.9}
        self.truth = {site: (round(shares[site] * total), total) for site, total in coverages.items()}
        self.reference = write_genome(folder / "genome.fa", self.genome)
        self.table = write_coverage(folder / "truth.cov", self.truth)
        first, second = [], []
        for number, (contig, size) in enumerate(
            pair for pair in sizes for _ in range(depth * pair[1] // 900)
        ):
            start, is_reverse = max(dice.randrange(-800, size - 50), 0), dice.random() < 0.5
            stop = min(start + 900, size)
            sites = [
                at + is_reverse for at in range(start, stop - 1) if self.genome[contig][at : at + 2] == "CG"
            ]
            states = {at: dice.random() < shares[contig, at] for at in sites}
            place = f"read{number}", contig, start, stop, is_reverse
            first.append(self._line(*place, states, "m"))
            if dice.random() < 0.9:
                second.append(
                    self._line(*place, {at: states[at] for at in sites if dice.random() < 0.9}, "hm")
                )
        self.modbams = [
            write_modbam(folder / "first.bam", first, dict(sizes)),
            write_modbam(folder / "second.bam", second, dict(sizes[::-1])),
        ]

    def _line(self, name, contig, start, stop, is_reverse, states, codes):
        bases = self.genome[contig][start:stop]
        cytosines = [start + at for at, base in enumerate(bases) if base == "CG"[is_reverse]]
        called = [(rank, at) for rank, at in enumerate(cytosines[:: -1 if is_reverse else 1]) if at in states]
        ml = []
        for _, at in called:
            value = int(254 * self.random.betavariate(*(3, 1.2) if states[at] else (1.2, 3)))
            part = self.random.randint(0, value)
            ml += [value] if codes == "m" else [part, value - part]
        skips = "".join(f",{skip}" for skip in np.diff([rank for rank, _ in called], prepend=-1) - 1)
        line = sam_line(bases, f"C+{codes}?{skips};", ml, flag=16 * is_reverse, contig=contig, start=start)
        return named(name, line)


def slow_calls(modbam, genome):
    """The probability of 5mC or 5hmC, by read and site."""
    found = {}
    for record in pysam.AlignmentFile(modbam):
        record.cigartuples = [pair for pair in record.cigartuples if pair[0] != pysam.CPAD]
        positions, contig = dict(record.get_aligned_pairs(matches_only=True)), record.reference_name
        for (index, strand), call in calls_of(record).items():
            at, base = positions.get(index, -9), record.query_sequence[index]
            is_cytosine = (reverse_complement(base) if strand else base) == "C"
            is_known = "m" in call and (call["m"] or "21839" not in call)  # A 4mC call alone says nothing.
            if is_known and is_cytosine and at >= strand and genome[contig][at - strand :][:2] == "CG":
                found[record.query_name, (contig, at)] = min(call["m"] + call.get("h", 0), 1)
    return found


def by_site(calls):
    """Methylated calls and all calls."""
    counts = defaultdict(lambda: np.zeros(2, int))
    for (_, site), probability in calls.items():
        counts[site] += probability > 0.5, 1
    return dict(counts)


def classified(pairs):
    scores, labels = map(np.array, zip(*pairs, strict=True))
    true_negatives, false_positives, _, _ = metrics.confusion_matrix(labels, scores > 0.5).ravel()
    precision, recall, f1, _ = metrics.precision_recall_fscore_support(labels, scores > 0.5, average="binary")
    return {
        "methylated": labels.sum(),
        "accuracy": metrics.accuracy_score(labels, scores > 0.5),
        "precision": precision,
        "recall": recall,
        "false_positive_rate": false_positives / (false_positives + true_negatives),
        "f1": f1,
        "average_precision": metrics.average_precision_score(labels, scores),
    }


def correlated(pairs):
    called, true = np.array(pairs).T
    return {
        "sites": len(pairs),
        "pearson_r": stats.pearsonr(called, true).statistic,
        "rmse": metrics.root_mean_squared_error(true, called),
        "mean_error": np.mean(called - true),
    }


def slow_levels(own, callers, truth, low=5, high=np.inf, keep=lambda site: True):
    """The three levels of `own` calls, as far as `callers` share them."""
    known = {
        site: modified / total for site, (modified, total) in truth.items() if total >= low and keep(site)
    }
    labels = {site: share > 0.5 for site, share in known.items() if not 0.01 < share < 0.99}
    reads = [
        (p, labels[key[1]]) for key, p in own.items() if key[1] in labels and all(key in c for c in callers)
    ]
    counts = list(map(by_site, callers))
    frequencies = {
        site: methylated / total
        for site, (methylated, total) in by_site(own).items()
        if site in known and all(other.get(site, (0, 0))[1] >= 5 for other in counts)
    }
    sites = [(share, labels[site]) for site, share in frequencies.items() if site in labels]
    usual = [(share, known[site]) for site, share in frequencies.items() if truth[site][1] <= high]
    return {
        "read_level": {"calls": len(reads)} | classified(reads),
        "site_level": {"sites": len(sites)} | classified(sites),
        "correlation": correlated(usual),
    }
