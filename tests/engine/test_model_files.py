"""The files that users have give the same result, or one message that says why not."""

import json
import pickle
import subprocess
import sys

import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from support import layouts
from support.models import changed, random_tensor, relative_error, saved

from flux_core import FluxError, Pipeline
from flux_core.bundled import DEMO_FILES
from flux_core.model.files import read_weights
from flux_core.model.model_set import read_models
from flux_core.model.survey import ModelFolder, choose_files, identify
from flux_core.model.transformer import FluxConfig, build_transformer
from flux_core.model.weights import Stored, shapes_of

SPELLINGS = ["old", "header", "per layer"]


def picture(pipeline):
    return pipeline.generate("a fox", 48, 32, steps=2) - 0.5


def assert_same(got, wanted):
    assert relative_error(got, wanted) < 1e-4  # the last bits depend on how a file aligns its tensors


@pytest.fixture(scope="module")
def dev(models):
    return load_file(models["flux1-dev"])


@pytest.fixture(scope="module")
def expected(load):
    return picture(load("flux1-dev"))


@pytest.mark.parametrize(
    "layout",
    [
        lambda tensors: layouts.prefixed(tensors, "model.diffusion_model."),
        lambda tensors: {name.replace("_norm.scale", "_norm.weight"): t for name, t in tensors.items()},
        layouts.as_diffusers,
    ],
    ids=["prefixed", "norms renamed", "diffusers"],
)
def test_layouts(layout, dev, load, expected, tmp_path):
    assert_same(picture(load("flux1-dev", transformer=saved(layout(dev), tmp_path / "模型 1.sft"))), expected)


def test_all_in_one(models, expected, tmp_path):
    parts = [load_file(models[name]) for name in ("flux1-dev", "ae", "t5", "clip")]
    path = saved(layouts.all_in_one(*parts), tmp_path / "all.safetensors")
    assert_same(picture(Pipeline.load(path, path, path, path, device="cpu")), expected)
    assert set(choose_files({"transformer": str(path)}, None, editing=False).values()) == {path}


def test_a_folder_saved_by_diffusers_gives_what_diffusers_computes(models, tmp_path):
    import diffusers

    torch.manual_seed(0)
    sizes = {"num_layers": 1, "num_single_layers": 3, "num_attention_heads": 1, "guidance_embeds": True}
    transformer = diffusers.FluxTransformer2DModel(**sizes, joint_attention_dim=64, pooled_projection_dim=32)
    levels = {"down_block_types": ["DownEncoderBlock2D"] * 4, "up_block_types": ["UpDecoderBlock2D"] * 4}
    levels |= {"block_out_channels": [32, 32, 64, 64], "use_quant_conv": False, "use_post_quant_conv": False}
    vae = diffusers.AutoencoderKL(**levels, latent_channels=16, scaling_factor=0.3611, shift_factor=0.1159)
    transformer.save_pretrained(tmp_path / "transformer", max_shard_size="2MB")
    vae.save_pretrained(tmp_path / "vae")
    changed(models["t5"], tmp_path / "text_encoder_2" / "model.safetensors", dict)
    changed(models["clip"], tmp_path / "text_encoder" / "model.safetensors", dict)
    assert len(list((tmp_path / "transformer").glob("*.safetensors"))) > 1

    pipeline, noise = Pipeline.load(*[tmp_path] * 4, device="cpu"), random_tensor(1, 16, 6, 8)
    (prompt,) = pipeline.encode_prompts(["a fox"])
    scheduler = diffusers.FlowMatchEulerDiscreteScheduler(use_dynamic_shifting=True, max_shift=1.15)
    reference = diffusers.FluxPipeline(scheduler, vae, None, None, None, None, transformer)
    inputs = {"prompt_embeds": prompt.t5, "pooled_prompt_embeds": prompt.pooled, "height": 48, "width": 64}
    latents = reference._pack_latents(noise, 1, 16, 6, 8)
    theirs = reference(**inputs, latents=latents, num_inference_steps=3, output_type="pt").images.movedim(1, -1)
    assert relative_error(pipeline.generate(prompt, 64, 48, steps=3, noise=noise) - 0.5, theirs - 0.5) < 1e-3


