"""`hf-genome inspect`."""

from hf_genome.cli import options


def inspect(reads: options.Reads, as_json: options.Json = False) -> None:
    """Say what a run holds and which model fits it."""
    from hf_genome.analysis.run_overview import overview
    from hf_genome.cli.reports import write_report
    from hf_genome.io.signal_files import find_signal_files

    write_report(overview(find_signal_files(reads)), None, as_json)
