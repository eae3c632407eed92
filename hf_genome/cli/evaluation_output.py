"""Where an evaluation's report goes: text, JSON and HTML."""

import dataclasses
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any

import typer

from hf_genome.cli import options

ReportFiles = Annotated[
    list[Path] | None,
    typer.Option(
        "--output",
        "-o",
        help="A .html page of plots, .json, or text. Repeatable. [default: standard output]",
    ),
]


class EvaluationOutput:
    """Making one checks the names."""

    def __init__(self, outputs: list[Path] | None, as_json: bool, inputs: Iterable[Path | None]) -> None:
        from hf_genome.io.output import refuse_overwriting

        self._pages = [path for path in outputs or () if path.suffix.lower() == ".html"]
        self._texts = [path for path in outputs or () if path not in self._pages] or [None]
        self._as_json = as_json
        refuse_overwriting([*self._texts, *self._pages], inputs)

    def write(self, report: dict[str, Any], kind: str) -> None:
        """The figures come first, if need be on standard output, so that no failure to draw can lose them."""
        from hf_genome.cli.reports import write_report

        for path in self._texts:
            write_report(report, path, self._as_json)
        for path in self._pages:
            from hf_genome.analysis.report.accuracy_pages import basecalls_page, consensus_page
            from hf_genome.analysis.report.methylation_page import methylation_page

            makers = {
                "basecalls": basecalls_page,
                "consensus": consensus_page,
                "methylation": methylation_page,
            }
            page = makers[kind](report)
            dataclasses.replace(page, facts={"command": options.command_line(), **page.facts}).save(path)
