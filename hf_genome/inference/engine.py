"""What the basecaller and the methylation caller share."""

from pathlib import Path

from transformers import PreTrainedModel

from hf_genome.errors import InputError
from hf_genome.inference.runtime import Lanes, Runtime


class Engine:
    def __init__(self, model: PreTrainedModel, runtime: Runtime, batch_size: int | None) -> None:
        if batch_size is not None and batch_size < 1:
            raise InputError(f"the batch size must be at least 1, got {batch_size}.")
        self.config, self.runtime, self._network_lanes = model.config, runtime, Lanes(runtime)
        # The kernels' clamps would turn NaN into ordinary numbers.
        if not all(tensor.isfinite().all() for tensor in model.state_dict().values()):
            raise InputError(f"{self.config.name_or_path}: the weights hold NaN or infinity, so are damaged.")

    @property
    def name(self) -> str:
        return Path(self.config.name_or_path or self.config.model_type).resolve().name

    def describe(self) -> str:
        return (
            f"Model {self.name}: {self.config.origin or 'origin not recorded'}; "
            f"{self.config.accuracy or 'accuracy not measured'}. "
            f"Runs on {self.runtime.device} in {self.runtime.precision}."
        )

    def _not_a_number(self) -> InputError:
        return InputError(
            f"{self.config.name_or_path}: the model gave NaN in {self.runtime.precision}. Try float32."
        )
