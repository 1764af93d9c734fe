"""What arrives on stock sockets is honoured or refused by name, never ignored."""

from collections.abc import Iterable, Mapping
from typing import Any

from ...flux_core.errors import FluxError
from ...flux_core.model.autoencoder import LATENT_CHANNELS
from ...flux_core.model.transformer import FluxConfig

_CONDITIONING_KEYS = {
    *("cross_attn", "pooled_output", "guidance", "model_conds", "uuid"),
    *("control", "control_apply_to_uncond", "reference_latents", "reference_latents_method"),
    *("concat_latent_image", "concat_mask"),
    *("start_percent", "end_percent", "strength", "area", "mask", "mask_strength", "set_area_to_bounds"),
}
_TRANSFORMER_OPTIONS = {"easycache", "optimized_attention_override", "wrappers", "callbacks"}
_BLOCK_PATCHES = ("patches", "patches_replace", "rope_options")
_OTHER_MODELS = {"flux2": "FLUX.2", "chroma": "Chroma", "chroma_radiance": "Chroma Radiance"}
_CURE = "Bypass the node that adds it. Without a glyph image, a stock sampler can use it."


def config_of(model: Any) -> FluxConfig:
    """The sizes of a MODEL that has FLUX.1's layers to borrow."""
    settings, tree = model.model.model_config.unet_config, model.model.diffusion_model
    kind = settings.get("image_model")
    if kind != "flux" or any(settings.get(key) for key in ("yak_mlp", "txt_norm", "txt_ids_dims")):
        name = _OTHER_MODELS.get(kind, type(model.model).__name__)
        raise FluxError(f"This MODEL is {name}, which is not supported. Load FLUX.1 dev, schnell or Fill.")
    if not hasattr(tree, "double_blocks"):
        raise FluxError(
            f"This MODEL runs on {type(tree).__name__} (Nunchaku or TensorRT), which hides its layers. "
            "Load the bf16, fp8 or GGUF file instead."
        )
    return FluxConfig(
        in_channels=4 * settings["in_channels"],
        width=settings["hidden_size"],
        mlp_width=int(settings["hidden_size"] * settings["mlp_ratio"]),
        double_blocks=settings["depth"],
        single_blocks=settings["depth_single_blocks"],
        text_width=settings["context_in_dim"],
        pooled_width=settings["vec_in_dim"],
        guided=settings["guidance_embed"],
    )


def check_vae(vae: Any) -> None:
    if (vae.latent_channels, vae.latent_dim) != (LATENT_CHANNELS, 2):
        raise FluxError(f"This VAE is another model's ({vae.latent_channels} channels). Load FLUX.1's ae.safetensors.")


def check_model_patches(model: Any) -> None:
    options = model.model_options.get("transformer_options", {})
    check_block_patches(options)
    refuse("model patch", [key for key, value in options.items() if key not in _TRANSFORMER_OPTIONS and _is_set(value)])
    refuse("model patch", model.model_options.keys() & {"model_function_wrapper", "multigpu_clones"})
    refuse("model patch", [key for key in model.object_patches if key.startswith("diffusion_model")])


def check_block_patches(options: Mapping[str, Any]) -> None:
    """Samplers and guiders may add these at any step."""
    refuse(
        "model patch", [f"{key} ({', '.join(map(str, options[key]))})" for key in _BLOCK_PATCHES if options.get(key)]
    )


def check_conditioning(entry: Mapping[str, Any], config: FluxConfig, has_context: bool) -> None:
    """`entry` is one item of a CONDITIONING, in the form that samplers give it."""
    refuse(
        "conditioning key", [key for key, value in entry.items() if key not in _CONDITIONING_KEYS and _is_set(value)]
    )
    if entry.get("pooled_output") is None:
        raise FluxError("The conditioning has no pooled CLIP vector. Encode the prompt with Encode Prompt (T5 + CLIP).")
    config.check_prompt(entry["cross_attn"].shape[-1], entry["pooled_output"].shape[-1])
    has_own_picture = entry.get("concat_latent_image") is not None
    if has_context and has_own_picture:
        raise FluxError(
            "Both the conditioning (concat_latent_image) and the tokens carry a picture to repaint. "
            "Use either InpaintModelConditioning or FLUX-Text Condition."
        )
    if not has_context and not has_own_picture:
        config.check_can_generate()


def _is_set(value: Any) -> bool:
    return value is not None and not (isinstance(value, dict | list) and not value)


def refuse(kind: str, names: Iterable[str]) -> None:
    if listed := sorted(names):
        raise FluxError(f"Fluxscribe's forward pass cannot honour the {kind} {', '.join(listed)}. {_CURE}")
