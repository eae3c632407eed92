"""`pipeline("methylation-calling")`."""

import contextlib
import logging
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from hf_genome.errors import InputError, UnusableReadError
from hf_genome.inference.stages import Stages
from hf_genome.inference.tally import MethylationTally
from hf_genome.io.read_ids import read_id_list
from hf_genome.pipelines.streaming import StreamingPipeline
from hf_genome.signals.moved_read import MovedRead
from hf_genome.signals.sites import Sites

if TYPE_CHECKING:
    from hf_genome.inference.methylation import MethylationCaller
    from hf_genome.inference.methylation_input import MethylationInput, ReadToCall

logger = logging.getLogger(__name__)


class MethylationPipeline(StreamingPipeline):
    """Gives `{"read_id", "read_pos", "contig", "ref_pos", "strand", "probability"}` for each read, in order.

    With `bam=`, the input is signal files or folders, and the result an iterator over the BAM's records.
    `reference`, `region`, `read_ids`, `max_reads` and `chemistry` are then as on the command line.
    Otherwise the input is a mapping, or many, with "signal" in picoamperes, "sequence", "moves" and "stride",
    and perhaps "read_id" and "first_sample". A read that cannot be called has the reason under "skipped".
    """

    own_options: ClassVar[set[str]] = {"bam", "reference", "region", "read_ids", "max_reads", "chemistry"}

    def __call__(self, inputs: Any, **options: Any) -> Any:
        # Imported here to keep pysam out of `import transformers`.
        from hf_genome.inference.methylation import MethylationCaller

        caller, own = self._engine(MethylationCaller, options)
        if own.get("bam") is not None:
            return self._forward(caller, _open_files(inputs, own, caller))
        if own or isinstance(inputs, str | Path):
            raise InputError(
                "signal files and their options need the reads' basecalls. Pass them as bam=PATH."
            )
        if isinstance(inputs, Mapping):
            [result] = self._forward(caller, [inputs])
            return result
        results = self._forward(caller, inputs)
        return list(results) if isinstance(inputs, list | tuple) else results

    def preprocess(self, fields: Mapping[str, Any], number: int = 0) -> "ReadToCall":
        from hf_genome.inference.methylation_input import ReadToCall

        if not isinstance(fields, Mapping) or {"signal", "sequence", "moves", "stride"} - fields.keys():
            raise InputError(
                'a read needs "signal", "sequence", "moves" and "stride". For files, pass bam=PATH.'
            )
        read_id = str(fields.get("read_id", number))
        self.feature_extractor.check_stride(fields["stride"], f"read {read_id}")
        timing = int(fields["stride"]), int(fields.get("first_sample", 0))
        return ReadToCall(
            read_id,
            MovedRead(fields["sequence"], np.asarray(fields["moves"]), *timing),
            self._signal(fields),
        )

    def _forward(self, caller: "MethylationCaller", inputs: Any) -> Iterator[dict[str, Any]]:
        from hf_genome.inference.methylation_input import MethylationInput, grouped

        tally, span = MethylationTally(), None
        with contextlib.ExitStack() as stack:
            if isinstance(inputs, MethylationInput):
                groups, span = stack.enter_context(inputs).groups(caller.group_samples), inputs.span
            else:
                reads = (self.preprocess(fields, number) for number, fields in enumerate(inputs))
                groups = grouped(reads, caller.group_samples)
            for item in caller.run(stack.enter_context(Stages()), groups, span):
                tally.add(item.outcome)
                yield self.postprocess(item)
        if tally.uncalled:
            logger.warning(tally.describe())

    def postprocess(self, item: "ReadToCall") -> dict[str, Any]:
        alignment, nothing = item.read and item.read.alignment, np.empty(0, np.int64)
        sites = (
            item.outcome
            if isinstance(item.outcome, Sites)
            else Sites(nothing, nothing, 0, 0, np.empty(0, np.float32))
        )
        result = {
            "read_id": item.read_id,
            "read_pos": sites.read_pos,
            "contig": alignment.contig if alignment else None,
            "ref_pos": sites.ref_pos,
            "strand": "+-"[alignment.is_reverse] if alignment else None,
            "probability": sites.probability,
        }
        return (
            result | {"skipped": item.outcome.reason}
            if isinstance(item.outcome, UnusableReadError)
            else result
        )


def _open_files(reads: Any, options: dict[str, Any], caller: "MethylationCaller") -> "MethylationInput":
    from hf_genome.inference.methylation_input import MethylationInput

    for name in "bam", "reference":
        options[name] = options.get(name) and Path(options[name])
    if isinstance(options.get("read_ids"), str | Path):
        options["read_ids"] = read_id_list(Path(options["read_ids"]))
    with contextlib.ExitStack() as on_failure:
        source = on_failure.enter_context(MethylationInput(reads, **options))
        source.check_model(caller.extractor)
        on_failure.pop_all()
    return source
