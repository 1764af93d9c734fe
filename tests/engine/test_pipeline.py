"""The public library on the tiny random models."""

import random

import pytest
import torch
from support.models import box_mask, changed, random_picture, random_tensor, relative_error

from flux_core import FluxError, Prompt, Region
from flux_core.sampling.tokens import pack, unpack

PROMPT = Prompt(random_tensor(1, 5, 64), random_tensor(1, 32))
PICTURE, MASK = random_picture(64, 48), box_mask(64, 48, 10, 12, 50, 36)
GLYPH = box_mask(64, 48, 20, 20, 40, 24)[..., None].repeat(1, 1, 1, 3)
REGION = Region("A", [(10, 12), (50, 12), (50, 36), (10, 36)])


@pytest.fixture(scope="module")
def dev(load):
    return load("flux1-dev")


@pytest.fixture(scope="module")
def fill(load):
    return load("flux1-fill")


def test_a_seed_gives_the_cpu_generators_noise_and_leaves_the_global_one_alone(dev):
    state = torch.get_rng_state()
    seeded = dev.generate(PROMPT, 48, 32, steps=2, seed=7)
    assert torch.equal(state, torch.get_rng_state())
    assert torch.equal(seeded, dev.generate(PROMPT, 48, 32, steps=2, noise=random_tensor(1, 16, 4, 6, seed=7)))
    assert not torch.equal(seeded, dev.generate(PROMPT, 48, 32, steps=2, seed=8))


def test_any_size_comes_back_exactly(dev, fill):
    sizes = random.Random(0)
    for width, height in [(sizes.randint(16, 90), sizes.randint(16, 90)) for _ in range(4)]:
        picture, mask = random_picture(width, height), box_mask(width, height, 4, 4, 12, 12)
        assert dev.generate(PROMPT, width, height, steps=1).shape == picture.shape
        assert dev.generate(PROMPT, width, height, steps=1, image=picture, mask=mask).shape == picture.shape
        assert fill.fill(PROMPT, picture, mask, 0 * picture, steps=1).shape == picture.shape
        latent = random_tensor(2, 16, height, width)
        assert torch.equal(unpack(pack(latent), height, width), latent)


def test_a_batch_equals_its_pictures_one_by_one(fill):
    pictures, noise = random_picture(64, 48, batch=2), random_tensor(2, 16, 6, 8)
    together = fill.fill(PROMPT, pictures, MASK, GLYPH, steps=2, noise=noise)
    apart = [fill.fill(PROMPT, pictures[i, None], MASK, GLYPH, steps=2, noise=noise[i, None]) for i in range(2)]
    assert relative_error(together - 0.5, torch.cat(apart) - 0.5) < 1e-4


def test_less_denoise_stays_closer_to_the_picture(dev):
    round_trip = dev.backend.decode(dev.backend.encode(PICTURE))
    results = [dev.generate(PROMPT, 64, 48, steps=2, image=PICTURE, denoise=share) for share in (0.001, 0.3, 1.0)]
    errors = [relative_error(result - 0.5, round_trip - 0.5) for result in results]
    assert errors[0] < 0.03 < errors[1] < errors[2]


def test_black_on_white_glyphs_give_the_same_picture(fill):
    assert torch.equal(*(fill.fill(PROMPT, PICTURE, MASK, glyph, steps=1) for glyph in (GLYPH, 1 - GLYPH)))


def test_bf16_stays_near_float32_and_fp16_stays_finite(models, load, dev, tmp_path):
    exact = dev.generate(PROMPT, 48, 32, steps=2, guidance=1.0) - 0.5
    assert relative_error(load("flux1-dev", dtype="bfloat16").generate(PROMPT, 48, 32, 2, 1.0) - 0.5, exact) < 0.1

    def loud(tensors):
        return tensors | {name: 1e5 * tensors[name] for name in ["double_blocks.0.txt_mlp.2.weight"]}

    path = changed(models["flux1-dev"], tmp_path / "loud.safetensors", loud)
    assert load("flux1-dev", transformer=path, dtype=torch.float16).generate(PROMPT, 48, 32, steps=2).isfinite().all()


