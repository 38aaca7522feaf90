import numpy as np
import pytest
import torch
from gymnasium import spaces

from agents.recurrent.encoding import Encoder
from agents.recurrent.extractors import PictureFeatures

SPACE = spaces.Box(0, 255, (6, 6, 3), np.uint8)


def pictures(count):
    return torch.randint(256, (count, 6 * 6 * 3), generator=torch.Generator().manual_seed(count)).double()


@pytest.mark.parametrize("count", [1, 33, 256, 1400])
def test_pictures_in_blocks_give_the_features_and_gradients_of_one_batch(count):
    encoder, codes = Encoder(SPACE), pictures(count)
    features = PictureFeatures(encoder, {}).double()
    whole = features[0](codes.reshape(-1, 6, 6, 3).permute(0, 3, 1, 2) / 255)
    expected, found = torch.nn.functional.layer_norm(whole, whole.shape[1:]), features(encoder, codes)
    torch.testing.assert_close(found, expected)
    gradients = [torch.autograd.grad(each.pow(3).sum(), features.parameters()) for each in (found, expected)]
    torch.testing.assert_close(*gradients)


def test_the_cnn_meets_few_sizes_of_batch_however_many_replay_draws():
    encoder, sizes = Encoder(SPACE), set()
    features = PictureFeatures(encoder, {}).double()
    features[0].register_forward_hook(lambda module, inputs, output: sizes.add(len(output)))
    for count in range(40, 700, 13):
        features(encoder, pictures(count))
    assert len(sizes) <= 8
