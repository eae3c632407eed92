"""Where an evaluation's report goes: text, JSON and HTML."""

import dataclasses
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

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

    def __init__(
        self,
        outputs: list[Path] | None,
        as_json: bool,
        plots: Path | None,
        calls: Sequence[Path],
        other_inputs: Iterable[Path | None],
    ) -> None:
        from hf_genome.io.output import refuse_overwriting

        self._pages = [path for path in outputs or () if path.suffix.lower() == ".html"]
        self._texts: list[Path | None] = [path for path in outputs or () if path not in self._pages]
        self._texts = self._texts or [None]
        self._as_json, self._plots, self._calls = as_json, plots, calls
        refuse_overwriting([*self._texts, *self._pages], [*calls, *other_inputs])

    def write(self, report: dict[str, Any], kind: str) -> None:
        """The figures come first, if need be on standard output, so that no failure to draw can lose them."""
        from hf_genome.cli.reports import made_by, write_report

        report = made_by(self._calls) | report
        for path in self._texts:
            write_report(report, path, self._as_json)
        if self._pages or self._plots:
            self._draw(report, kind)

    def _draw(self, report: dict[str, Any], kind: str) -> None:
        from hf_genome.analysis.report.accuracy_pages import basecalls_page, consensus_page
        from hf_genome.analysis.report.methylation_page import methylation_page
        from hf_genome.io.origin import SIMULATED_WARNING

        makers = {"basecalls": basecalls_page, "consensus": consensus_page, "methylation": methylation_page}
        page = makers[kind](report)
        if report.get("simulated_reads"):
            page = dataclasses.replace(page, warnings=[SIMULATED_WARNING, *page.warnings])
        for path in self._pages:
            page.save(path)
        if self._plots:
            page.save_sections(self._plots)
