"""What training a basecaller adds to `SignalTrainer`."""

from typing import Any

from torch import Tensor, nn

from hf_genome.data.batches import Batch
from hf_genome.training.metrics import best_labels, chunk_metrics
from hf_genome.training.signal_trainer import SignalTrainer


class BasecallerTrainer(SignalTrainer):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        kwargs |= {"compute_metrics": chunk_metrics, "preprocess_logits_for_metrics": best_labels}
        super().__init__(*args, **kwargs)

    def batch_figures(self, inputs: Batch, outputs: Any) -> dict[str, Tensor]:
        """A chunk with too few frames for its bases adds 0 to the loss, so the loss cannot reveal it."""
        labels = inputs["labels"]
        repeats = (labels[:, 1:] == labels[:, :-1]) & (labels[:, 1:] > 0)
        return {"overfull_share": ((labels > 0).sum(1) + repeats.sum(1) > outputs["frame_lengths"]).float()}


def freeze_statistics(model: nn.Module) -> None:
    """Batch norms use and keep their running statistics, although `Trainer` sets training mode each step."""

    def to_evaluation(model: nn.Module, inputs: tuple) -> None:
        for module in model.modules():
            if isinstance(module, nn.BatchNorm1d):
                module.eval()

    model.register_forward_pre_hook(to_evaluation)