@pytest.mark.parametrize("kind", [torch.float8_e4m3fn, torch.float8_e5m2, torch.bfloat16, torch.float16, torch.float64])
def test_plain_storage_types(kind, dev, load, tmp_path):
    stored = {name: tensor.to(kind) for name, tensor in dev.items()}
    meant = saved({name: tensor.float() for name, tensor in stored.items()}, tmp_path / "meant.safetensors")
    got = picture(load("flux1-dev", transformer=saved(stored, tmp_path / "stored.safetensors")))
    assert_same(got, picture(load("flux1-dev", transformer=meant)))


@pytest.mark.parametrize("spelling", SPELLINGS)
@pytest.mark.parametrize("part", ["transformer", "t5", "diffusers"])
def test_scaled_fp8_is_weight_times_scale(part, spelling, dev, models, load, tmp_path):
    source = {"transformer": dev, "t5": load_file(models["t5"]), "diffusers": layouts.as_diffusers(dev)}[part]
    stored, metadata, meant = layouts.as_scaled_fp8(source, spelling)
    role = "t5" if part == "t5" else "transformer"
    got = picture(load("flux1-dev", **{role: saved(stored, tmp_path / "stored.safetensors", metadata)}))
    assert_same(got, picture(load("flux1-dev", **{role: saved(meant, tmp_path / "meant.safetensors")})))


@pytest.mark.parametrize("kind", ["Q8_0", "Q5_1", "Q4_0", "BF16"])
def test_gguf_transformer(kind, dev, load, tmp_path):
    meant = saved(layouts.write_gguf(dev, tmp_path / "dev.gguf", kind), tmp_path / "meant.safetensors")
    got = picture(load("flux1-dev", transformer=tmp_path / "dev.gguf"))
    assert relative_error(got, picture(load("flux1-dev", transformer=meant))) < 5e-3  # unpacked in float16


@pytest.mark.parametrize("kind", ["Q2_K", "Q3_K", "Q4_K", "Q5_K", "Q6_K", "IQ4_XS"])
def test_gguf_block_types_that_only_llama_cpp_writes(kind, tmp_path):
    import gguf

    kind, writer = gguf.GGMLQuantizationType[kind], gguf.GGUFWriter(tmp_path / "blocks.gguf", "flux")
    # Any bytes are valid blocks. Below 0x30, their float16 scales are small and finite.
    blocks = np.random.default_rng(0).integers(0x10, 0x30, (4, 2 * gguf.GGML_QUANT_SIZES[kind][1]), np.uint8)
    writer.add_tensor("layer.weight", blocks, raw_dtype=kind)
    layouts.finish_gguf(writer)
    got = read_weights(tmp_path / "blocks.gguf").get("layer.weight").dense(torch.device("cpu"), torch.float32)
    assert relative_error(got, torch.from_numpy(gguf.dequantize(blocks, kind))) < 5e-3


def test_gguf_t5(models, load, tmp_path):
    import gguf

    tensors, names = load_file(models["t5"]), gguf.get_tensor_name_map(gguf.MODEL_ARCH.T5ENCODER, 2)
    theirs = {name: names.get_name(name, try_suffixes=[".weight"]) for name in tensors}
    meant = layouts.write_gguf(
        {theirs[name]: t for name, t in tensors.items()}, tmp_path / "t5.gguf", "Q8_0", "t5encoder"
    )
    plain = saved({name: meant[theirs[name]] for name in tensors}, tmp_path / "t5.safetensors")
    got, wanted = (load("flux1-dev", t5=path).encode_prompts(["a fox"])[0].t5 for path in (tmp_path / "t5.gguf", plain))
    assert relative_error(got, wanted) < 5e-3


def without(name):
    return lambda tensors: {key: tensor for key, tensor in tensors.items() if key != name}


def adding(name, tensor=None):
    return lambda tensors: tensors | {name: torch.ones(1) if tensor is None else tensor}


def quant_note(name):
    return adding("img_in.comfy_quant", torch.tensor(list(json.dumps({"format": name}).encode()), dtype=torch.uint8))


