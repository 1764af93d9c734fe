"""Users' files on the canvas, through our loader and through stock ones."""

import importlib.util
import os
import sys
from pathlib import Path

import pytest
import torch
from chains import glyph_tokens, loaded, ours, partly_loaded, stock
from safetensors.torch import load_file
from support import layouts
from support.models import changed, relative_error, saved

from flux_core.model.transformer import runs_before_steps


def put(host, folder, name, tensors, metadata=None):
    return saved(tensors, host.base / "models" / folder / f"{name}.safetensors", metadata).name


def edit_with(host, model):
    return ours(host, model, tokens=glyph_tokens(host, loaded(host, "flux1-fill").vae))


def in_layout(layout, tensors):
    """The tensors and metadata of a file, and the plain tensors that it stands for."""
    if layout.startswith("scaled"):
        return layouts.as_scaled_fp8(tensors, layout.removeprefix("scaled "))
    if layout == "plain fp8":
        stored = {name: tensor.to(layouts.FP8) for name, tensor in tensors.items()}
        return stored, None, {name: tensor.float() for name, tensor in stored.items()}
    convert = {
        "bare": dict,
        "prefixed": lambda t: layouts.prefixed(t, "model.diffusion_model."),
        "diffusers": layouts.as_diffusers,
    }
    return convert[layout](tensors), None, tensors


@pytest.mark.parametrize(
    "layout", ["prefixed", "diffusers", "plain fp8", "scaled old", "scaled header", "scaled per layer"]
)
def test_our_loader_reads_every_layout(layout, host, models):
    stored, metadata, meant = in_layout(layout, load_file(models["flux1-fill"]))
    names = (
        put(host, "diffusion_models", layout, stored, metadata),
        put(host, "diffusion_models", f"{layout} meant", meant),
    )
    got, expected = (loaded(host, "", transformer=name).model for name in names)
    assert relative_error(edit_with(host, got), edit_with(host, expected)) < 1e-4
    if "fp8" in layout or "scaled" in layout:
        assert got.model_size() < 0.3 * expected.model_size()


@pytest.mark.parametrize("layout", ["plain fp8", "scaled old", "scaled per layer"])
def test_our_loader_reads_fp8_t5(layout, host, models):
    stored, metadata, meant = in_layout(layout, load_file(models["t5"]))
    names = put(host, "text_encoders", layout, stored, metadata), put(host, "text_encoders", f"{layout} meant", meant)
    encoded = (host.run("EncodeT5CLIP", clip=loaded(host, "flux1-dev", t5=name).clip, prompt="a fox") for name in names)
    assert relative_error(*(result[0][0][0] for result in encoded)) < 1e-4


def test_our_loader_reads_an_all_in_one_checkpoint(host, models):
    parts = [load_file(models[name]) for name in ("flux1-dev", "ae", "t5", "clip")]
    name = "checkpoints/" + put(host, "checkpoints", "all", layouts.all_in_one(*parts))

    def picture(nodes):
        latent = ours(host, nodes.model, host.run("EncodeT5CLIP", clip=nodes.clip, prompt="a fox", t5_length=8)[0])
        return host.run("VAEDecodeFlux", vae=nodes.vae, latent={"samples": latent})[0] - 0.5

    together = loaded(host, "", transformer=name, t5=name, clip=name, vae=name)
    assert relative_error(picture(together), picture(loaded(host, "flux1-dev"))) < 1e-4


def test_long_clip_encodes_as_its_first_positions(host, models):
    tensors, name = load_file(models["clip"]), "text_model.embeddings.position_embedding.weight"
    longer = put(host, "text_encoders", "long", tensors | {name: torch.cat([tensors[name], torch.ones(171, 32)])})
    clips = loaded(host, "flux1-dev", clip=longer).clip, loaded(host, "flux1-dev").clip
    encoded = (host.run("EncodeT5CLIP", clip=clip, prompt="a fox", t5_length=8) for clip in clips)
    assert relative_error(*(result[0][0][1]["pooled_output"] for result in encoded)) < 1e-5


def test_fp8_products_get_the_files_calibration(host, models):
    stored = layouts.as_scaled_fp8(load_file(models["flux1-dev"]), "old")[0] | {
        "img_in.scale_input": torch.tensor(0.25)
    }
    name = put(host, "diffusion_models", "calibrated", stored)
    model = loaded(host, "", transformer=name, weight_dtype="fp8_e4m3fn_fast").model
    state = model.model.diffusion_model.img_in.state_dict()
    assert state.get("scale_input", state.get("input_scale")) == 0.25


def test_weight_dtype_fp8_equals_a_plain_fp8_file(host, models):
    name = put(host, "diffusion_models", "cast", in_layout("plain fp8", load_file(models["flux1-fill"]))[0])
    cast, file = loaded(host, "flux1-fill", weight_dtype="fp8_e4m3fn").model, loaded(host, "", transformer=name).model
    assert relative_error(edit_with(host, cast), edit_with(host, file)) < 1e-4


@pytest.fixture
def any_size(host, monkeypatch):
    """Older stock loaders assume the real widths. Tell them the tiny models' own."""
    detection = host.comfy.model_detection
    detect = detection.detect_unet_config
    sizes = {"hidden_size": 256, "num_heads": 2, "context_in_dim": 64, "vec_in_dim": 32}
    monkeypatch.setattr(detection, "detect_unet_config", lambda *a, **k: (found := detect(*a, **k)) and found | sizes)


