"""Muon (Jordan et al., 2024) for the hidden layers' matrices, with AdamW for all other parameters."""

from collections import defaultdict
from typing import Any

import torch
from torch import Tensor, nn

from hf_genome.kernels.precision import ACTIVATION_DTYPES, best_precision

MOMENTUM = 0.95
SMALLEST_SIDE = 32  # Narrower matrices are input layers, heads or depthwise filters.
_QUINTIC = 3.4445, -4.7750, 2.0315


class Muon(torch.optim.AdamW):
    """Its updates have AdamW's usual size, so the two share a learning rate and a weight decay.

    torch's own Muon takes neither convolutions nor a whole model, and `Trainer` takes one optimiser.
    """

    def __init__(self, model: nn.Module, weight_decay: float, **options: Any) -> None:
        layers = [module for module in model.modules() if isinstance(module, nn.Linear | nn.Conv1d)]
        weights = [layer.weight for layer in layers if getattr(layer, "groups", 1) == 1]
        # A head that is tied to an embedding is no hidden layer.
        tables = {module.weight for module in model.modules() if isinstance(module, nn.Embedding)}
        weights = [weight for weight in weights if weight not in tables]
        matrices = [weight for weight in weights if min(weight.flatten(1).shape) >= SMALLEST_SIDE]
        taken = set(matrices)
        others = [parameter for parameter in model.parameters() if parameter not in taken]
        groups: list[dict[str, Any]] = [
            {"params": matrices},
            {"params": [parameter for parameter in others if parameter.ndim > 1]},
            {"params": [parameter for parameter in others if parameter.ndim <= 1], "weight_decay": 0.0},
        ]
        super().__init__(groups, weight_decay=weight_decay, fused=others[0].is_cpu or None, **options)

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        group, by_shape = self.param_groups[0], defaultdict(list)
        for weight in group["params"]:
            if weight.grad is not None:
                by_shape[weight.flatten(1).shape].append(weight)
        for shape, weights in by_shape.items():
            updates = _orthogonalise(torch.stack([self._look_ahead(weight) for weight in weights]))
            for weight, update in zip(weights, updates, strict=True):
                weight.mul_(1 - group["lr"] * group["weight_decay"])
                weight.add_(update.reshape(weight.shape), alpha=-group["lr"] * 0.2 * max(shape) ** 0.5)
        super().step()

    def _look_ahead(self, weight: Tensor) -> Tensor:
        """Nesterov momentum. Taking the gradient away makes AdamW pass the weight over."""
        state, gradient, weight.grad = self.state[weight], weight.grad, None
        assert gradient is not None
        if not state:
            state.update(step=torch.zeros(()), momentum=torch.zeros_like(weight))  # AdamW expects a step.
        return gradient.lerp(state["momentum"].lerp_(gradient, 1 - MOMENTUM), MOMENTUM).flatten(1)


def _orthogonalise(matrices: Tensor) -> Tensor:
    """Brings all singular values near 1, by five Newton-Schulz steps."""
    is_tall = matrices.shape[1] > matrices.shape[2]
    x = matrices.mT if is_tall else matrices
    x = x / x.norm(dim=(1, 2), keepdim=True).clamp_min(1e-12)
    x = x.to(ACTIVATION_DTYPES[best_precision(x.device)]).contiguous()
    linear, cubic, quintic = _QUINTIC
    for _ in range(5):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=cubic, alpha=quintic), x, beta=linear)
    return x.mT if is_tall else x
