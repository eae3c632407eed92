import pytest

from benchmarks.inputs import simulated_signal, write_pod5
from hf_genome.analysis import run_overview
from hf_genome.analysis.bam_overview import bam_overview
from hf_genome.io.signal_files import find_signal_files


@pytest.mark.parametrize(
    ("name", "reads", "samples", "chemistry", "advice"),
    [
        ("r9_lambda", 50, 4.0e6, "r9.4.1", "palamut-small (the default). Stronger: Bonito v2"),
        ("r9_ecoli_f5c", 112, 5.5e6, None, "--chemistry"),
        ("r10_4khz_human_wga", 27, 1.9e6, "r10.4.1", "no published QuartzNet"),
    ],
)
def test_real_runs(shared, monkeypatch, name, reads, samples, chemistry, advice):
    monkeypatch.setattr(run_overview, "SURVEY_SECONDS", 600)
    monkeypatch.setattr(run_overview, "READING_SECONDS", 600)
    report = run_overview.overview(find_signal_files(shared / "data/nanopore" / name))
    assert (report["reads"], report["samples"]) == (reads, pytest.approx(samples, rel=0.03))
    assert not report["samples_are_estimated"]
    assert {run["chemistry"] for run in report["runs"]} == {chemistry}
    assert advice in report["runs"][0]["model"]
    assert ("rockfish-small" in report["runs"][0]["methylation_model"]) == name.startswith("r9")
    assert ("expected_time" in report) == name.startswith("r9")


def test_counts_are_scaled_up_and_marked_when_time_runs_out(tmp_path, monkeypatch):
    for number in range(5):
        write_pod5(tmp_path / f"{number}.pod5", [simulated_signal(1000)] * 4, first_id=4 * number)
    monkeypatch.setattr(run_overview, "SURVEY_SECONDS", -1)
    monkeypatch.setattr(run_overview, "READING_SECONDS", -1)
    report = run_overview.overview(find_signal_files(tmp_path))
    assert (report["files_surveyed"], report["reads"], report["samples"]) == (1, 20, 20_000)
    assert report["reads_are_estimated"] and report["samples_are_estimated"]


def test_a_bam_is_checked_against_its_signal_and_reference(shared, tmp_path):
    folder = shared / "data/research_only/r10_4khz_remora_5mc"
    (tmp_path / "other.fa").write_text(">13\nACGT\n")
    own = bam_overview(folder / "mod_mappings.bam", find_signal_files(folder), tmp_path / "other.fa")
    assert (own["reads_sampled"], own["mapped_reads"], own["strides"]) == (14, 14, [5])
    assert own["share_in_the_signal_files"] == own["share_with_usable_moves"] == 1
    assert "it has 13 for chr13" in own["reference"]
    split = bam_overview(shared / "data/formats/dorado_split_reads.bam", find_signal_files(folder), None)
    assert (split["split_reads"], split["share_in_the_signal_files"]) == (83, 0)
    assert split["models"] == ["dna_r10.4.1_e8.2_400bps_hac@v4.3.0"]
    bare = bam_overview(shared / "data/nanopore/r9_human_rfc1/basecalls_hg38.sam", [], None)
    assert bare["unusable_moves"] == {"no move table": bare["reads_sampled"]}


def test_the_expected_time_follows_the_samples_and_the_cpgs(tmp_path):
    files = find_signal_files(write_pod5(tmp_path / "reads.pod5", [simulated_signal(4000)] * 2))
    human, rich = (run_overview.overview(files, share)["expected_time"] for share in (None, 0.1))
    assert [row["work"] for row in human] == ["8,000 samples", "9 CpGs, if human", "9 CpGs, if human"]
    ratios = [own["core_hours"] / other["core_hours"] for own, other in zip(rich, human, strict=True)]
    assert ratios == pytest.approx([1, 10, 10])
