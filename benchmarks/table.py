"""Prints benchmark results as a Markdown table."""

import importlib.metadata
import platform
from collections.abc import Iterable

import torch


def row(job: str, baseline: str, unit: str, baseline_rate: float, rate: float) -> dict:
    return {"job": job, "baseline": baseline, "unit": unit, "baseline_rate": baseline_rate, "rate": rate}


def table(rows: Iterable[dict]) -> str:
    lines = ["| job | baseline | unit | baseline | ours | ratio |", "|---|---|---|--:|--:|--:|"]
    for entry in rows:
        rates = " | ".join(f"{float(f'{entry[key]:.3g}'):,.10g}" for key in ("baseline_rate", "rate"))
        ratio = entry["rate"] / entry["baseline_rate"]
        lines.append(f"| {entry['job']} | {entry['baseline']} | {entry['unit']} | {rates} | {ratio:.1f}x |")
    return "\n".join(lines)


def machine() -> str:
    card = f"{torch.cuda.get_device_name()}, " if torch.cuda.is_available() else ""
    versions = ", ".join(
        f"{name} {importlib.metadata.version(name)}" for name in ("torch", "triton", "numba")
    )
    cores = f"{torch.get_num_threads()} threads ({torch.backends.cpu.get_cpu_capability()})"
    return f"{card}{cores}, Python {platform.python_version()}, {versions}"
