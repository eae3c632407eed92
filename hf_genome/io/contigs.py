"""What to say when a file names a contig that the genome lacks."""

from collections.abc import Collection, Iterable

from hf_genome.errors import InputError

NAMES_SHOWN = 3


def other_spelling(name: str, known: Collection[str]) -> str | None:
    """chr1 for 1, or 1 for chr1, if that is among the `known`."""
    return next((other for other in (f"chr{name}", name.removeprefix("chr")) if other in known), None)


def contig_hint(missing: Iterable[str], known: Collection[str]) -> str:
    """What the genome has instead, to follow "it has"."""
    respelt = (f"{other} for {name}" for name in missing if (other := other_spelling(name, known)))
    return next(respelt, None) or list_contigs(list(known))


def absent_contig(name: str, known: Collection[str], where: str) -> InputError:
    remedy = "Rename the contigs" if other_spelling(name, known) else "Give the genome that it was made on"
    return InputError(
        f"{where} is on contig {name}, which the genome lacks; it has {contig_hint([name], known)}. {remedy}."
    )


def list_contigs(names: list[str]) -> str:
    more = f" and {len(names) - NAMES_SHOWN:,} more" if len(names) > NAMES_SHOWN else ""
    return f"contig{'s' * (len(names) > 1)} {', '.join(names[:NAMES_SHOWN])}{more}"