@pytest.mark.parametrize("layout", ["bare", "prefixed", "diffusers", "plain fp8", "scaled old", "scaled header"])
def test_a_stock_loaders_model_edits_and_generates(layout, host, models, any_size):
    def both(name):
        stored, metadata, meant = in_layout(layout, load_file(models[name]))
        file = put(host, "diffusion_models", f"stock {name} {layout}", stored, metadata)
        plain = put(host, "diffusion_models", f"stock {name} {layout} meant", meant)
        return host.stock.UNETLoader().load_unet(file, "default")[0], loaded(host, "", transformer=plain).model

    # On a CPU the host may compute a quantised model in bfloat16.
    tolerance = 1e-4 if layout in ("bare", "prefixed", "diffusers") else 5e-2
    assert relative_error(*(edit_with(host, model) for model in both("flux1-fill"))) < tolerance
    model, _ = both("flux1-dev")
    assert relative_error(ours(host, model), stock(host, model)) < tolerance


def test_the_checkpoint_loaders_model_edits(host, models, any_size):
    tensors = layouts.prefixed(load_file(models["flux1-fill"]), "model.diffusion_model.")
    path = saved(tensors | layouts.prefixed(load_file(models["ae"]), "vae."), host.base / "checkpoint.safetensors")
    # As CheckpointLoaderSimple calls it, less the VAE and encoders, which it can build only at the real sizes.
    model = host.comfy.sd.load_checkpoint_guess_config(str(path), output_vae=False, output_clip=False)[0]
    assert relative_error(edit_with(host, model), edit_with(host, loaded(host, "flux1-fill").model)) < 1e-4


@pytest.mark.skipif("COMFYUI_GGUF_PATH" not in os.environ, reason="set COMFYUI_GGUF_PATH to a ComfyUI-GGUF checkout")
def test_comfyui_ggufs_model_edits_and_generates(host, models, any_size):
    spec = importlib.util.spec_from_file_location("gguf_pack", Path(os.environ["COMFYUI_GGUF_PATH"], "__init__.py"))
    pack = sys.modules["gguf_pack"] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(pack)
    for name, run in (("flux1-fill", edit_with), ("flux1-dev", ours)):
        path = host.base / "models" / "diffusion_models" / f"{name}.gguf"
        meant = put(host, "diffusion_models", f"{name} gguf", layouts.write_gguf(load_file(models[name]), path, "Q8_0"))
        (model,) = pack.NODE_CLASS_MAPPINGS["UnetLoaderGGUF"]().load_unet(path.name)
        assert relative_error(run(host, model), run(host, loaded(host, "", transformer=meant).model)) < 5e-3


def test_a_short_budget_keeps_the_layers_of_every_step(host):
    fill = loaded(host, "flux1-fill")
    tokens, tree = glyph_tokens(host, fill.vae), fill.model.model.diffusion_model
    with partly_loaded(host, 0.93):
        ours(host, fill.model, tokens=tokens)
        left_out = [name for name, layer in tree.named_modules() if hasattr(layer, "prev_comfy_cast_weights")]
    assert all(tree.get_submodule(name).weight.untyped_storage().resizable() for name in left_out)  # not mapped
    assert left_out and [name for name in left_out if not runs_before_steps(name)] == []


def test_the_host_is_asked_for_room_for_the_glyph_stream_and_the_key_cache(host, monkeypatch):
    fill, asked = loaded(host, "flux1-fill"), []
    plain, with_glyph = glyph_tokens(host, fill.vae, glyph=None), glyph_tokens(host, fill.vae)
    memory = host.comfy.model_management
    load = memory.load_models_gpu
    monkeypatch.setattr(
        memory, "load_models_gpu", lambda *a, **k: asked.append(k["minimum_memory_required"]) or load(*a, **k)
    )
    for tokens, speed in ((plain, "exact"), (with_glyph, "exact"), (with_glyph, "fast")):
        ours(host, fill.model, tokens=tokens, speed=speed)
    assert asked[1] == 2 * asked[0]
    keys_and_values = 2 * 4 * (512 + 24 + 24) * 256 * 4
    assert keys_and_values <= asked[2] - asked[1] < 1.5 * keys_and_values


@pytest.mark.parametrize(
    ("role", "folder", "source", "change", "message"),
    [
        ("transformer", "diffusion_models", "ae", dict, "holds a VAE"),
        ("transformer", "diffusion_models", "flux1-dev", lambda t: dict(list(t.items())[1:]), "missing the tensor"),
        ("vae", "vae", "ae", lambda t: dict(list(t.items())[1:]), "missing the tensor"),
        ("t5", "text_encoders", "clip", dict, "holds a CLIP"),
    ],
)
def test_wrong_files_are_refused(role, folder, source, change, message, host, models):
    path = changed(models[source], host.base / "models" / folder / f"wrong {role} {source}.safetensors", change)
    with pytest.raises(host.error, match=message):
        loaded(host, "flux1-dev", **{role: path.name})


def test_truncated_and_missing_files_are_refused(host, models):
    (host.base / "models" / "vae" / "half.safetensors").write_bytes(models["ae"].read_bytes()[:100_000])
    for name, message in (("half.safetensors", "truncated"), ("gone.safetensors", "no gone.safetensors in models/vae")):
        with pytest.raises(host.error, match=message):
            loaded(host, "flux1-dev", vae=name)


@pytest.mark.parametrize(("kind", "message"), [("chroma", "Chroma"), ("flux2", "FLUX.2"), ("flux", "Nunchaku")])
def test_other_architectures_are_refused_by_name(kind, message, host):
    model = loaded(host, "flux1-dev").model
    model.model.model_config.unet_config["image_model"] = kind
    model.model.diffusion_model = torch.nn.Identity()
    with pytest.raises(host.error, match=message):
        ours(host, model)
