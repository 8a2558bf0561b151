"""The Muon optimiser (Jordan et al. 2024) for convolution filters.

`torch.optim.Muon` accepts only matrices, and orthogonalises them one at a time. This version takes filters, batches
those of equal shape, and reads its learning rate from a tensor, so that a CUDA graph can replay its step.
"""

import math
from collections import defaultdict
from collections.abc import Iterable

import torch
from torch import Tensor, nn

MOMENTUM = 0.95
NEWTON_SCHULZ_COEFFICIENTS = (3.4445, -4.775, 2.0315)
NEWTON_SCHULZ_STEPS = 5
ADAMW_UPDATE_RMS = 0.2  # updates are scaled to this, so that both optimisers can share a learning rate


class Muon(nn.Module):
    """Updates `filters`, each (outputs, inputs, height, width). Its state dictionary holds the momentum."""

    def __init__(self, filters: Iterable[Tensor], weight_decay: float) -> None:
        super().__init__()
        by_shape = defaultdict(list)
        for weights in filters:
            by_shape[weights.shape].append(weights)
        self._groups = list(by_shape.values())
        self._weight_decay = weight_decay
        for index, group in enumerate(self._groups):
            self.register_buffer(f"momentum_{index}", group[0].new_zeros(len(group), *group[0].shape))

    @torch.no_grad()
    def update_filters(self, learning_rate: Tensor) -> None:
        """Take one step along the orthogonalised Nesterov momentum of the filters' gradients."""
        for group, momentum in zip(self._groups, self.buffers(), strict=True):
            gradients = torch.stack([_get_gradient(weights) for weights in group])
            momentum.lerp_(gradients, 1 - MOMENTUM)
            matrices = gradients.lerp(momentum, MOMENTUM).flatten(2)
            scale = ADAMW_UPDATE_RMS * math.sqrt(max(matrices.shape[1:]))
            updates = _orthogonalise_matrices(matrices).reshape(momentum.shape) * scale
            updates = (updates + self._weight_decay * torch.stack(group)) * learning_rate
            for weights, update in zip(group, updates, strict=True):
                weights.sub_(update)


def _get_gradient(weights: Tensor) -> Tensor:
    return torch.zeros_like(weights) if weights.grad is None else weights.grad


def _orthogonalise_matrices(matrices: Tensor) -> Tensor:
    """Move the singular values of `matrices` (count, rows, columns) toward 1 by Newton-Schulz iteration."""
    if matrices.shape[1] > matrices.shape[2]:
        return _orthogonalise_matrices(matrices.mT).mT
    linear, cubic, quintic = NEWTON_SCHULZ_COEFFICIENTS
    result: Tensor = matrices / torch.linalg.vector_norm(matrices, dim=(1, 2), keepdim=True).clamp(min=1e-7)
    if result.is_cuda:
        result = result.bfloat16()
    for _ in range(NEWTON_SCHULZ_STEPS):
        gram = result @ result.mT
        polynomial = torch.baddbmm(gram, gram, gram, beta=cubic, alpha=quintic)
        result = torch.baddbmm(result, polynomial, result, beta=linear)
    return result.float()
