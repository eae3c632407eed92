"""The header lines and record tags that Dorado writes, so that tools made for its output read ours."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime

from hf_genome import __version__
from hf_genome.signals.basecall import Basecall
from hf_genome.signals.read import RunInfo

Tag = tuple[str, str | int | float, str]  # Name, value and SAM type.

_UNPRINTABLE = re.compile(r"[^ -~]")
_NOT_IN_A_NAME = re.compile(r"[^!-?A-~]")


def printable(text: str) -> str:
    """Escape whatever could end a field or a line, and whatever else SAM forbids."""
    return _UNPRINTABLE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def read_name(read_id: str) -> str:
    return _NOT_IN_A_NAME.sub("_", read_id)[:254]


@dataclass(frozen=True)
class Provenance:
    """What made the calls. `groups` has each run and barcode among the reads."""

    model: str
    description: str
    command: str
    groups: Iterable[tuple[RunInfo, str]]
    language_model: str = ""

    def read_group(self, run: RunInfo, barcode: str) -> str:
        return read_name("_".join(filter(None, (run.run_id or "unknown", self.model, barcode))))

    def header(self, contigs: Mapping[str, int]) -> str:
        read_groups = {self.read_group(*group): group for group in self.groups}
        program = {"ID": "basecaller", "PN": "hf-genome", "VN": __version__, "DS": self.description}
        lines = [
            header_line("HD", {"VN": "1.6", "SO": "unknown"}),
            *(f"@SQ\tSN:{name}\tLN:{length}\n" for name, length in contigs.items()),
            *(
                header_line("RG", {"ID": name, **self._group_fields(*group)})
                for name, group in read_groups.items()
            ),
            header_line("PG", {**program, "CL": self.command}),  # pysam reads CL to the end of the line.
        ]
        return "".join(lines)

    def tags(self, call: Basecall) -> list[Tag]:
        """All but the move table. A fact that the file lacks, or a number too large for BAM, has no tag."""
        info = call.info
        shift, scale = call.scaling or (None, None)
        tags = [
            ("qs", call.mean_quality, "f"),
            ("du", call.seconds, "f"),
            ("ns", call.samples, "i"),
            ("ts", 0, "i"),
            ("mx", info.mux, "i"),
            ("ch", info.channel, "i"),
            ("st", _timestamp(info.start_time), "Z"),
            ("rn", info.read_number, "i"),
            ("fn", printable(info.path.name) if info.path else None, "Z"),
            ("sm", shift, "f"),
            ("sd", scale, "f"),
            ("sv", "quantile" if call.normalisation == "quantile" else "med_mad", "Z"),
            ("dx", 0, "i"),
            ("RG", self.read_group(info.run, info.barcode), "Z"),
            ("BC", info.barcode, "Z"),
            ("lm", printable(self.language_model), "Z"),  # Ours: FASTQ has no other header to say so in.
        ]
        return [
            (name, value, kind)
            for name, value, kind in tags
            if value is not None and value != "" and not (isinstance(value, int) and value >= 2**31)
        ]

    def _group_fields(self, run: RunInfo, barcode: str) -> dict[str, str]:
        return {
            "PU": run.flow_cell_id,
            "PM": run.device,
            "DT": _timestamp(run.start_time),
            "PL": "ONT",
            "DS": f"basecall_model={read_name(self.model)} runid={read_name(run.run_id or 'unknown')}",
            "LB": run.sample_id,
            "SM": barcode or run.sample_id,  # Tools pool read groups that share a sample name.
        }


def header_line(kind: str, fields: Mapping[str, str]) -> str:
    return (
        "\t".join([f"@{kind}", *(f"{key}:{printable(value)}" for key, value in fields.items() if value)])
        + "\n"
    )


def _timestamp(time: datetime | None) -> str:
    return "" if time is None else time.isoformat(timespec="milliseconds")
