"""Our nodes beside stock ones: each input is honoured as a stock sampler would, or refused by name."""

import gc
import importlib

import pytest
import torch
from chains import GLYPH, MASK, PICTURE, SIGMAS, conditioning, empty, glyph_tokens, loaded, ours, partly_loaded, stock
from support.models import random_tensor, relative_error, saved

from flux_core import Prompt
from flux_core.sampling.fill import fill_tokens
from flux_core.sampling.run import Run

LATENT = random_tensor(1, 16, 8, 12, seed=9)
LONG = torch.linspace(1, 0, 13)


@pytest.fixture
def dev(host):
    return loaded(host, "flux1-dev")


@pytest.fixture
def fill(host):
    return loaded(host, "flux1-fill")


def assert_honoured(host, model, text=None, latent=None, sigmas=SIGMAS, plain=None):
    got = ours(host, model, text, latent=latent, sigmas=sigmas)
    assert relative_error(got, stock(host, model, text, latent, sigmas)) < 1e-4
    assert relative_error(got[:1], ours(host, plain or model, sigmas=sigmas)) > 1e-3


def references(method, count=3):
    sizes = [(6, 4), (5, 9), (4, 4)][:count]
    return conditioning(
        reference_latents=[random_tensor(1, 16, *size) for size in sizes], reference_latents_method=method
    )


@pytest.mark.parametrize(
    "text",
    [
        references(None, 1),
        references("offset"),
        references("index"),
        references("uxo"),
        conditioning(end_percent=0.5) + conditioning(1, start_percent=0.5),
        conditioning() + conditioning(1, area=(4, 6, 2, 2), strength=0.7),
        conditioning() + conditioning(1, mask=MASK, mask_strength=1.0, set_area_to_bounds=False),
    ],
    ids=["Kontext", "Kontext offset", "Kontext index", "Kontext uxo", "timestep ranges", "area", "masked prompt"],
)
def test_conditioning(text, host, dev):
    assert_honoured(host, dev.model, text)


@pytest.mark.parametrize(
    "latent",
    [{"samples": LATENT, "noise_mask": MASK[:, None]}, {"samples": LATENT.repeat(2, 1, 1, 1), "batch_index": [2, 0]}],
    ids=["noise mask", "batch index"],
)
def test_latent_extras(latent, host, dev):
    assert_honoured(host, dev.model, latent=latent, sigmas=SIGMAS[1:])


def test_redux(host, dev):
    class Encoded:
        last_hidden_state = random_tensor(1, 9, 16)

    redux = importlib.import_module("comfy.ldm.flux.redux").ReduxImageEncoder(redux_dim=16, txt_in_features=64)
    redux.load_state_dict({name: random_tensor(*t.shape) / 8 for name, t in redux.state_dict().items()})
    node, style = host.stock.StyleModelApply(), host.comfy.sd.StyleModel(redux)
    assert_honoured(host, dev.model, node.apply_stylemodel(conditioning(), style, Encoded, 0.8, "multiply")[0])
    with pytest.raises(host.error, match="attention_mask"):
        ours(host, dev.model, node.apply_stylemodel(conditioning(), style, Encoded, 0.8, "attn_bias")[0])


def with_controlnet(host):
    comfy, vae = host.comfy, loaded(host, "flux1-dev")
    settings = vae.model.model.model_config.unet_config | {"operations": comfy.ops.manual_cast, "device": "cpu"}
    network = importlib.import_module("comfy.ldm.flux.controlnet").ControlNetFlux(latent_input=True, **settings)
    for number, (name, parameter) in enumerate(network.named_parameters()):
        parameter.copy_(random_tensor(*parameter.shape, seed=number) / 20 + ("norm" in name))
    options = {"compression_ratio": 1, "latent_format": comfy.latent_formats.Flux(), "load_device": torch.device("cpu")}
    controlnet = comfy.controlnet.ControlNet(network, extra_conds=["y", "guidance"], **options)
    apply = host.stock.ControlNetApplyAdvanced().apply_controlnet
    return apply(conditioning(), conditioning(), controlnet, PICTURE, 0.7, 0.0, 1.0, vae.vae)[0]