@pytest.mark.parametrize(
    ("role", "source", "change", "message"),
    [
        (
            "transformer",
            "flux1-dev",
            without("single_blocks.1.linear2.bias"),
            "missing the tensor single_blocks.1.linear2",
        ),
        ("transformer", "flux1-dev", without("guidance_in.in_layer.weight"), "missing the tensor guidance_in"),
        ("transformer", "flux1-dev", without("img_in.weight"), "missing the tensor img_in"),
        ("transformer", "flux1-dev", adding("txt_in.bias"), r"txt_in.bias has shape \[1\]"),
        ("transformer", "flux1-dev", adding("img_in.mystery_scale"), "does not have: img_in.mystery_scale"),
        ("transformer", "flux1-dev", adding("nowhere.scale_weight"), "would go unused"),
        (
            "transformer",
            "flux1-dev",
            lambda t: without("img_in.scale_weight")(layouts.as_scaled_fp8(t, "old")[0]),
            "scale of img_in is missing",
        ),
        ("transformer", "flux1-dev", adding("img_in.weight.quant_state.bitsandbytes__nf4"), "NF4"),
        ("transformer", "flux1-dev", adding("transformer_blocks.0.mlp_fc1.qweight"), "Nunchaku"),
        ("transformer", "flux1-dev", quant_note("mxfp8"), "mxfp8"),
        ("transformer", "flux1-dev", adding("img_in.weight_scale_2"), "nvfp4"),
        ("transformer", "flux1-dev", adding("distilled_guidance_layer.norms.0.scale"), "Chroma"),
        ("transformer", "flux1-dev", adding("double_stream_modulation_img.lin.weight"), "FLUX.2"),
        ("transformer", "ae", dict, "holds a VAE, but a FLUX.1 transformer is needed"),
        ("transformer", "flux-text-lora", dict, "holds a LoRA"),
        ("vae", "ae", without("decoder.up.2.upsample.conv.bias"), "missing the tensor decoder.up.2"),
        ("vae", "ae", adding("decoder.conv_in.weight", torch.ones(128, 4, 3, 3)), "another model's VAE"),
        ("t5", "clip", dict, "holds a CLIP text encoder, but a T5"),
        ("t5", "t5", without("encoder.block.1.layer.0.SelfAttention.v.weight"), "missing the tensor"),
        ("clip", "clip", without("text_model.final_layer_norm.bias"), "missing the tensor"),
        ("adapter", "flux-text-lora", dict, "needs FLUX.1 Fill"),
        ("adapter", "flux1-fill", dict, "but a LoRA is needed"),
        ("adapter", "flux-text-lora", without("transformer.x_embedder.lora_B.weight"), "both halves"),
        ("adapter", "flux-text-lora", lambda t: {k: v for k, v in t.items() if ".1.attn.to_v" not in k}, "not a whole"),
        (
            "adapter",
            "flux-text-lora",
            lambda t: {k.replace("ff.", "ff_context."): v for k, v in t.items()},
            "not the FLUX-Text",
        ),
    ],
)
def test_wrong_files_are_refused_by_name(role, source, change, message, models, load, tmp_path):
    with pytest.raises(FluxError, match=message):
        load("flux1-dev", **{role: changed(models[source], tmp_path / "file.safetensors", change)})


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("absent.safetensors", None, "no model file at"),
        ("half.safetensors", lambda whole: whole[: len(whole) // 2], "truncated.*Download it again"),
        ("empty.safetensors", lambda whole: b"", "truncated"),
        ("page.safetensors", lambda whole: b"<!DOCTYPE html><title>Access denied</title>", "not a safetensors file"),
        ("page.gguf", lambda whole: b"<!DOCTYPE html><title>Access denied</title>", "not a GGUF file"),
        ("old.ckpt", lambda whole: pickle.dumps({}), "never opened"),
    ],
)
def test_unreadable_files(name, content, message, models, load, tmp_path):
    if content:
        (tmp_path / name).write_bytes(content(models["flux1-dev"].read_bytes()))
    with pytest.raises(FluxError, match=message):
        load("flux1-dev", transformer=tmp_path / name)


@pytest.mark.parametrize(("role", "message"), [("t5", "16 .T5."), ("adapter", "adapter is for width 256 with 1 . 3")])
def test_the_miniatures_files_do_not_mix_with_others(role, message, load):
    with pytest.raises(FluxError, match=message):
        load("flux1-fill", **{role: DEMO_FILES[role]})


def test_a_full_paging_file_is_not_blamed_on_the_model(models):
    def refuse(path):
        raise OSError("The paging file is too small for this operation to complete. (os error 1455)")

    with pytest.raises(FluxError, match=r"no room to map ae.safetensors.*paging file at least"):
        read_weights(models["ae"], refuse)


