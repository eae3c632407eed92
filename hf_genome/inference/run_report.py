"""report.html, drawn once a run's results are in place, so that nothing that happens here can cost them."""

import json
import logging
import shlex
from pathlib import Path

from hf_genome.errors import InputError, brief_cause
from hf_genome.inference.run_results import CALLS, REPORT, SUMMARY
from hf_genome.inference.shards import Shard

logger = logging.getLogger(__name__)


def write_run_report(folder: Path, plots: Path | None = None) -> None:
    if not (folder / SUMMARY).is_file():
        raise InputError(f"{folder}: has no {SUMMARY}. Give the folder of a finished `hf-genome run`.")

    from hf_genome.analysis.report.run_page import run_page

    page = run_page(folder / SUMMARY, folder / CALLS)
    page.save(folder / REPORT)
    if plots:
        page.save_sections(plots)


def add_run_report(folder: Path) -> None:
    """Only if `folder` holds a whole, finished run that has no report yet.

    A failure is only a warning, since a workflow engine discards the results of a command that fails.
    """
    try:
        is_due = (folder / SUMMARY).is_file() and not (folder / REPORT).exists()
        if is_due and Shard.parse(json.loads((folder / SUMMARY).read_bytes())["shard"]).is_whole:
            write_run_report(folder)
    except Exception as error:
        logger.warning(
            "Warning: %s could not be drawn (%s: %s). The results are complete. To try again: %s",
            *(REPORT, type(error).__name__, brief_cause(error)),
            shlex.join(["hf-genome", "plot", "run", str(folder)]),
        )
