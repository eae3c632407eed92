"""What the basecaller, the methylation caller and the sequence scorer share."""

from pathlib import Path

from transformers import PreTrainedModel

from hf_genome.checkpoints import STRONGER_WEIGHTS, is_shipped
from hf_genome.errors import InputError
from hf_genome.inference.checkpoints import refuse_damaged_weights, weights_checksum
from hf_genome.inference.runtime import Lanes, Runtime


class Engine:
    def __init__(self, model: PreTrainedModel, runtime: Runtime, batch_size: int | None) -> None:
        if batch_size is not None and batch_size < 1:
            raise InputError(f"the batch size must be at least 1, got {batch_size}.")
        self.config, self.runtime, self._network_lanes = model.config, runtime, Lanes(runtime)
        refuse_damaged_weights(model)  # The kernels' clamps would turn NaN into ordinary numbers.
        self.checksum = weights_checksum(model)

    @property
    def name(self) -> str:
        return Path(self.config.name_or_path or self.config.model_type).resolve().name

    def describe(self) -> str:
        """For the start-up line and for headers, where `calibrate` reads the settings in brackets."""
        stronger = is_shipped(self.config.name_or_path) and STRONGER_WEIGHTS.get(self.config.model_type)
        return (
            f"Model {self.name}: {self.config.origin.rstrip('.') or 'origin not recorded'}; "
            f"{self.config.accuracy.rstrip('.') or 'accuracy not measured'}. "
            + (f"Stronger: {stronger}. " if stronger else "")
            + f"Runs on {self.runtime.device} in {self.runtime.precision} [{self._settings()}]."
        )

    def _settings(self) -> str:
        calibration = (name for name in ("quality_scale", "quality_bias") if hasattr(self.config, name))
        values = (f"{name}={getattr(self.config, name):g}" for name in calibration)
        return " ".join([f"weights={self.checksum}", *values])

    def _not_a_number(self) -> InputError:
        return InputError(
            f"{self.config.name_or_path}: the model gave NaN in {self.runtime.precision}. Try float32."
        )
