import json

import numpy as np
import pytest
import torch
from transformers import Dinov2Config, Dinov2Model

from lesionlab.core.errors import InputError
from lesionlab.core.images import Grid, Image, Mask
from lesionlab.features.embedding import EmbeddingSettings, fetch_model, measure_embedding, network_view


def test_a_folders_network_gets_normalised_pixels(tmp_path):
    network = Dinov2Model(
        Dinov2Config(hidden_size=8, num_hidden_layers=1, num_attention_heads=2, image_size=42)
    ).eval()
    network.save_pretrained(tmp_path)
    preparation = {"image_mean": [0.5, 0.4, 0.3], "image_std": [0.2, 0.2, 0.2]}
    (tmp_path / "preprocessor_config.json").write_text(json.dumps(preparation), encoding="utf-8")
    picture = np.random.default_rng(0).integers(256, size=(1, 42, 42, 3), dtype=np.uint8)
    grid = Grid.regular((1, 42, 42))
    settings = EmbeddingSettings(model=str(tmp_path), size=42)
    measured = measure_embedding(Image(picture, grid), Mask(np.ones(grid.shape, bool), grid), settings)
    pixels = torch.tensor((picture / 255 - preparation["image_mean"]) / 0.2).float().permute(0, 3, 1, 2)
    assert measured.names[::15] == ("embedding_0000", "embedding_0015")
    np.testing.assert_allclose(measured.values[:8], network(pixels).pooler_output[0].detach(), atol=1e-5)


def test_a_scan_is_cut_down_to_the_lesions_largest_slice():
    data, region = np.zeros((5, 200, 200)), np.zeros((5, 200, 200), bool)
    region[3, 20:50, 150:180] = region[1, 30:35, 160:165] = True
    data[region] = 700
    grid = Grid.regular(data.shape, (3, 1, 1))
    view = network_view(Image(data, grid), Mask(region, grid))
    assert view.shape == (60, 60, 3) and (view[15:45, 15:45] == 255).all() and view.mean() == 255 / 4


def test_a_network_that_cannot_be_had_says_how_to_name_a_folder(tmp_path):
    for name in (tmp_path, tmp_path / "absent"):
        with pytest.raises(InputError, match="--embedding-model"):
            fetch_model(EmbeddingSettings(model=str(name)))
