"""What `hf-genome evaluate methylation` is given: samples, callers and annotations."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from hf_genome.analysis.methylation import contexts
from hf_genome.analysis.methylation.comparison import TRUTH, Control
from hf_genome.analysis.methylation.profiles import PEAK_BIN, TSS_BIN, Profile, peak_anchors, tss_anchors
from hf_genome.errors import InputError
from hf_genome.io.transcripts import read_transcripts


class Samples:
    """Either modBAMs and their `truth`, or controls. A sample has each caller's file, in one order."""

    def __init__(
        self,
        modbams: Sequence[Path] = (),
        truth: Path | None = None,
        methylated: Sequence[Path] = (),
        unmethylated: Sequence[Path] = (),
        names: Sequence[str] = (),
    ) -> None:
        if bool(modbams) != (truth is not None) or bool(modbams) == bool(methylated or unmethylated):
            raise InputError(
                "Give either modBAMs and --truth, or controls as --methylated and --unmethylated."
            )
        if methylated and unmethylated and len(methylated) != len(unmethylated):
            raise InputError("Give --methylated and --unmethylated once for each caller, in the same order.")
        if twice := {path.resolve() for path in methylated} & {path.resolve() for path in unmethylated}:
            raise InputError(f"{twice.pop()}: is given as both the methylated and the unmethylated control.")
        given = [(None, modbams), (Control(True), methylated), (Control(False), unmethylated)]
        self.truth, self.each = truth, [(control, paths) for control, paths in given if paths]
        files = self.each[0][1]
        self.callers = list(names) or _distinct_names(files, taken=[TRUTH])
        if len({*self.callers, TRUTH}) != len(files) + 1 or len(self.callers) != len(files):
            raise InputError(
                f"Give --name once for each of the {len(files)} callers. "
                f"The names must differ, and {TRUTH!r} is taken."
            )


@dataclass(frozen=True)
class Annotations:
    genes: Path | None = None
    islands: Path | None = None
    repeats: Path | None = None
    regions: Sequence[Path] = ()
    tss: Path | None = None
    peaks: Sequence[Path] = ()

    @property
    def paths(self) -> list[Path | None]:
        return [self.genes, self.islands, self.repeats, *self.regions, self.tss, *self.peaks]

    def read(self, lengths: Mapping[str, int]) -> tuple[list[contexts.Breakdown], list[Profile]]:
        breakdowns, profiles = [contexts.SINGLETONS, contexts.GC_CONTENT], []
        if self.tss:
            profiles.append(Profile("TSS", tss_anchors(self.tss, lengths), TSS_BIN))
        if self.genes:
            transcripts = read_transcripts(self.genes, lengths)
            breakdowns.append(contexts.by_genes(transcripts))
            starts = ((own.contig, own.first_base, own.is_reverse) for own in transcripts)
            profiles = profiles or [Profile("TSS", starts, TSS_BIN)]
        if self.islands:
            breakdowns.append(contexts.by_islands(self.islands, lengths))
        if self.repeats:
            breakdowns.append(contexts.by_repeats(self.repeats, lengths))
        taken = ["coverage", *(breakdown.name for breakdown in breakdowns)]
        for name, path in zip(_distinct_names(self.regions, taken), self.regions, strict=True):
            breakdowns.append(contexts.by_regions(name, path, lengths))
        for name, path in zip(_distinct_names(self.peaks, ["TSS"]), self.peaks, strict=True):
            profiles.append(Profile(name, peak_anchors(path, lengths), PEAK_BIN))
        return breakdowns, profiles


def _distinct_names(paths: Sequence[Path], taken: Sequence[str]) -> list[str]:
    """The shortest spelling that tells the files apart. Those from `run` are all named calls.bam."""
    spellings = (
        [Path(path.name.removesuffix(".gz")).stem for path in paths],
        [path.name for path in paths],
        [f"{path.absolute().parent.name}/{path.name}" for path in paths],
        [f"{number}: {path.name}" for number, path in enumerate(paths, 1)],
    )
    return next(names for names in spellings if len({*names, *taken}) == len(paths) + len(set(taken)))
