"""What `--lm run` gains at each coverage, and what it costs rare alleles and reads that overlap nothing.

python -m benchmarks.run_model ../shared --model bonito-v2 [--parts coverage alleles alone limit]
"""

import resource
from unittest import mock

import numpy as np

from benchmarks.fusion_inputs import ReadSet, decoded, parser
from hf_genome.dna import decode, encode
from hf_genome.inference.fusion_options import FusionOptions
from hf_genome.inference.two_pass import TwoPass
from hf_genome.models.language_model import run_model

RUN = FusionOptions("run")
SITE_SPACING = 150
INSERTION, DELETION = 1, 2


def first_hits(read_set, calls):
    return [next(iter(read_set.reference.align(call.sequence)), None) for call in calls]


def coverage(hits):
    """The median depth under the aligned bases. Each set lies on one contig."""
    spans = np.array([(hit.r_st, hit.r_en) for hit in hits if hit])
    depth = np.zeros(spans.max(), int)
    for start, stop in spans:
        depth[start:stop] += 1
    return float(np.median(np.repeat(depth, depth)))


def subsets(read_set, parts):
    """All reads, dealt at random into so many runs, and those runs' mean coverage."""
    order = np.random.default_rng(0).permutation(len(read_set.reads))
    runs = [[read_set.reads[at] for at in order[part::parts]] for part in range(parts)]
    return runs, np.mean([coverage(first_hits(read_set, decoded(run)[0])) for run in runs])


def by_coverage(arguments):
    print("| reads | coverage | no model | run model | quality gap |\n|---|--:|--:|--:|--:|")
    read_set = ReadSet("r9_lambda", arguments)
    plain = read_set.accuracy(decoded(read_set.reads)[0]).report()
    for parts in 8, 4, 2, 1:
        runs, depth = subsets(read_set, parts)
        report = read_set.accuracy([call for run in runs for call in decoded(run, RUN.load())[0]]).report()
        print(
            f"| {read_set.name} | {depth:.1f} | {plain['median_identity']:.4f} | "
            f"{report['median_identity']:.4f} | {report['median_quality_gap']:+.1f} |"
        )


def sites(read_set, call):
    """For each site that the read spans: its place in the read or -1, its true base, and the other allele."""
    [hit] = first_hits(read_set, [call])
    if hit is None:
        return np.empty((3, 0), int)
    lengths, kinds = np.array(hit.cigar).T
    columns = np.repeat(kinds, lengths)
    on_read, on_reference = (np.cumsum(columns != gap) - 1 for gap in (DELETION, INSERTION))
    on_read = hit.q_st + on_read if hit.strand > 0 else hit.q_en - 1 - on_read
    is_site = (columns != INSERTION) & ((hit.r_st + on_reference) % SITE_SPACING == 0)
    true = encode(read_set.reference.span(hit))[on_reference[is_site]].astype(int)
    alleles = np.stack([true, (true + 1 + (hit.r_st + on_reference[is_site]) // SITE_SPACING % 3) % 4])
    return np.vstack(
        [np.where(columns == DELETION, -1, on_read)[is_site], alleles if hit.strand > 0 else 3 - alleles]
    )


class ChangedAlleles(TwoPass):
    """Counts first calls in which each site keeps its true base only with the chance `share`."""

    def __init__(self, options, read_set, share):
        super().__init__(options)
        self.read_set, self.share = read_set, share

    def _first_pass(self, batch, lanes):
        [first] = super()._first_pass(batch, lanes)
        call, codes = first.call, encode(first.call.sequence).copy()
        places, _, others = sites(self.read_set, call)
        is_changed = (places >= 0) & (np.random.default_rng(call.samples).random(len(places)) >= self.share)
        codes[places[is_changed]] = others[is_changed]
        call.unchanged, call.sequence = call.sequence, decode(codes)
        return [first]

    def _second_pass(self, batch, model):
        changed = batch[0].call.sequence
        [call] = super()._second_pass(batch, model)
        if call.sequence is changed:  # It overlapped nothing, and so kept its first call.
            call.sequence = call.unchanged
        return [call]


def retention(read_set, calls):
    kept = []
    for call in calls:
        places, true, _ = sites(read_set, call)
        kept.append((places >= 0) & (encode(call.sequence)[places] == true))
    return np.concatenate(kept).mean()


def alleles(arguments):
    read_set = ReadSet("r9_ecoli_f5c", arguments)
    print(f"With no model, {retention(read_set, decoded(read_set.reads)[0]):.3f} of sites keep their base.")
    print("| coverage | alpha | identity | 50% | 10% | 0% |\n|--:|--:|--:|--:|--:|--:|")
    full = subsets(read_set, 1)[1]
    for parts, alpha in (1, 1.0), (1, None), (round(full / 10), None), (round(full / 5), None):
        (runs, depth), options = subsets(read_set, parts), FusionOptions("run", alpha)
        calls = [call for run in runs for call in decoded(run, options.load())[0]]
        identity = read_set.accuracy(calls).report()["median_identity"]
        cells = [f"{depth:.1f}", str(alpha or "default"), f"{identity:.4f}"]
        for share in 0.5, 0.1, 0.0:
            calls = [
                call for run in runs for call in decoded(run, ChangedAlleles(options, read_set, share))[0]
            ]
            cells.append(f"{retention(read_set, calls):.3f}")
        print(f"| {' | '.join(cells)} |", flush=True)


class FirstOnly(TwoPass):
    def _second_pass(self, batch, model):
        return super()._second_pass(batch, model) if batch[0].number == 0 else [None]


def alone(arguments):
    """Each tenth E. coli read on its own, among all the human reads."""
    read_set, others = ReadSet("r9_ecoli_f5c", arguments), ReadSet("r9_human_rfc1", arguments).reads
    reads, same = read_set.reads[::10], 0
    for read, plain in zip(reads, decoded(reads)[0], strict=True):
        same += decoded([read, *others], FirstOnly(RUN))[0][0].sequence == plain.sequence
    print(f"{same} of {len(reads)} reads that overlap nothing have exactly their plain call.")


def limit(arguments):
    """The lambda reads in a full table. Random sequence stands for the rest of a 100 Mb genome's reads."""

    class Crowded(run_model.RunModel):
        def __init__(self, bases, memory_bytes):
            super().__init__(run_model.capacity(memory_bytes), memory_bytes)
            self.random, self.filler = np.random.default_rng(0), run_model.capacity(memory_bytes) / bases - 1

        def add(self, number, barcode, codes, grades):
            super().add(number, barcode, codes, grades)
            other = self.random.integers(4, size=int(len(codes) * self.filler), dtype=np.uint8)
            super().add(number + 1, barcode, other, np.full_like(other, 3))

    read_set = ReadSet("r9_lambda", arguments)
    with mock.patch("hf_genome.inference.two_pass.RunModel", Crowded):
        calls, seconds = decoded(read_set.reads, RUN.load())
    print(
        f"Among {run_model.capacity(RUN.memory_bytes):,} bases, median identity is "
        f"{read_set.accuracy(calls).report()['median_identity']:.4f}. That took {seconds:.0f} CPU seconds "
        f"and {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6:.1f} GB."
    )


PARTS = {"coverage": by_coverage, "alleles": alleles, "alone": alone, "limit": limit}

if __name__ == "__main__":
    own = parser(__doc__)
    own.add_argument("--parts", nargs="+", default=list(PARTS)[:3], choices=PARTS)
    arguments = own.parse_args()
    for part in arguments.parts:
        PARTS[part](arguments)