def test_controlnet(host, dev, fill):
    text = with_controlnet(host)
    assert_honoured(host, dev.model, text)
    # While sigma stands still the cached keys are fresh, so the live tokens must get their share of the control.
    inputs = {"tokens": glyph_tokens(host, fill.vae), "sigmas": torch.tensor([0.8, 0.8, 0.8, 0.8, 0.0])}
    assert (
        relative_error(ours(host, fill.model, text, **inputs, speed="fast"), ours(host, fill.model, text, **inputs))
        < 1e-4
    )


def with_easycache(model):
    node = importlib.import_module("comfy_extras.nodes_easycache").EasyCacheNode
    return node.execute(model, 3.0, 0.0, 1.0, False).result[0]


def test_easycache_before_or_after_our_patch(host, dev, fill):
    assert_honoured(host, with_easycache(dev.model), sigmas=LONG, plain=dev.model)
    tokens = glyph_tokens(host, fill.vae)
    patched, latent = host.run("FluxTextApply", model=fill.model, tokens=tokens)
    cached = ours(host, with_easycache(fill.model), tokens=tokens, sigmas=LONG)
    assert relative_error(cached, stock(host, with_easycache(patched), latent=latent, sigmas=LONG)) < 1e-4
    assert relative_error(cached, ours(host, fill.model, tokens=tokens, sigmas=LONG)) > 1e-3


def test_stock_samplers_paint_flux_text(host, fill):
    tokens = glyph_tokens(host, fill.vae)
    patched, latent = host.run("FluxTextApply", model=fill.model, tokens=tokens)
    expected = ours(host, fill.model, tokens=tokens)
    assert relative_error(stock(host, patched, latent=latent), expected) < 1e-4
    assert relative_error(stock(host, patched, latent=latent, cfg=2.0), expected) < 1e-4  # the negative is the same
    assert 1e-3 < relative_error(stock(host, patched, latent=latent, sampler="dpmpp_2m"), expected) < 1

    custom = importlib.import_module("comfy_extras.nodes_custom_sampler")
    guider = custom.Guider_Basic(patched)
    guider.set_conds(conditioning())
    arguments = (custom.Noise_RandomNoise(3), guider, host.comfy.samplers.sampler_object("euler"), SIGMAS, latent)
    assert relative_error(custom.SamplerCustomAdvanced().sample(*arguments)[0]["samples"], expected) < 1e-4
    assert not fill.model.wrappers

    with pytest.raises(host.error, match="LATENT that came with this MODEL"):
        stock(host, patched, latent={"samples": torch.zeros(1, 16, 4, 4)})
    with pytest.raises(host.error, match="already carries tokens"):
        ours(host, patched, tokens=tokens)


def test_a_run_can_be_split_with_other_schedulers(host, dev):
    sigmas = host.comfy.samplers.calculate_sigmas(dev.model.get_model_object("model_sampling"), "beta", 4)
    half = {"samples": ours(host, dev.model, sigmas=sigmas[:3])}
    rest = ours(host, dev.model, latent=half, sigmas=sigmas[2:], add_noise=False)
    assert relative_error(rest, stock(host, dev.model, sigmas=sigmas)) < 1e-4


@pytest.mark.parametrize("speed", ["exact", "fast"])
def test_a_stock_lora_with_the_adapter_equals_the_library_also_partly_loaded(speed, host, fill, load):
    layers = {"transformer_blocks.0.attn.to_k": 256, "single_transformer_blocks.0.norm.linear": 768}
    tensors = {f"transformer.{name}.lora_A.weight": random_tensor(4, 256) / 8 for name in layers}
    tensors |= {f"transformer.{name}.lora_B.weight": random_tensor(rows, 4) / 2 for name, rows in layers.items()}
    path = saved(tensors, host.base / "models" / "loras" / "style.safetensors")
    (model,) = host.stock.LoraLoaderModelOnly().load_lora_model_only(fill.model, path.name, 0.5)
    backend, (text, extras) = load("flux1-fill", loras=[(path, 0.5)]).backend, conditioning()[0]
    run = Run(
        fill_tokens(backend.encode, PICTURE, MASK, GLYPH, backend.adapter),
        random_tensor(1, 16, 8, 12, seed=3),
        SIGMAS,
        speed,
    )
    expected = backend.sample(Prompt(text, extras["pooled_output"]), 3.5, run, lambda done: None)

    tokens = glyph_tokens(host, fill.vae)
    full = ours(host, model, tokens=tokens, speed=speed)
    assert relative_error(full, expected) < 1e-4
    assert relative_error(ours(host, fill.model, tokens=tokens, speed=speed), expected) > 1e-2
    with partly_loaded(host, 0.5) as patchers:
        assert relative_error(ours(host, model, tokens=tokens, speed=speed), full) < 1e-5
    assert sorted(patchers) == [("Adapter", True), ("Flux", True)]


