"""Convolutional blocks that the slot network and the occupancy network share."""

from torch import Tensor, nn
from torch.nn import functional


def build_convolution(
    input_channels: int, output_channels: int, kernel: int = 3, stride: int = 1, dilation: int = 1
) -> nn.Sequential:
    """Return a padded convolution, followed by batch normalisation and ReLU."""
    padding = (kernel - 1) // 2 * dilation
    return nn.Sequential(
        nn.Conv2d(input_channels, output_channels, kernel, stride, padding, dilation, bias=False),
        nn.BatchNorm2d(output_channels),
        nn.ReLU(inplace=True),
    )


class Residual(nn.Module):
    """Two 3 x 3 convolutions with a skip connection. `dilation` applies to the first one."""

    def __init__(self, channels: int, dilation: int = 1) -> None:
        super().__init__()
        self.body = nn.Sequential(
            build_convolution(channels, channels, dilation=dilation), build_convolution(channels, channels)[:2]
        )

    def forward(self, features: Tensor) -> Tensor:
        """Map `features` (batch, channels, height, width) to a tensor of the same shape."""
        return functional.relu(features + self.body(features))