def test_a_checkpoint_is_mapped_once(models, tmp_path):
    parts, mapped = [load_file(models[name]) for name in ("flux1-dev", "ae", "t5", "clip")], []
    path = saved(layouts.all_in_one(*parts), tmp_path / "all.safetensors")
    read_models(path, path, path, path, lambda name: mapped.append(name) or load_file(name))
    assert mapped == [str(path)]


@pytest.mark.parametrize("quantised", [False, True])
def test_a_diffusers_layout_is_identified_from_shapes(quantised, dev, tmp_path):
    tensors = layouts.as_diffusers(dev)
    (found,) = identify(saved(layouts.as_scaled_fp8(tensors, "old")[0] if quantised else tensors, tmp_path / "a.sft"))
    assert (found.role, "scaled float8" in found.note) == ("generator", quantised)


def test_files_are_found_in_a_models_folder_by_content(models, tmp_path):
    places = {"flux1-fill": "unet/a", "flux1-dev": "diffusion_models/b", "ae": "vae/c", "t5": "clip/d"}
    places |= {"clip": "text_encoders/sub/e", "flux-text-lora": "loras/f"}
    paths = {name: changed(models[name], tmp_path / f"{place}.safetensors", dict) for name, place in places.items()}
    (tmp_path / "vae" / "broken.safetensors").write_bytes(b"half")
    chosen = choose_files({}, ModelFolder(tmp_path), editing=True)
    assert list(map(chosen.get, ["transformer", "vae", "t5", "clip", "adapter"])) == list(
        map(paths.get, ["flux1-fill", "ae", "t5", "clip", "flux-text-lora"])
    )
    schnell = changed(models["flux1-schnell"], tmp_path / "unet" / "g.safetensors", dict)
    with pytest.raises(FluxError, match=r"more than one.*--transformer"):
        choose_files({}, ModelFolder(tmp_path), editing=False)
    assert (
        choose_files({"transformer": "g.safetensors"}, ModelFolder(tmp_path), editing=False)["transformer"] == schnell
    )
    paths["ae"].unlink()
    with pytest.raises(FluxError, match=r"no FLUX.1 VAE. Download https://"):
        choose_files({}, ModelFolder(tmp_path), editing=True)


@pytest.mark.parametrize("kind", [torch.float8_e4m3fn, torch.float64])
def test_a_device_without_fp8_or_float64_is_sent_neither(kind):
    stored = Stored(torch.ones(4, 4).to(kind), (4, 4), torch.tensor(0.5))
    sent = []

    class Watch(torch.utils._python_dispatch.TorchDispatchMode):
        def __torch_dispatch__(self, op, types, args=(), kwargs=None):
            sent.append(result := op(*args, **kwargs or {}))
            return result

    with Watch():
        stored.dense(torch.device("meta"), torch.bfloat16)  # stands for Apple's GPU
    assert {tensor.dtype for tensor in sent if tensor.is_meta} == {torch.bfloat16, torch.float32}


PEAK_WHILE_LOADING = """
import sys, torch
from flux_core import Pipeline, Prompt
prompt = Prompt(torch.ones(1, 4, 64), torch.ones(1, 32))
Pipeline.load(sys.argv[1], sys.argv[2], device="cpu").generate(prompt, 16, 16, steps=1)
open("/proc/self/clear_refs", "w").write("5")
peak = lambda: int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) * 1024
before = peak()
Pipeline.load(sys.argv[3], sys.argv[2], device="cpu").generate(prompt, 16, 16, steps=1)
print(peak() - before)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak from /proc")
def test_loading_and_running_a_500_mb_fp8_file_takes_little_more_ram(models, tmp_path):
    with torch.device("meta"):
        shapes = shapes_of(build_transformer(FluxConfig(64, 768, 3072, 12, 26, 64, 32)))
    path = saved(
        {name: torch.zeros(shape, dtype=layouts.FP8) for name, shape in shapes.items()}, tmp_path / "big.safetensors"
    )
    command = [sys.executable, "-c", PEAK_WHILE_LOADING, models["flux1-dev"], models["ae"], path]
    growth, size = int(subprocess.run(command, capture_output=True, check=True).stdout), path.stat().st_size
    path.unlink()
    assert size > 480e6
    assert growth < 1.3 * size
