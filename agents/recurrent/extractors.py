"""Learned features of an observation: a CNN for each picture, or the user's own SB3 extractor."""

from typing import Any

import torch
from gymnasium import spaces
from stable_baselines3.common.preprocessing import preprocess_obs
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor, NatureCNN
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from agents.recurrent.encoding import Encoder, channels_first

NATURE_SIDE = 36  # the smallest picture that SB3's CNN can read
# torch keeps a kernel for each size of batch that it meets, and the hundreds of sizes that replay draws would
# scatter those through gigabytes of heap. So the CNNs get blocks, in a few sizes.
BLOCK_ROWS, ROW_MULTIPLE = 256, 32
KEPT_BLOCKS = 4  # the activations of further blocks are computed again in the backward pass


class SmallCNN(BaseFeaturesExtractor):
    """For pictures that are too small for `NatureCNN`, down to a single pixel."""

    def __init__(self, observation_space: spaces.Box, features_dim: int = 128) -> None:
        super().__init__(observation_space, features_dim)
        channels, height, width = observation_space.shape
        stride = 2 if max(height, width) > 12 else 1
        self.cnn = nn.Sequential(
            *(nn.Conv2d(channels, 16, 3, stride, padding=1), nn.ReLU()),
            *(nn.Conv2d(16, 32, 3, stride=2, padding=1), nn.ReLU(), nn.Flatten()),
        )
        flat = self.cnn(torch.zeros(1, channels, height, width)).shape[1]
        self.linear = nn.Sequential(nn.Linear(flat, features_dim), nn.ReLU())

    def forward(self, observations: Tensor) -> Tensor:
        return self.linear(self.cnn(observations))


class PictureFeatures(nn.ModuleList):
    """A CNN for each picture. Its features are standardized, since a fresh CNN's barely differ."""

    def __init__(self, encoder: Encoder, options: dict[str, Any]) -> None:
        options = dict(options)
        if "cnn_output_dim" in options:  # CombinedExtractor's name for it
            options["features_dim"] = options.pop("cnn_output_dim")
        super().__init__(_cnn(shape, options) for shape in encoder.picture_shapes)
        cnns: Any = list(self)
        self.size = sum(cnn.features_dim for cnn in cnns)

    def forward(self, encoder: Encoder, codes: Tensor) -> Tensor:
        if len(codes) <= ROW_MULTIPLE:
            return self._features(encoder, codes)
        blocks = nn.functional.pad(codes, (0, 0, 0, -len(codes) % ROW_MULTIPLE)).split(BLOCK_ROWS)
        found = [self._features(encoder, block) for block in blocks[:KEPT_BLOCKS]]
        found += [
            checkpoint(self._features, encoder, block, use_reentrant=False) for block in blocks[KEPT_BLOCKS:]
        ]
        return torch.cat(found)[: len(codes)]

    def _features(self, encoder: Encoder, codes: Tensor) -> Tensor:
        features = [cnn(picture) for cnn, picture in zip(self, encoder.pictures(codes), strict=True)]
        return torch.cat([nn.functional.layer_norm(each, each.shape[1:]) for each in features], dim=1)


class UserFeatures(nn.Module):
    """Gives an SB3 features extractor the whole observation, prepared as SB3 prepares it."""

    def __init__(self, extractor: BaseFeaturesExtractor) -> None:
        super().__init__()
        self.extractor, self.size = extractor, extractor.features_dim

    def forward(self, encoder: Encoder, codes: Tensor) -> Tensor:
        return self.extractor(
            preprocess_obs(encoder.observations(codes), encoder.space, encoder.normalize_images)
        )


def _cnn(shape: tuple[int, ...], options: dict[str, Any]) -> BaseFeaturesExtractor:
    space = spaces.Box(0, 1, shape if channels_first(shape) else (shape[2], *shape[:2]))
    if min(space.shape[1:]) < NATURE_SIDE:
        return SmallCNN(space, **options)
    return NatureCNN(space, **options | {"normalized_image": True})
