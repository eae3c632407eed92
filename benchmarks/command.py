"""Times a run of the command line, or of any Python program."""

import re
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

_MEASURING = """import resource, subprocess, sys
code, usage = subprocess.call(sys.argv[1:]), resource.getrusage(resource.RUSAGE_CHILDREN)
print(f"\\n{usage.ru_utime + usage.ru_stime} {usage.ru_maxrss}", file=sys.stderr)
sys.exit(code)"""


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


class Process(NamedTuple):
    code: int
    errors: str
    cpu_seconds: float
    peak_megabytes: float


def run_python(*arguments: object, **options: object) -> Process:
    """Start-up counts. A small process in between keeps the caller's memory out of the peak."""
    line = [sys.executable, "-S", "-c", _MEASURING, sys.executable, *map(str, arguments)]
    result = subprocess.run(line, stderr=subprocess.PIPE, text=True, **options)
    errors, _, usage = result.stderr.rstrip().rpartition("\n")
    seconds, peak = map(float, usage.split())
    return Process(
        result.returncode, errors.rstrip(), seconds, peak / (1e6 if sys.platform == "darwin" else 1e3)
    )


def cost(*arguments: object, **options: object) -> Process:
    """As `run_python`, for a run that must succeed and whose output is not wanted."""
    process = run_python(*arguments, stdout=subprocess.DEVNULL, **options)
    if process.code:
        raise RuntimeError(process.errors)
    return process


def command_cost(*arguments: object) -> str:
    process = cost("-m", "hf_genome", *arguments)
    return f"{process.cpu_seconds:.1f} CPU s, {process.peak_megabytes:.0f} MB"