def test_nan_names_its_step_and_the_next_run_is_right(load):
    pipeline, calls = load("flux1-dev"), []
    before = pipeline.generate(PROMPT, 48, 32, steps=3)

    def spoil_the_second_step(layer, inputs, out):
        calls.append(layer)
        return out * torch.nan if len(calls) == 2 else out

    pipeline.backend.transformer.img_in.register_forward_hook(spoil_the_second_step)
    with pytest.raises(FluxError, match="NaN or infinity at step 2 of 3, computing in float32"):
        pipeline.generate(PROMPT, 48, 32, steps=3)
    assert torch.equal(pipeline.generate(PROMPT, 48, 32, steps=3), before)


def test_a_broken_vae_gives_no_picture(models, load, tmp_path):
    nan_bias = {"decoder.conv_out.bias": torch.full((3,), torch.nan)}
    path = changed(models["ae"], tmp_path / "ae.safetensors", lambda tensors: tensors | nan_bias)
    with pytest.raises(FluxError, match="VAE gave NaN"):
        load("flux1-dev", vae=path).generate(PROMPT, 48, 32, steps=1)


def test_running_out_of_memory_names_the_cure(load):
    def exhaust(*_):
        raise torch.cuda.OutOfMemoryError

    pipeline = load("flux1-dev")
    pipeline.backend.transformer.img_in.register_forward_hook(exhaust)
    with pytest.raises(FluxError, match=r"out of memory.*memory_gib"):
        pipeline.generate(PROMPT, 48, 32, steps=1)


def test_progress_counts_steps(dev):
    seen = []
    dev.generate(PROMPT, 48, 32, steps=3, progress=lambda *report: seen.append(report))
    assert seen == [(1, 3), (2, 3), (3, 3)]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"steps": 0}, "steps is 0"),
        ({"steps": 2.5}, "whole number"),
        ({"steps": 10**9}, "past the limit of 500"),
        ({"width": 10**6}, "past the limit"),
        ({"width": -16}, "width is -16"),
        ({"seed": -1}, "seed is -1"),
        ({"guidance": float("nan")}, "guidance is nan"),
        ({"speed": "turbo"}, "exact, fast"),
        ({"noise": torch.zeros(1, 16, 9, 9)}, "noise does not fit"),
        ({"noise": torch.tensor(1.0)}, "noise does not fit"),
        ({"denoise": 0.5}, "needs a starting picture"),
        ({"image": PICTURE}, "64x48, not 48x32"),
        ({"prompt": 5}, "string or a Prompt"),
        ({"prompt": Prompt(torch.zeros(1, 5, 4096), PROMPT.pooled)}, "4096 .T5."),
        ({"prompt": Prompt(torch.zeros(5, 64), PROMPT.pooled)}, "encoded prompt has shapes"),
    ],
)
def test_generate_refusals(arguments, message, dev):
    with pytest.raises(FluxError, match=message):
        dev.generate(**{"prompt": PROMPT, "width": 48, "height": 32} | arguments)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda load: load("flux1-fill").generate("a", 32, 32), "cannot generate from text"),
        (lambda load: load("flux1-dev").fill("a", PICTURE, MASK), "needs FLUX.1 Fill"),
        (lambda load: load("flux1-dev").edit(PICTURE, [REGION]), "needs FLUX.1 Fill"),
        (lambda load: load("flux1-fill").fill("a", PICTURE, torch.zeros(1, 64, 64)), "mask is empty"),
        (lambda load: load("flux1-fill").fill("a", PICTURE, 0.3 * MASK), "mask is empty"),
        (lambda load: load("flux1-fill").fill("a", PICTURE, MASK, torch.zeros(1, 96, 96, 3)), "larger than"),
        (lambda load: load("flux1-fill", adapter=None).fill("a", PICTURE, MASK, GLYPH), "needs the FLUX-Text adapter"),
        (lambda load: load("flux1-fill", adapter=None).edit(PICTURE, [REGION]), "needs the FLUX-Text adapter"),
        (lambda load: load("flux1-fill").edit(PICTURE, []), "no regions"),
        (lambda load: load("flux1-fill").edit(PICTURE, REGION), "list"),
        (lambda load: load("flux1-fill").edit(PICTURE, [REGION], caption=None), "caption"),
        (lambda load: load("flux1-dev", t5=None).generate("a", 32, 32), "needs both text encoders"),
        (lambda load: load("flux1-dev", device="abacus"), "device abacus is not available"),
        (lambda load: load("flux1-dev", dtype=torch.int8), "Cannot compute in"),
    ],
)
def test_other_refusals(call, message, load):
    with pytest.raises(FluxError, match=message):
        call(load)
