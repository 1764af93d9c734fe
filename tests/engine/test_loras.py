"""Ordinary LoRAs in the library, against the same deltas merged into the file."""

import json

import pytest
import torch
from safetensors.torch import load_file
from support.models import box_mask, random_picture, random_tensor, relative_error, saved

from flux_core import FluxError, Prompt

PROMPT = Prompt(random_tensor(1, 5, 64), random_tensor(1, 32))
DOWN = random_tensor(4, 256, seed=1) / 8
UPS = {
    "double_blocks.1.txt_attn.qkv": random_tensor(768, 4, seed=2) / 4,
    "single_blocks.0.linear1": random_tensor(1792, 4, seed=3) / 4,
    "final_layer.adaLN_modulation.1": random_tensor(512, 4, seed=4) / 4,
}
QKV, LINEAR1, FINAL = UPS.values()
PEFT_UPS = {
    **{f"transformer_blocks.1.attn.add_{x}_proj": up for x, up in zip("qkv", QKV.chunk(3), strict=True)},
    **{f"single_transformer_blocks.0.attn.to_{x}": up for x, up in zip("qkv", LINEAR1[:768].chunk(3), strict=True)},
    "single_transformer_blocks.0.proj_mlp": LINEAR1[768:],
    "norm_out.linear": FINAL.roll(256, 0),
}


def named(ups, name, down, up, **extras):
    leaves = {module: {down: DOWN, up: tensor, **extras} for module, tensor in ups.items()}
    return {f"{name(module)}.{leaf}": tensor for module, own in leaves.items() for leaf, tensor in own.items()}


def kohya(ups, prefix="lora_unet_"):
    names = ("lora_down.weight", "lora_up.weight")
    return named(ups, lambda module: prefix + module.replace(".", "_"), *names, alpha=torch.tensor(2.0))


def peft(ups, prefix="transformer."):
    return named(ups, lambda module: prefix + module, "lora_A.weight", "lora_B.weight")


def picture(pipeline):
    return pipeline.generate(PROMPT, 48, 32, steps=2) - 0.5


@pytest.fixture(scope="module")
def merged(models, load, tmp_path_factory):
    tensors = load_file(models["flux1-dev"])
    tensors |= {f"{layer}.weight": tensors[f"{layer}.weight"] + 0.4 * up @ DOWN for layer, up in UPS.items()}
    return picture(load("flux1-dev", transformer=saved(tensors, tmp_path_factory.mktemp("merged") / "m.safetensors")))


@pytest.mark.parametrize(
    ("tensors", "metadata", "strength"),
    [
        (kohya(UPS), None, 0.8),
        (kohya(PEFT_UPS, "lora_transformer_"), None, 0.8),
        (peft(PEFT_UPS), None, 0.4),
        (peft(PEFT_UPS, ""), None, 0.4),
        (peft(PEFT_UPS, "base_model.model."), None, 0.4),
        (peft(UPS, "diffusion_model."), None, 0.4),
        (peft(PEFT_UPS), {"lora_adapter_metadata": json.dumps({"transformer.lora_alpha": 8})}, 0.2),
    ],
    ids=["kohya", "OneTrainer", "PEFT", "PEFT bare", "PEFT wrapped", "ComfyUI", "alpha in the header"],
)
def test_one_delta_in_every_naming(tensors, metadata, strength, load, merged, tmp_path):
    lora = saved(tensors, tmp_path / "lora.safetensors", metadata)
    assert relative_error(picture(load("flux1-dev", loras=[(lora, strength)])), merged) < 1e-4
    assert relative_error(picture(load("flux1-dev")), merged) > 0.05


def test_xlabs_names(load, tmp_path):
    xlabs = named({"double_blocks.1.processor.qkv_lora2": QKV}, str, "down.weight", "up.weight")
    files = [saved(t, tmp_path / f"{i}.safetensors") for i, t in enumerate([xlabs, peft({next(iter(UPS)): QKV}, "")])]
    assert torch.equal(*(picture(load("flux1-dev", loras=[(file, 1.0)])) for file in files))


def test_switching_leaves_nothing_behind_and_loras_add_up(load, merged, tmp_path):
    a, b = saved(kohya(UPS), tmp_path / "a.safetensors"), saved(peft(PEFT_UPS), tmp_path / "b.safetensors")
    pipeline, results, prints = load("flux1-dev"), [], []
    for loras in ([(a, 1)], [(b, -1)], [], [(a, 1)], [(a, 0.4), (b, 0.2)]):
        pipeline.set_loras(loras)
        results.append(picture(pipeline))
        prints.append(pipeline.fingerprint)
    assert torch.equal(results[0], results[3]) and not torch.equal(results[0], results[1])
    assert torch.equal(results[2], picture(load("flux1-dev")))
    assert relative_error(results[4], merged) < 1e-4
    assert prints[0] == prints[3] and len(set(prints)) == 4


def test_a_dev_lora_on_fill_is_zero_padded_and_joins_the_adapter(models, load, tmp_path):
    down, up, tensors = random_tensor(4, 64) / 4, random_tensor(256, 4) / 4, load_file(models["flux1-fill"])
    tensors["img_in.weight"] = tensors["img_in.weight"] + torch.nn.functional.pad(up @ down, (0, 320))
    lora = saved(
        {"transformer.x_embedder.lora_A.weight": down, "transformer.x_embedder.lora_B.weight": up},
        tmp_path / "l.safetensors",
    )
    inputs = (PROMPT, random_picture(48, 32), box_mask(48, 32, 8, 8, 40, 24), torch.zeros(1, 32, 48, 3))
    got = load("flux1-fill", loras=[(lora, 1.0)]).fill(*inputs, steps=2)
    wanted = load("flux1-fill", transformer=saved(tensors, tmp_path / "m.safetensors")).fill(*inputs, steps=2)
    assert relative_error(got - 0.5, wanted - 0.5) < 1e-4


@pytest.mark.parametrize(
    ("tensors", "message"),
    [
        (kohya({"input_blocks.4.1.proj_in": QKV}), "matches no layer"),
        (kohya(UPS | {"middle_block.1.proj_in": QKV}), "matches no layer.*middle_block"),
        (kohya({"text_model.encoder.layers.0.mlp.fc1": QKV}, "lora_te1_"), "matches no layer"),
        (kohya({"double_blocks.7.img_attn.qkv": QKV}), "does not fit this model at double_blocks.7"),
        (kohya({"double_blocks.0.img_attn.proj": QKV}), "does not fit"),
        (kohya({"double_blocks.0.img_attn.proj": QKV[:100]}), "does not fit"),
        (kohya(UPS) | {"lora_unet_single_blocks_0_linear1.dora_scale": DOWN}, "DoRA"),
        ({"lycoris_proj_out.lokr_w1": DOWN}, "LoKr"),
    ],
)
def test_a_lora_that_would_not_apply_whole_is_refused(tensors, message, load, tmp_path):
    with pytest.raises(FluxError, match=message):
        load("flux1-dev", loras=[(saved(tensors, tmp_path / "lora.safetensors"), 1.0)])
