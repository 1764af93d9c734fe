"""A short run learns in both stages, and writes files that the engine reads as they were trained."""

from statistics import fmean

import pytest
import torch

from flux_core import FluxError, Region, draw_glyphs
from flux_core.model.adapter import read_adapter
from training.batches import FAR, NEAR, draw_batch
from training.checkpoints import ADAPTER_FILE, load_trained, write_adapter, write_switched_off
from training.corpus import TEXT_ROWS, cached_corpus
from training.initial import new_adapter, new_fill
from training.losses import adapter_loss
from training.stages import CONFIG, Recipe, train

RECIPE = Recipe(scenes=3, fill_steps=24, adapter_steps=12, batch_size=3)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("trained")


@pytest.fixture(scope="module")
def losses(folder):
    return train(folder, RECIPE, "cpu")


@pytest.fixture(scope="module")
def trained(folder, losses):
    return load_trained(folder, "cpu")


@pytest.fixture(scope="module")
def corpus(folder, trained):
    return cached_corpus(folder, trained, RECIPE.scenes, RECIPE.seed)


@pytest.fixture(scope="module")
def switched_off(folder, losses):
    write_switched_off(folder, folder / "idle.safetensors")
    return load_trained(folder, "cpu", adapter=folder / "idle.safetensors")


def test_the_loss_of_fill_falls(losses):
    assert fmean(losses.fill[-6:]) < 0.7 * fmean(losses.fill[:6])


def test_the_written_adapter_lowers_the_loss_of_the_written_fill(trained, switched_off, corpus):
    def loss(pipeline):
        torch.manual_seed(1)  # the same tokens and noise for both
        with torch.no_grad():
            return adapter_loss(pipeline.backend.transformer, pipeline.backend.adapter, corpus, 24)

    assert loss(trained) < 0.98 * loss(switched_off)


def test_the_written_files_paint_and_the_seed_shows(trained):
    picture, mask = torch.full((1, 64, 96, 3), 0.8), torch.zeros(1, 64, 96)
    mask[:, 16:48, 16:80] = 1
    glyph = draw_glyphs(96, 64, [Region("Hi", [(16, 16), (79, 16), (79, 47), (16, 47)])])
    first, again, other = (trained.fill("red text", picture, mask, glyph, steps=2, seed=seed) for seed in (1, 1, 2))
    assert trained.backend.config == CONFIG
    assert torch.equal(first, again) and not torch.equal(first, other)


def test_every_adapter_tensor_returns_to_its_own_layer(tmp_path):
    adapter = new_adapter(new_fill(CONFIG), CONFIG, rank=2).bfloat16()
    for parameter in adapter.parameters():
        torch.nn.init.normal_(parameter)
    write_adapter(adapter, tmp_path)
    read = {name: stored.data for name, stored in read_adapter(tmp_path / ADAPTER_FILE)[1].tensors.items()}
    torch.testing.assert_close(read, dict(adapter.state_dict()), rtol=0, atol=0)


def test_sampled_tokens_weigh_as_much_as_what_they_stand_for(corpus):
    batch = draw_batch(corpus, torch.arange(3), torch.empty(0))
    text, image, glyph = batch.attention_bias(2)[TEXT_ROWS].exp().split([TEXT_ROWS, NEAR + FAR, NEAR + FAR])
    assert text.sum() == pytest.approx(512) and image[:NEAR].sum() == pytest.approx(256, rel=0.02)
    assert image[0] == 1 and torch.equal(image, glyph)


def test_an_impossible_recipe_is_refused():
    with pytest.raises(FluxError, match="fill_steps is 0"):
        Recipe(fill_steps=0)
