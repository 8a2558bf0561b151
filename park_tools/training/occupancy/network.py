"""The lot camera's network."""

from pathlib import Path

from torch import Tensor, nn

from park_core.errors import InputError
from park_perception.occupancy import CROP_FORMAT
from park_tools.training.common.blocks import Residual, build_convolution
from park_tools.training.common.export import read_weights

EMBEDDING_SIZE = 128
BRIGHTNESS_OFFSET = 16  # grey levels; limits the gain of a black crop


class OccupancyNetwork(nn.Module):
    """The student network. `dilation` applies to its residual block."""

    def __init__(self, dilation: int) -> None:
        super().__init__()
        self.body = nn.Sequential(
            build_convolution(3, 16, kernel=4, stride=2),
            build_convolution(16, 32, stride=2),
            build_convolution(32, 32),
            build_convolution(32, 64, stride=2),
            Residual(64, dilation),
            nn.Conv2d(64, EMBEDDING_SIZE, CROP_FORMAT.side_px // 8),
            nn.ReLU(),
        )
        self.state = nn.Conv2d(EMBEDDING_SIZE, 1, 1)

    def load_weights(self, model_path: Path) -> None:
        """Take the weights of the ONNX model at `model_path`. Raise `InputError` if it holds another network."""
        weights = read_weights(model_path)
        for name, tensor in self.state_dict().items():
            if not tensor.is_floating_point():
                continue
            if name not in weights or weights[name].shape != tensor.shape:
                raise InputError(
                    f"{model_path} has no weights {name} of shape {list(tensor.shape)}; "
                    "--from needs a lot camera model of this release"
                )
            tensor.copy_(weights[name])

    def compute_embeddings(self, pixels: Tensor) -> Tensor:
        """Map BGR `pixels` (N, 3, side, side), from 0 to 255, to (N, EMBEDDING_SIZE, 1, 1).

        A crop is divided by its brightness, which removes the exposure. Dividing by its contrast would also amplify the
        stains and noise of bare ground to the contrast of a car.
        """
        means = pixels.mean(dim=(2, 3), keepdim=True)
        gains = 4 / (means.mean(dim=1, keepdim=True) + BRIGHTNESS_OFFSET)
        embeddings: Tensor = self.body((pixels - means) * gains)
        return embeddings

    def forward(self, crops: Tensor) -> Tensor:
        """Map BGR `crops` (N, side, side, 3) of uint8 to logits (N,) of being occupied."""
        logits: Tensor = self.state(self.compute_embeddings(crops.permute(0, 3, 1, 2).float()))
        return logits.flatten()
