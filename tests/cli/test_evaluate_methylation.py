import gzip
import json
import re
import subprocess
import sys
from collections import Counter, defaultdict

import numpy as np
import pysam
import pytest

from hf_genome.analysis.methylation import comparison, store, windows
from hf_genome.io.transcripts import read_transcripts
from tests.analysis.methylation import samples
from tests.analysis.methylation.samples import by_site, cpg_sites, named, slow_calls, slow_levels
from tests.analysis.pileup.modbams import sam_line, write_modbam

CALLERS = "first", "second"
GTF = """##description: two transcripts, and no rows for them
chr1\tx\texon\t101\t400\t.\t+\t.\tgene_id "a"; transcript_id "a1";
chr1\tx\texon\t4001\t5200\t.\t+\t.\tgene_id "a"; transcript_id "a1";
chr1\tx\texon\t13001\t13500\t.\t-\t.\tgene_id "b"; transcript_id "b1";
chr1\tx\texon\t9001\t9900\t.\t-\t.\tgene_id "b"; transcript_id "b1";
chrUn\tx\texon\t1\t9\t.\t-\t.\tgene_id "c"; transcript_id "c1";
"""


@pytest.fixture(scope="module")
def sample(tmp_path_factory):
    sample = samples.Sample(tmp_path_factory.mktemp("sample"))
    sample.calls = [slow_calls(path, sample.genome) for path in sample.modbams]
    return sample


@pytest.fixture
def start(sample):
    return "evaluate", "methylation", "--reference", sample.reference


@pytest.fixture
def evaluate(command, start):
    return lambda *arguments: json.loads(command(*start, "--json", *arguments).out)


@pytest.fixture
def small_windows(sample, monkeypatch):
    """One of them parts a CpG, and each one's calls come in several batches."""
    for module in comparison, store, windows:
        monkeypatch.setattr(module, "WINDOW", sample.genome["chr1"].index("CG", 1200) + 1)
    monkeypatch.setattr(store, "CALLS_AT_ONCE", 300)


def check(report, caller, expected, suffix="", **place):
    place["caller"] = caller
    for level, figures in expected.items():
        [row] = [row for row in report[level + suffix] if place.items() <= row.items()]
        assert row == pytest.approx(place | figures), level


@pytest.mark.parametrize("threads", [1, 3])
def test_shared_calls_score_as_scikit_learn_and_scipy_say(sample, evaluate, small_windows, threads):
    report = evaluate(*sample.modbams, "--truth", sample.table, "--threads", threads)
    for name, own in zip(CALLERS, sample.calls, strict=True):
        check(report, name, slow_levels(own, sample.calls, sample.truth))
    shared = len(sample.calls[0].keys() & sample.calls[1].keys())
    assert [(row["calls"], row["shared"]) for row in report["calls_at_cpgs"]] == [
        (len(own), shared) for own in sample.calls
    ]
    first, second = ({s: m / n for s, (m, n) in by_site(own).items() if n >= 5} for own in sample.calls)
    between = samples.correlated([(first[site], second[site]) for site in first.keys() & second.keys()])
    check(report, "first", {"between_callers": between}, other="second")
    assert report["truth_cpg_sites"] == len(sample.truth)


def test_the_papers_filters_and_a_threshold_on_all_calls(sample, evaluate):
    options = "--paper-filters", "--all-calls", "--threshold", 0.6, "--contigs", "chr1"
    report = evaluate(*sample.modbams, "--truth", sample.table, *options)
    truth = {site: counts for site, counts in sample.truth.items() if site[0] == "chr1"}
    low, high = np.percentile([total for _, total in truth.values()], [5, 95], method="inverted_cdf")
    assert (report["min_truth_coverage"], report["max_truth_coverage"]) == (low, high) and low > 5
    for name, calls in zip(CALLERS, sample.calls, strict=True):
        own = {key: p for key, p in calls.items() if max(p, 1 - p) >= 0.6}
        check(report, name, slow_levels(own, [own], truth, low, high))


