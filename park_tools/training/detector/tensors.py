"""Random numbers and plane geometry for batches of tensors. Nothing here copies to or from the host."""

import torch
from torch import Tensor
from torch.nn import functional


class Sampler:
    """Draws one value per crop, as a tensor of `shape` on `device`, from torch's default generator."""

    def __init__(self, shape: tuple[int, ...], device: torch.device) -> None:
        self._shape = shape
        self._device = device

    def draw_uniform(self, low: float, high: float) -> Tensor:
        """Draw uniformly from [`low`, `high`)."""
        return torch.rand(self._shape, device=self._device) * (high - low) + low

    def draw_normal(self, sigma: float) -> Tensor:
        """Draw from a normal distribution with mean 0."""
        return torch.randn(self._shape, device=self._device) * sigma

    def draw_flag(self, probability: float) -> Tensor:
        """Draw booleans that are true with `probability`."""
        return torch.rand(self._shape, device=self._device) < probability

    def draw_sign(self) -> Tensor:
        """Draw -1.0 or 1.0 with equal probability."""
        return 2.0 * self.draw_flag(0.5) - 1


def build_pixel_grid(width: int, height: int, device: torch.device) -> Tensor:
    """Return the coordinates (u, v) of each pixel, as floats (height, width, 2)."""
    columns, rows = (torch.arange(count, dtype=torch.float32, device=device) for count in (width, height))
    return torch.stack(torch.meshgrid(columns, rows, indexing="xy"), dim=-1)


def rotate_quarter_turn(vectors: Tensor) -> Tensor:
    """Rotate `vectors` (..., 2) by 90 degrees, from the first axis toward the second."""
    return torch.stack([-vectors[..., 1], vectors[..., 0]], dim=-1)


def compute_cross_product(first: Tensor, second: Tensor) -> Tensor:
    """Return the scalar cross products (...) of vectors (..., 2)."""
    return first[..., 0] * second[..., 1] - first[..., 1] * second[..., 0]


def transform_vectors(matrices: Tensor, vectors: Tensor) -> Tensor:
    """Multiply `vectors` (batch, ..., 2) by the matrix (batch, 2, 2) of their batch entry."""
    columns = matrices.reshape(len(matrices), *[1] * (vectors.ndim - 2), 2, 2)
    return columns[..., 0] * vectors[..., :1] + columns[..., 1] * vectors[..., 1:]


def normalise_vectors(vectors: Tensor) -> Tensor:
    """Scale `vectors` (..., 2) to length 1. A zero vector stays zero."""
    return functional.normalize(vectors, dim=-1)
