import pytest

from hf_genome.errors import InputError
from hf_genome.signals.chemistry import check_run, detect_chemistry, parse_chemistry
from hf_genome.signals.read import RunInfo


@pytest.mark.parametrize(
    ("flow_cell", "kit", "expected"),
    [
        ("FLO-MIN106D", "", "r9.4.1"),
        ("flo-flg001", "sqk-lsk109", "r9.4.1"),
        ("FLO-PRO002M", "sqk-lsk112", "r9.4.1"),
        ("", "sqk-lsk108", "r9.4.1"),
        ("FLO-MIN104", "", "r9"),
        ("FLO-MIN1101", "sqk-lsk109", "r10"),
        ("FLO-MIN111", "sqk-lsk109", "r10.3"),
        ("FLO-PRO112", "sqk-q20ea", "r10.4"),
        ("FLO-PRO114M", "", "r10.4.1"),
        ("", "SQK-NBD114-24", "r10.4.1"),
        ("FLO-MIN106", "sqk-rna002", "rna"),
        ("FLO-PRO004RA", "", "rna"),
        ("", "", None),
        ("", "sqk-lsk112", None),
        ("FLO-NEW999", "sqk-lsk109", None),
    ],
)
def test_detection(flow_cell, kit, expected):
    assert detect_chemistry(RunInfo(flow_cell_product=flow_cell, kit=kit)) == expected


def test_the_users_word_overrides_the_chemistry_but_not_the_sample_rate():
    check_run(RunInfo(sample_rate=4000, flow_cell_product="FLO-MIN114"), "file", "r9.4.1", "r9.4.1", 4000)
    with pytest.raises(InputError, match="5000 Hz"):
        check_run(RunInfo(sample_rate=5000), "file", "r9.4.1", "r9.4.1", 4000)
    with pytest.raises(InputError, match=r"R10\.4\.1 \(as --chemistry says\)"):
        check_run(
            RunInfo(sample_rate=4000, flow_cell_product="FLO-MIN106"), "file", "r10.4.1", "r9.4.1", 4000
        )


def test_names_are_forgiving_of_case_but_not_of_mistakes():
    assert parse_chemistry("R9.4") == "r9.4.1"
    with pytest.raises(InputError, match="unknown chemistry"):
        parse_chemistry("r94")