def test_combined_strands_count_a_merged_row_once(sample, evaluate, small_windows, tmp_path):
    def merged(site):
        return site[0], site[1] - (sample.genome[site[0]][site[1]] == "G")

    truth = defaultdict(lambda: np.zeros(2, int))
    for site, counts in sample.truth.items():
        truth[merged(site)] += counts
    rows = (
        f"{c}\t{at}\t{at + 1}\tm\t{n}\t.\t{at}\t{at + 1}\t0,0,0\t{n}\t0\t{m}\t{n - m}"
        for (c, at), (m, n) in truth.items()
    )
    (tmp_path / "merged.bed.gz").write_bytes(
        gzip.compress("".join(row + "\t0" * 5 + "\n" for row in rows).encode())
    )
    calls = {(read, merged(site)): p for (read, site), p in sample.calls[0].items()}
    for table in sample.table, tmp_path / "merged.bed.gz":
        report = evaluate(
            sample.modbams[0], "--truth", table, "--combine-strands", "--min-truth-coverage", 30
        )
        check(report, "first", slow_levels(calls, [calls], truth, low=30))


def test_groups_and_curves_follow_their_definitions(sample, evaluate, small_windows, tmp_path):
    files = {
        "genes.gtf": GTF,
        "islands.bed": "chr1\t6000\t7000\n",
        "repeats.tsv": "#bin\tgenoName\tgenoStart\tgenoEnd\trepName\trepClass\n"
        "1\tchr1\t0\t900\tAluY\tSINE\n1\tchr1\t2000\t3000\tLTR12\tLTR?\n"
        "1\tchr1\t4000\t5000\t(CA)n\tSimple_repeat\n",
        "regions.bed": "chr2\t100\t900\n",
        "peaks.narrowPeak": "chr1\t5000\t5300\t.\t0\t.\t1\t1\t1\t40\n"
        "chr1\t5500\t5600\t.\t0\t.\t1\t1\t1\t-1\n",
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    options = [f"--{name.partition('.')[0]}={tmp_path / name}" for name in files]
    report, calls = evaluate(sample.modbams[0], "--truth", sample.table, *options), sample.calls[0]
    counts = by_site(calls)

    def within(*spans, contig="chr1"):
        return lambda site: site[0] == contig and any(start <= site[1] < stop for start, stop in spans)

    def is_singleton(site):
        bases = sample.genome[site[0]]
        at = site[1] - (bases[site[1]] == "G")
        return bases[max(at - 10, 0) : at + 12].count("CG") == 1

    for (breakdown, group), keep in {
        ("genes", "promoter"): within((0, 2101), (11_499, 14_000)),
        ("genes", "exon"): within((4000, 5200), (9000, 9900)),
        ("genes", "intron"): within((2101, 4000), (9900, 11_499)),
        ("genes", "intergenic"): within((5200, 9000)),
        ("CpG islands", "shore"): within((4000, 6000), (7000, 9000)),
        ("CpG islands", "shelf"): within((2000, 4000), (9000, 11_000)),
        ("repeats", "LTR"): within((2000, 3000)),
        ("repeats", "other repeat"): within((4000, 5000)),
        ("regions", "outside"): lambda site: not within((100, 900), contig="chr2")(site),
        ("CpG neighbours", "singleton"): is_singleton,
        ("GC content", "60%"): lambda s: (
            sum(b in "CG" for b in sample.genome[s[0]][s[1] // 5 * 5 :][:5]) == 3
        ),
        ("coverage", "5-9"): lambda site: counts.get(site, (0, 0))[1] < 10,
    }.items():
        expected = slow_levels(calls, [calls], sample.truth, keep=keep)
        if breakdown == "coverage":
            del expected["read_level"]
        check(report, "first", expected, "_by_group", breakdown=breakdown, group=group)

    curves, sources = report["curves"], {"first": (counts, 3), "truth": (sample.truth, 5)}
    bins = defaultdict(list)
    for name, size, anchors in ("TSS", 50, [(100, 1), (13_499, -1)]), ("peaks", 125, [(5040, 1), (5550, 1)]):
        for source, (sites, lowest) in sources.items():
            for (contig, at), (methylated, total) in sites.items():
                for distance in (
                    ((at - centre) * sign + size // 2) // size * size for centre, sign in anchors
                ):
                    if contig == "chr1" and total >= lowest and abs(distance) <= 2000:
                        bins[name, source, distance].append(methylated / total)
    found = {
        (row["profile"], row["source"], row["distance"]): row["mean_frequency"] for row in curves["profiles"]
    }
    assert found == pytest.approx({key: np.mean(shares) for key, shares in bins.items()})

    every_site = cpg_sites(sample.genome)
    for row in curves["coverage"]:
        totals = np.array([sources[row["source"]][0].get(site, (0, 0))[1] for site in every_site])
        assert row["share"] == pytest.approx(np.mean(totals >= row["coverage"]))
    assert sum(row["sites"] for row in curves["density"]) == report["correlation"][0]["sites"]
    [half] = [row for row in curves["precision_recall"] if row["threshold"] == 0.5]
    assert all(half[key] == pytest.approx(report["read_level"][0][key]) for key in ("precision", "recall"))

    def state(methylated, total):
        return "uncalled" if total < 5 else "methylated" if methylated / total > 0.5 else "unmethylated"

    states = Counter(
        tuple(state(*own.get(site, (0, 0))) for own in (sample.truth, counts)) for site in every_site
    )
    assert states == {
        (row["truth"], key): row[key] for row in report["site_states"] for key in comparison.STATES
    }


def test_gff3_gives_the_transcripts_of_gtf(tmp_path):
    rows = re.sub(r'gene_id .*transcript_id "(.*)";', r"ID=e;Parent=\1;transcript=x", GTF)
    (tmp_path / "genes.gff3").write_text(f"chr1\tx\tgene\t1\t9\t.\t+\t.\tID=g\n{rows}##FASTA\n>chr1\nAC\n")
    (tmp_path / "genes.gtf").write_text(GTF.replace("\t13001", "\t1.3001e+04"), newline="\r\n")
    for path in tmp_path.iterdir():
        found = [(own.first_base, own.span) for own in read_transcripts(path, {"chr1": 14_000})]
        assert found == [(100, (100, 5200)), (13_499, (9000, 13_500))]


def test_controls_label_every_call(sample, evaluate):
    first, second = sample.modbams
    report = evaluate("--methylated", first, "--unmethylated", second, "--name", "ours")
    pairs = [(p, label) for label, calls in zip((1, 0), sample.calls, strict=True) for p in calls.values()]
    check(report, "ours", {"read_level": {"calls": len(pairs)} | samples.classified(pairs)})
    [row] = evaluate("--unmethylated", second)["read_level"]
    assert row["false_positive_rate"] == report["read_level"][0]["false_positive_rate"]
    assert row["recall"] is row["average_precision"] is None


def test_real_calls_agree_with_modkits_pileup_of_them(command, shared):
    folder = shared / "data/research_only/modbam"
    arguments = (
        "evaluate",
        "methylation",
        folder / "bc_anchored_10_reads.sorted.bam",
        "--json",
        "--pool-barcodes",
    )
    arguments += (
        "--reference",
        folder / "CGI_ladder_3.6kb_ref.fa",
        "--min-coverage",
        1,
        "--min-truth-coverage",
        1,
    )
    report = json.loads(
        command(*arguments, "--truth", folder / "bc_anchored_10_reads_nofilt_cg_motif.bed").out
    )
    rows = [
        line.split()
        for line in (folder / "bc_anchored_10_reads_nofilt_cg_motif.bed").read_text().splitlines()
    ]
    assert report["calls_at_cpgs"][0]["calls"] == sum(int(row[9]) for row in rows if row[3] == "m")
    assert report["correlation"][0]["rmse"] < 0.05  # modkit takes the likeliest of three states.


def test_barcodes_and_duplex_parents_are_not_counted_unnoticed(command, refused, tmp_path):
    reference = samples.write_genome(tmp_path / "genome.fa", {"chr1": "CG" * 5})
    tags = [["BC:Z:one", "dx:i:1"], ["BC:Z:one", "dx:i:-1"], ["BC:Z:two"], ["BC:Z:two"]]
    lines = [named(str(n), sam_line("CGCG", "C+m?,0;", [250], *own)) for n, own in enumerate(tags)]
    lines += [sam_line("CA", "A+a?,0;", [9], "BC:Z:two"), sam_line("CG", "C+m?,0,0;", [9, 9], "BC:Z:two")]
    modbam = write_modbam(tmp_path / "calls.sam", lines, {"chr1": 10})
    arguments = "evaluate", "methylation", "--reference", reference, "--methylated", modbam, "--json"
    refused("several barcodes, such as 'one' and 'two'", *arguments)
    refused("another barcode: 6.*Check --barcode", *arguments, "--barcode", "three")
    assert json.loads(command(*arguments, "--barcode", "two").out)["read_level"][0]["calls"] == 2
    report = json.loads(command(*arguments, "--pool-barcodes").out)
    assert report["read_level"][0]["calls"] == 3 and "Lower --min-coverage" in report["warnings"][0]
    assert report["inputs"][0]["records_skipped"] == {
        "duplex parent": 1,
        "no 5mC in MM": 1,
        "malformed tags": 1,
    }


def test_mistakes_are_named(sample, start, refused, tmp_path):
    def table(change):
        return "--truth", samples.write_coverage(
            tmp_path / "truth.cov", dict(map(change, sample.truth.items()))
        )

    first, second = sample.modbams
    for shift, remedy in (1, "subtracting"), (-1, "adding"):
        moved = table(lambda item, shift=shift: ((item[0][0], max(item[0][1] + shift, 0)), item[1]))
        refused(f"off by one.*{remedy} 1", *start, first, *moved, "-o", tmp_path / "report.html")
    refused("contig '1' where .* has 'chr1'", *start, first, *table(lambda i: ((i[0][0][3:], i[0][1]), i[1])))
    refused("Lower --min-truth-coverage", *start, first, *table(lambda item: (item[0], (1, 1))))
    (tmp_path / "joined.cov").write_text((tmp_path / "truth.cov").read_text() + sample.table.read_text())
    refused("rows that disagree", *start, first, "--truth", tmp_path / "joined.cov")

    start = *start, "--truth", sample.table
    renamed = write_modbam(tmp_path / "renamed.bam", [], {"1": 14_000})
    refused("lacks contig 1 of .*chr1 for 1", *start, renamed)
    untagged = write_modbam(tmp_path / "untagged.bam", [sam_line("CG", None, None)], {"chr1": 14_000})
    refused("no MM tag: 1.*call-methylation", *start, untagged)
    with pysam.AlignmentFile(second) as records:
        lines = [f"other{record.to_string()}" for record in records]
    others = write_modbam(tmp_path / "others.bam", lines, {"chr1": 14_000, "chr2": 1500})
    refused("no read has a call at the same site.*--all-calls", *start, first, others)
    for message, text in {
        "line 2 is on contig 1, .* chr1 for 1": GTF.replace("chr1", "1"),
        "line 3 runs from '4.0E\\+03'": GTF.replace("4001", "4.0E+03"),
        "line 4 ends at 23,500, past the end": GTF.replace("13500", "23500"),
        "has no exon or CDS row": "chr1\t0\t100\n",
    }.items():
        (tmp_path / "genes.gtf").write_text(text)
        refused(message, *start, first, "--genes", tmp_path / "genes.gtf")
    refused("either modBAMs and --truth, or controls", *start, first, "--methylated", second)
    refused("--name once for each of the 2", *start, first, second, "--name", "a", "--name", "a")
    refused("--contigs is on contig 2, .* chr2 for 2", *start, first, "--contigs", "chr1, 2")
    refused("already an input", *start, first, "-o", tmp_path / "report.html", "-o", sample.table)


def test_it_needs_no_torch_and_prints_its_tables(sample, start, tmp_path):
    script = "import sys; sys.modules['torch'] = None; from hf_genome.cli.main import main; main()"
    line = sys.executable, "-c", script, *start, *sample.modbams, "--truth", sample.table
    output = subprocess.run(
        [*line, "-o", tmp_path / "report.html"], capture_output=True, text=True, check=True
    )
    rows = [line.split()[:4] for line in output.stdout.splitlines()]
    assert ["caller", "calls", "methylated", "accuracy"] in rows and not output.stderr
    assert (tmp_path / "report.html").read_text().count("<img") == 7
