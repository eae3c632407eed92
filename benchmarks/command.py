"""Times a run of the command line."""

import re
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple


class CommandRun(NamedTuple):
    """`rate` is the closing line's. Start-up is the rest of the wall time: imports, loading and exit."""

    rate: float
    start_up_seconds: float


def time_command(*arguments: str | Path) -> CommandRun:
    start = time.perf_counter()
    result = subprocess.run([sys.executable, "-m", "hf_genome", *arguments], capture_output=True, text=True)
    wall = time.perf_counter() - start
    found = re.search(r"in ([\d.]+) s, ([\d,]+) \w+/s", result.stderr)
    if result.returncode or not found or "failed its check" in result.stderr:
        raise RuntimeError(result.stderr)
    return CommandRun(int(found[2].replace(",", "")), wall - float(found[1]))
