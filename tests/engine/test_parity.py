"""Every stored output of the upstream code, on the same tiny random weights."""

import json

import pytest
import torch
from safetensors.torch import load_file
from support.models import PARITY, relative_error

from flux_core import Prompt
from flux_core.model import autoencoder, forward
from flux_core.model.attention import Kernels, rope_table, rotate_complex, rotate_real
from flux_core.model.prepare import Conditions, Positioned, conditioning_vectors, prepare, sinusoid
from flux_core.picture_files import read_mask, read_picture
from flux_core.sampling.fill import fill_tokens
from flux_core.sampling.schedule import schedule, shift_for
from flux_core.sampling.tokens import pack, pack_mask, to_raw, to_scaled, token_ids, unpack

INDEX = json.loads((PARITY / "cases" / "index.json").read_text("utf-8"))
TOLERANCE = 1e-3


def case(name):
    return INDEX[name], load_file(PARITY / "cases" / f"{name}.safetensors")


def assert_close(got, expected):
    assert relative_error(got, expected) < TOLERANCE


def pictures_of(settings):
    glyph = read_picture(PARITY / settings["glyph"]).pixels if "glyph" in settings else None
    return read_picture(PARITY / settings["image"]).pixels, read_mask(PARITY / settings["mask"]), glyph


@pytest.mark.parametrize("name", [name for name in INDEX if name.endswith(("_denoise", "_generate"))])
def test_end_to_end(name, load):
    settings, tensors = case(name)
    pipeline = load(settings["model"], t5=None, clip=None)
    decoded, decode = [], pipeline.backend.decode
    pipeline.backend.decode = lambda latent: decoded.append(latent) or decode(latent)
    prompt = Prompt(tensors["txt"], tensors["pooled"])
    sampling = {"steps": settings["steps"], "guidance": settings.get("guidance", 3.5), "noise": tensors["noise"]}
    if "image" in settings:
        picture = pipeline.fill(prompt, *pictures_of(settings), **sampling)
        tokens = fill_tokens(pipeline.backend.encode, *pictures_of(settings), pipeline.backend.adapter)
        assert_close(tokens.context, tensors["expected_context"])
        if "glyph" in settings:
            assert_close(tokens.glyph.positioned.tokens, tensors["expected_cond"])
    else:
        picture = pipeline.generate(prompt, settings["width"], settings["height"], **sampling)
    assert_close(to_scaled(decoded[0]), tensors["expected_latent"])
    assert_close(picture.movedim(-1, 1) * 2 - 1, tensors["expected_image"].clamp(-1, 1))


@pytest.mark.parametrize("with_gradients", [False, True], ids=["in place", "plain"])
@pytest.mark.parametrize("name", [name for name in INDEX if name.endswith("_forward")])
def test_forward_stage_by_stage(name, with_gradients, load, monkeypatch):
    settings, tensors = case(name)
    backend, stages = load(settings["model"]).backend, []
    for block in ("double_block", "single_block"):
        run = getattr(forward, block)
        monkeypatch.setattr(forward, block, lambda *args, run=run: stages.append(run(*args)) or stages[-1])
    glyph = Positioned(tensors["cond"], tensors["cond_ids"]) if "cond" in tensors else None
    guidance = torch.tensor([settings["guidance"]]) if "guidance" in settings else None
    conditions = Conditions(
        tensors["txt"], tensors["pooled"], guidance, tensors["img_ids"], None, glyph, backend.adapter
    )
    sigmas = torch.tensor([[settings["sigma"], 0.0]])

    with torch.set_grad_enabled(with_gradients):
        prepared = prepare(backend.transformer, conditions, sigmas, Kernels())
        got = {"velocity": forward.forward(backend.transformer, prepared, tensors["img"], 0)}
    got["vec"], got["vec_cond"] = conditioning_vectors(backend.transformer, conditions, sigmas).unbind(1)
    got |= {"in_img": backend.transformer.img_in(tensors["img"]), "in_txt": prepared.txt, "in_cond": prepared.glyph}
    for i, (text, image) in enumerate(stages[:2]):
        got |= {f"double{i}_txt": text[0].x, f"double{i}_img": image[0].x, f"double{i}_cond": image[-1].x}
    got["single0_txt"], got["single0_img"] = stages[2][0].x.tensor_split([tensors["txt"].shape[1]], dim=1)
    got |= {"single0_cond": stages[2][-1].x, "single1_img": stages[3][0].x}

    expected = {key.removeprefix("expected_") for key in tensors if key.startswith("expected_")}
    for key in expected - {"single1_txt", "single1_cond"}:  # these two feed nothing and are never computed
        assert_close(got[key], tensors[f"expected_{key}"])


def test_timestep_embedding():
    _, tensors = case("timestep_embedding")
    assert_close(sinusoid(1000 * tensors["t"]), tensors["expected"])


@pytest.mark.parametrize("rotate", [rotate_real, rotate_complex])
def test_rope(rotate):
    _, tensors = case("rope")
    table = rope_table(tensors["ids"])
    assert_close(table, torch.stack([tensors["expected_cos"], tensors["expected_sin"]], dim=-1))
    for name in "qk":
        assert_close(rotate(tensors[name], table), tensors[f"expected_{name}"])


def test_packing():
    _, tensors = case("pack")
    assert torch.equal(pack(tensors["latent"]), tensors["expected_tokens"])
    assert torch.equal(unpack(tensors["expected_tokens"], 6, 10), tensors["latent"])
    assert torch.equal(token_ids(6, 10), tensors["expected_ids"])
    _, tensors = case("mask_pack")
    assert torch.equal(pack_mask(tensors["mask"]), tensors["expected_tokens"])


def test_schedules():
    settings, tensors = case("schedules")
    for name, given in settings["schedules"].items():
        sigmas = schedule(given["steps"], shift_for(given["tokens"]) if given["shift"] else 0)
        assert (sigmas - tensors[name]).abs().max() < 1e-6


def test_vae(load):
    vae = load("flux1-dev").backend.vae
    _, tensors = case("vae_encode")
    raw = autoencoder.encode(vae, tensors["pixels"])
    assert_close(raw, tensors["expected_raw"])
    assert_close(to_scaled(raw), tensors["expected_latent"])
    _, tensors = case("vae_decode")
    assert_close(autoencoder.decode(vae, to_raw(tensors["latent"])), tensors["expected_image"])