def test_the_hosts_rope_kernel_agrees(host, fill, monkeypatch):
    tokens, forward = glyph_tokens(host, fill.vae), host.module("nodes.host.forward")
    expected, usual = ours(host, fill.model, tokens=tokens, speed="fast"), forward.HostForward._kernels
    monkeypatch.setattr(forward.HostForward, "_kernels", lambda *args: forward.with_host_rope(usual(*args), args[1]))
    assert relative_error(ours(host, fill.model, tokens=tokens, speed="fast"), expected) < 1e-4


def test_the_users_attention_override_is_called(host, dev):
    calls, model = [], dev.model.clone()
    model.model_options["transformer_options"]["optimized_attention_override"] = lambda attention, *args, **kwargs: (
        calls.append(1) or attention(*args, **kwargs)
    )
    ours(host, model)
    assert len(calls) == 3 * 4


def test_torch_compile_model_compiles_our_blocks(host, fill, monkeypatch):
    tokens, graphs, compile_ = glyph_tokens(host, fill.vae), [], torch.compile
    model = importlib.import_module("comfy_extras.nodes_torch_compile").TorchCompileModel.execute(
        fill.model, "inductor"
    )[0]
    counting = {"backend": lambda graph, _: graphs.append(graph) or graph}
    monkeypatch.setattr(torch, "compile", lambda block, **options: compile_(block, **options | counting))
    assert relative_error(ours(host, model, tokens=tokens), ours(host, fill.model, tokens=tokens)) < 1e-4
    compiled = len(graphs)
    ours(host, model, conditioning(1), glyph_tokens(host, fill.vae, glyph=0 * GLYPH), seed=4)
    assert 0 < compiled == len(graphs)


def test_prompts_equal_the_librarys_and_follow_a_clip_lora(host, dev, load):
    def encoded(clip, prompt):
        ((t5, extras),) = host.run("EncodeT5CLIP", clip=clip, prompt=prompt)[0]
        return torch.cat([t5.flatten(), extras["pooled_output"].flatten() * 30])

    def library(prompt):
        (both,) = load("flux1-dev").encode_prompts([prompt])
        return torch.cat([both.t5.flatten(), both.pooled.flatten() * 30])

    assert relative_error(encoded(dev.clip, "(a:2) 你好"), library("(a:2) 你好")) < 1e-5
    patched = dev.clip.clone()
    key = "clip_l.transformer.text_model.encoder.layers.0.mlp.fc1.weight"
    assert patched.add_patches({key: ("diff", (random_tensor(64, 32),))})
    assert relative_error(encoded(patched, "(a:2) 你好"), library("(a:2) 你好")) > 1e-2
    assert relative_error(encoded(dev.clip, "(a:2) 再见"), library("(a:2) 再见")) < 1e-5


def test_a_new_chinese_text_does_not_load_the_text_encoders(host, dev, monkeypatch):
    host.run("EncodeT5CLIP", clip=dev.clip, prompt="that reads 你好 .")
    monkeypatch.setattr(dev.clip, "load_model", lambda *_: pytest.fail("the encoders were asked onto the GPU"))
    assert host.run("EncodeT5CLIP", clip=dev.clip, prompt="that reads 再见 .")[0]


def test_a_picture_of_any_size_keeps_it(host, fill):
    tokens = glyph_tokens(host, fill.vae, image=PICTURE[:, :51, :75], mask=MASK[:, :51, :75], glyph=GLYPH[:, :51, :75])
    latent = host.run("EulerFluxSampler", model=fill.model, conditioning=conditioning(), tokens=tokens, sigmas=SIGMAS)[
        0
    ]
    (picture,) = host.run("VAEDecodeFlux", vae=fill.vae, latent=latent)
    assert torch.equal(picture, host.stock.VAEDecode().decode(fill.vae, latent)[0][:, :51, :75])


