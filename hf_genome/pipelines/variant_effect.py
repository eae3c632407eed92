"""`pipeline("variant-effect")`."""

import logging
import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import transformers

from hf_genome.errors import InputError
from hf_genome.pipelines.streaming import StreamingPipeline

if TYPE_CHECKING:
    from hf_genome.analysis.alleles import Checked
    from hf_genome.inference.variant_scoring import VariantScorer
    from hf_genome.io.genome import Genome
    from hf_genome.io.variant_writers import Effect
    from hf_genome.io.vcf import Record

logger = logging.getLogger(__name__)

_HUB_OPTIONS = "cache_dir", "local_files_only", "revision", "subfolder", "token", "trust_remote_code"


class AutoModelAsSaved:
    """Any one Auto class would drop the checkpoint's head, or make one up."""

    @classmethod
    def from_pretrained(cls, name: str, **options: Any) -> Any:
        from hf_genome.inference.checkpoints import auto_class_of

        hub = {key: options[key] for key in _HUB_OPTIONS if key in options}
        config = transformers.AutoConfig.from_pretrained(name, **hub)
        auto_class = auto_class_of(config) if config.model_type == "dnabert" else "AutoModel"
        return getattr(transformers, auto_class).from_pretrained(name, **options)


class VariantEffectPipeline(StreamingPipeline):
    """Gives the rows of `hf-genome variants` as dicts, with None for no score. A score is ALT minus REF.

    The input is a VCF's path, which gives an iterator, or a mapping, or many, with "chrom", "pos" (from 1),
    "ref", one "alt" and perhaps "id". `reference` is the FASTA. `window`, `both_strands` and
    `max_mismatch_share` are as on the command line.
    """

    own_options: ClassVar[set[str]] = {"reference", "window", "both_strands", "max_mismatch_share"}

    _load_feature_extractor = False
    _opened: "tuple[object, Genome] | None" = None

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_opened": None}

    def __call__(self, inputs: Any, **options: Any) -> Any:
        # Imported here to keep pysam out of `import transformers`.
        from hf_genome.analysis.alleles import MISMATCH_SHARE, check_records
        from hf_genome.inference.sequence_scoring import SequenceScorer
        from hf_genome.inference.variant_job import VariantInput
        from hf_genome.inference.variant_scoring import VariantScorer

        if (kind := self.model.config.model_type) != "dnabert":
            raise InputError(f"{self.model.name_or_path}: is a {kind} model, not dnabert.")
        engine, own = self._engine(lambda model, _, *settings: SequenceScorer(model, *settings), options)
        scorer = VariantScorer(engine, own.get("window"), own.get("both_strands"))
        genome, share = self._genome(own.get("reference")), own.get("max_mismatch_share", MISMATCH_SHARE)
        if isinstance(inputs, str | os.PathLike):
            return self._forward(scorer, VariantInput(Path(inputs), genome, share).checked, genome)
        variants = [inputs] if isinstance(inputs, Mapping) else inputs
        records = (self.preprocess(fields, number) for number, fields in enumerate(variants, 1))
        rows = self._forward(scorer, check_records(records, genome, share), genome)
        if isinstance(inputs, Mapping):
            [row] = rows
            return row
        return list(rows) if isinstance(inputs, list | tuple) else rows

    def preprocess(self, fields: Mapping[str, Any], number: int = 1) -> "Record":
        from hf_genome.io.vcf import parse_record

        where = f"variant {number}"
        if not isinstance(fields, Mapping) or {"chrom", "pos", "ref", "alt"} - fields.keys():
            raise InputError(f'{where} must be a mapping with "chrom", "pos", "ref" and "alt".')
        if not isinstance(fields["alt"], str) or "," in fields["alt"]:
            raise InputError(f'{where} must have one "alt", as a string. Give each allele its own mapping.')
        return parse_record(
            [str(fields.get(key, ".")) for key in ("chrom", "pos", "id", "ref", "alt")], where
        )

    def _forward(
        self, scorer: "VariantScorer", checked: Iterable["Checked"], genome: "Genome"
    ) -> Iterator[dict[str, Any]]:
        from hf_genome.inference.variant_job import VariantTally, score_records

        tally = VariantTally()
        for record, effects in score_records(checked, genome, scorer, tally):
            yield from self.postprocess(record, effects, scorer.columns)
        if tally.unscored:
            logger.warning(tally.describe())

    def postprocess(self, record: "Record", effects: list["Effect"], columns: list[str]) -> Iterator[dict]:
        from hf_genome.io.variant_writers import effect_rows

        return effect_rows(record, effects, columns)

    def _genome(self, reference: str | os.PathLike[str] | None) -> "Genome":
        """Kept between calls, as indexing one can take a minute."""
        from hf_genome.io.genome import Genome

        if reference is None:
            raise InputError("variants need the genome that they were called on. Pass reference=FASTA.")
        path = Path(reference)
        key = path.resolve(), path.is_file() and path.stat().st_mtime_ns
        if self._opened is None or self._opened[0] != key:
            self._opened = key, Genome(path)
        return self._opened[1]
