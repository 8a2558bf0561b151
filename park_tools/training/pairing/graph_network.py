"""Attention over the graph of marks: every mark attends to all others, and an MLP classifies each ordered pair."""

import math

import torch
from torch import Tensor, nn

from park_perception import comparison_fields, fields

WIDTH = 64
HEAD_COUNT = 4
LAYER_COUNT = 3
POSITION_UNIT_PX = fields.AFFINITY_UNIT_M / fields.METRES_PER_PIXEL
PADDING_LOGIT = -1e4


class AttentionLayer(nn.Module):
    """Multi-head self-attention and an MLP, each with a skip connection."""

    def __init__(self) -> None:
        super().__init__()
        self.projection = nn.Sequential(nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 3 * WIDTH))
        self.merge = nn.Linear(WIDTH, WIDTH)
        self.update = nn.Sequential(nn.LayerNorm(WIDTH), _build_mlp(WIDTH, WIDTH))

    def forward(self, features: Tensor, key_logits: Tensor) -> Tensor:
        """Update `features` (batch, N, WIDTH). `key_logits` (batch, N) are added to the attention logits."""
        query, key, value = self.projection(features).unflatten(2, (3, HEAD_COUNT, -1)).permute(2, 0, 3, 1, 4).unbind()
        logits = query @ key.mT / math.sqrt(WIDTH / HEAD_COUNT) + key_logits[:, None, None]
        features = features + self.merge((logits.softmax(dim=-1) @ value).transpose(1, 2).flatten(2))
        updated: Tensor = features + self.update(features)
        return updated


class GraphNetwork(nn.Module):
    """Implements the graph network of `comparison_fields`."""

    def __init__(self) -> None:
        super().__init__()
        self.descriptor_encoder = nn.Linear(comparison_fields.DESCRIPTOR_SIZE, WIDTH)
        self.position_encoder = _build_mlp(2, WIDTH)
        self.layers = nn.ModuleList(AttentionLayer() for _ in range(LAYER_COUNT))
        self.endpoint_encoder = nn.Sequential(nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 2 * WIDTH))
        self.span_encoder = _build_mlp(3, WIDTH)
        self.classifier = nn.Sequential(nn.ReLU(), _build_mlp(WIDTH, 1))

    def forward(self, nodes: Tensor) -> Tensor:
        """Map `nodes` (batch, N, `comparison_fields.NODE_SIZE`) to the logits (batch, N, N) of the entrances."""
        confidence = nodes[..., comparison_fields.NODE_CONFIDENCE, None]
        positions = nodes[..., comparison_fields.NODE_PIXEL] / POSITION_UNIT_PX
        # Positions are relative to the marks' centroid, so that the result is independent of the view's size.
        centroid = (positions * confidence).sum(dim=1, keepdim=True) / (confidence.sum(dim=1, keepdim=True) + 1e-6)
        features = self.descriptor_encoder(nodes[..., comparison_fields.NODE_DESCRIPTOR])
        features = features + self.position_encoder(positions - centroid)
        key_logits = PADDING_LOGIT * (confidence[..., 0] == 0).float()
        for layer in self.layers:
            features = layer(features, key_logits)
        starts, ends = self.endpoint_encoder(features).chunk(2, dim=-1)
        spans = positions[:, None] - positions[:, :, None]
        lengths = spans.square().sum(dim=-1, keepdim=True).sqrt()
        edges = starts[:, :, None] + ends[:, None] + self.span_encoder(torch.cat([spans, lengths], dim=-1))
        logits: Tensor = self.classifier(edges)
        return logits[..., 0]


def _build_mlp(input_size: int, output_size: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(input_size, 2 * WIDTH), nn.ReLU(), nn.Linear(2 * WIDTH, output_size))