@pytest.mark.parametrize(
    ("patch", "message"),
    [
        (lambda model: model.set_model_patch_replace(print, "dit", "double_block", 0), r"patches_replace \(dit\)"),
        (lambda model: model.set_model_attn1_patch(print), "attn1_patch"),
        (lambda model: model.set_model_rope_options(2, 0, 2, 0, 1, 0), "rope_options"),
        (lambda model: model.set_model_unet_function_wrapper(print), "model_function_wrapper"),
        (lambda model: model.add_object_patch("diffusion_model.forward_orig", print), "forward_orig"),
        (lambda model: model.model_options["transformer_options"].update(rel_l1_thresh=0.4), "rel_l1_thresh"),
    ],
)
def test_patches_that_our_forward_would_bypass_are_refused(patch, message, host, dev):
    model = dev.model.clone()
    patch(model)
    with pytest.raises(host.error, match=message):
        ours(host, model)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda host, dev, fill: ours(host, dev.model, conditioning(unclip_conditioning=[{}])), "unclip_conditioning"),
        (lambda host, dev, fill: ours(host, dev.model, references("index_timestep_zero")), "index_timestep_zero"),
        (lambda host, dev, fill: ours(host, dev.model, conditioning(pooled_output=None)), "no pooled CLIP vector"),
        (lambda host, dev, fill: ours(host, dev.model, conditioning(pooled_output=torch.ones(1, 768))), "768 .CLIP."),
        (lambda host, dev, fill: ours(host, dev.model, tokens=glyph_tokens(host, dev.vae)), "needs FLUX.1 Fill"),
        (
            lambda host, dev, fill: ours(host, dev.model, tokens=glyph_tokens(host, dev.vae, glyph=None)),
            "needs FLUX.1 Fill",
        ),
        (lambda host, dev, fill: ours(host, fill.model), "cannot generate from text"),
        (
            lambda host, dev, fill: ours(
                host, fill.model, conditioning(concat_latent_image=LATENT), glyph_tokens(host, dev.vae)
            ),
            "Both",
        ),
        (
            lambda host, dev, fill: ours(host, dev.model, latent={"samples": torch.zeros(1, 4, 8, 8)}),
            "EmptySD3LatentImage",
        ),
        (lambda host, dev, fill: ours(host, dev.model, sigmas=14 * SIGMAS), "between 1 and 0"),
        (lambda host, dev, fill: ours(host, dev.model, conditioning(guidance=float("nan"))), "NaN .* step 1 of 3"),
        (lambda host, dev, fill: host.run("PackLatent2x2", latent=empty(), mask=0 * MASK), "mask is empty"),
        (lambda host, dev, fill: glyph_tokens(host, dev.vae, mask=torch.zeros(1, 64, 64)), "mask is empty"),
        (
            lambda host, dev, fill: glyph_tokens(host, dev.vae, adapter="gone.safetensors"),
            "no gone.safetensors in models/loras",
        ),
    ],
)
def test_refusals(call, message, host, dev, fill):
    with pytest.raises(host.error, match=message):
        call(host, dev, fill)


def test_after_running_out_of_memory_nothing_is_held_and_the_next_run_is_right(host, fill):
    tokens, calls = glyph_tokens(host, fill.vae), []
    expected = ours(host, fill.model, tokens=tokens, speed="fast")

    def exhaust(*_):
        calls.append(1)
        if len(calls) == 3:
            raise torch.cuda.OutOfMemoryError

    fill.model.model.diffusion_model.final_layer.linear.register_forward_hook(exhaust)
    with pytest.raises(torch.cuda.OutOfMemoryError):
        ours(host, fill.model, tokens=tokens, speed="fast")
    assert torch.equal(ours(host, fill.model, tokens=tokens, speed="fast"), expected)
    assert not [held for held in gc.get_objects() if type(held) is host.module("flux_core.model.forward").KeyCache]


def test_nothing_of_the_host_is_replaced(host, fill):
    ours(host, fill.model, tokens=glyph_tokens(host, fill.vae))
    assert host.replaced() == []
