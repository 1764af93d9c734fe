"""Random files of the real widths give the same picture through the nodes and through the library."""

import math
import shutil

import pytest
import torch
from safetensors.torch import save_file
from support.models import box_mask, random_picture
from support.server import Graph, our_chain, pictures, running_server

from benchmarks.random_models import adapter_tensors, transformer_tensors
from flux_core import Pipeline, draw_glyphs, regions_from_mask
from flux_core.model.autoencoder import VaeConfig, build_vae
from flux_core.model.transformer import FluxConfig

CONFIG = FluxConfig(in_channels=384, double_blocks=2, single_blocks=2)
PROMPT = "a shop, that reads 欢迎 OPEN ."


def t5_xxl_in_scaled_fp8():
    import transformers

    config = transformers.T5Config(
        d_model=4096, d_ff=10240, num_heads=64, num_layers=24, feed_forward_proj="gated-gelu"
    )
    with torch.device("meta"):
        shapes = {name: t.shape for name, t in transformers.T5EncoderModel(config).named_parameters()}
    pool, tensors = torch.randn(50_000_000).mul(64).to(torch.float8_e4m3fn), {}
    for number, (name, shape) in enumerate(shapes.items()):
        if len(shape) == 1 or "shared" in name or "_bias" in name:
            tensors[name] = (torch.ones if len(shape) == 1 else torch.randn)(shape, dtype=torch.bfloat16)
            continue
        tensors[name] = pool[1009 * number :][: shape.numel()].view(shape).clone()
        gain = 1 / 8 if name.endswith(".q.weight") else 1  # T5 does not scale its attention logits
        tensors[name.replace(".weight", ".scale_weight")] = torch.tensor(gain / 64 / math.sqrt(shape[1]))
    return tensors | {"scaled_fp8": torch.zeros(0, dtype=torch.float8_e4m3fn)}


def clip_l():
    import transformers

    sizes = {"hidden_size": 768, "intermediate_size": 3072, "num_attention_heads": 12}
    tensors = transformers.CLIPTextModel(transformers.CLIPTextConfig(**sizes)).half().state_dict()
    return {"text_model." + name.removeprefix("text_model."): tensor for name, tensor in tensors.items()}


@pytest.fixture
def files(tmp_path):
    torch.manual_seed(0)
    makers = {
        "transformer": ("diffusion_models", lambda: transformer_tensors(CONFIG)),
        "adapter": ("loras", lambda: adapter_tensors(CONFIG, 256)),
        "vae": ("vae", lambda: build_vae(VaeConfig()).state_dict()),
        "clip": ("text_encoders", clip_l),
        "t5": ("text_encoders", t5_xxl_in_scaled_fp8),
    }
    paths = {role: tmp_path / "models" / folder / f"{role}.safetensors" for role, (folder, _) in makers.items()}
    for role, (_, make) in makers.items():
        paths[role].parent.mkdir(parents=True, exist_ok=True)
        save_file(make(), paths[role])
    yield paths
    shutil.rmtree(tmp_path / "models")


@pytest.mark.slow
def test_nodes_and_library_agree(files, tmp_path):
    picture, mask = random_picture(256, 192), box_mask(256, 192, 24, 64, 232, 128)
    glyph = draw_glyphs(256, 192, regions_from_mask(mask, "欢迎 OPEN"))
    with running_server(tmp_path, "--fp32-unet") as server:
        graph, names = Graph(), {role: path.name for role, path in files.items()}
        adapter = names.pop("adapter")
        model, clip, vae = graph.add("LoadFluxModel", **names, weight_dtype="default")[:3]
        image, hole = graph.add("LoadImage", image=server.put_picture("picture.png", picture, mask))[:2]
        strokes = graph.add("LoadImage", image=server.put_picture("glyph.png", glyph))[0]
        inputs = {"vae": vae, "image": image, "mask": hole, "glyph": strokes, "adapter": adapter, "strength": 1.0}
        tokens = graph.add("FluxTextCondition", **inputs)[0]
        text = graph.add("EncodeT5CLIP", clip=clip, prompt=PROMPT, guidance=3.5, t5_length=512)[0]
        decoded = graph.add("VAEDecodeFlux", vae=vae, latent=our_chain(graph, model, text, tokens, steps=2)[0])[0]
        (got,) = pictures(server, graph, decoded)

    expected = Pipeline.load(**files, device="cpu").fill(PROMPT, picture, mask, glyph, steps=2, seed=5)
    levels = ((255 * expected).floor() - 255 * got).abs().round()  # SaveImage rounds down
    print(f"\nLargest difference {levels.max():.0f} of 255; {levels.gt(0).float().mean():.3%} of values differ.")
    print(f"The picture's deviation is {255 * expected.std():.1f} of 255.")
    assert expected.std() > 0.02 and levels.max() <= 1
