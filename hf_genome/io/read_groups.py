"""The samples and barcodes that a SAM header's read groups name."""

import re

_BARCODE_NAME = re.compile(r"barcode\d+$")


def header_fields(header: str, kind: str) -> list[dict[str, str]]:
    """The fields of each line of one kind. pysam's own parser refuses a whole header for one odd field."""
    lines = (line.split("\t") for line in header.splitlines())
    return [{field[:2]: field[3:] for field in fields} for start, *fields in lines if start == kind]


class ReadGroups:
    def __init__(self, header: str) -> None:
        groups = header_fields(header, "@RG")
        self._groups = {group.get("ID"): group for group in groups}
        self.samples = {
            group["SM"] for group in groups if "SM" in group and not _BARCODE_NAME.search(group["SM"])
        }

    def barcode(self, group_id: str) -> str:
        """Dorado names it in the group's SM or at the end of its ID. BC has its bases. Empty if unknown."""
        group = self._groups.get(group_id, {})
        name = _BARCODE_NAME.search(group.get("SM", "")) or _BARCODE_NAME.search(group_id)
        return name[0] if name else group.get("BC", "")
