import csv

import pysam
from hypothesis import given
from hypothesis import strategies as st

from hf_genome.io.intervals import read_intervals

LENGTHS = {"chr1": 10**9, "2": 10**9, "chrUn_x:1-2": 10**9}
POSITIONS = st.integers(0, 30) | st.integers(0, 10**8) | st.integers(1, 9).map(lambda digit: digit * 10**5)
SPELLINGS = [str, "{:,}".format, "{}.0".format, lambda number: f"{number:.8e}"]


@given(
    st.lists(
        st.tuples(st.sampled_from(list(LENGTHS)), POSITIONS, st.integers(1, 5000), st.sampled_from("+-.")),
        min_size=1,
        max_size=5,
    ),
    st.sampled_from([3, 6, 10]),
    st.sampled_from("\t,;"),
    st.sampled_from(SPELLINGS),
    st.sampled_from([[], [["track name=peaks"]], [["My peaks"], []]]),
)
def test_bed_however_it_is_saved_reads_as_htslib_reads_the_clean_file(
    tmp_path_factory, rows, columns, separator, spell, title
):
    def cells(number):
        return [
            [contig, number(start), number(start + size), "peak", 0, strand, 1, 2, 3, size // 3][:columns]
            for contig, start, size, strand in rows
        ]

    folder = tmp_path_factory.mktemp("bed")
    (folder / "clean.bed").write_text("".join("\t".join(map(str, row)) + "\n" for row in cells(str)))
    with (folder / "saved.bed").open("w", newline="", encoding="utf-8-sig") as file:
        csv.writer(file, delimiter=separator).writerows([*title, *cells(spell)])
    with (folder / "clean.bed").open() as file:
        expected = [
            (
                *(row.contig, row.start, row.end, row.strand if columns > 3 else "."),
                row.start + int(row[9]) if columns == 10 else None,
            )
            for row in pysam.tabix_iterator(file, pysam.asBed())
        ]
    found = read_intervals(folder / "saved.bed", LENGTHS)
    assert [(row.contig, row.start, row.stop, row.strand, row.summit) for row in found] == expected


def test_ucscs_downloads_have_no_header_and_numbers_before_the_contig(tmp_path):
    for line in (
        "585\t463\t13\t6\t17\tchr1\t100\t468\t-9\t+\tAluY\tSINE\tAlu\t1\t471\t0\t1",
        "585\tchr1\t100\t468\tCpG: 111\t368\t111\t731\t22.2\t73\t0.85",
    ):
        (tmp_path / "table.txt").write_text(f"{line}\n{line}\n")
        rows = list(read_intervals(tmp_path / "table.txt", LENGTHS))
        assert [row[:4] for row in rows] == [(number, "chr1", 100, 468) for number in (1, 2)]
        assert list(rows[0].cells.values()) == line.split("\t")
