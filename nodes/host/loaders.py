"""Checked weights as stock MODEL, CLIP and VAE objects, at the real sizes or any other."""

from functools import lru_cache
from pathlib import Path
from typing import Any

import comfy.model_detection
import comfy.model_management as memory
import comfy.model_patcher
import comfy.ops
import comfy.sd
import comfy.supported_models_base
import comfy.text_encoders.flux
import comfy.text_encoders.sd3_clip
import comfy.utils
import folder_paths
import torch
from torch import Tensor, nn

from ...flux_core.errors import FluxError
from ...flux_core.model.adapter import Adapter, read_adapter
from ...flux_core.model.autoencoder import LATENT_CHANNELS, VaeConfig
from ...flux_core.model.model_set import ModelSet, read_models
from ...flux_core.model.transformer import HEAD_SIZE, FluxConfig
from ...flux_core.model.weights import FP8, Weights
from .residency import OffloadPatcher

StateDict = dict[str, Tensor]
_CPU = torch.device("cpu")
# Hosts of 2026 read any size from a file's shapes, and some may page weights on demand.
_HOST_INFERS_SIZES = hasattr(comfy.model_patcher, "CoreModelPatcher")
_HOST_CONVERTS_SCALES = hasattr(comfy.utils, "convert_old_quants")


def load_all(paths: dict[str, Path], weight_dtype: str) -> tuple[Any, Any, Any]:
    """MODEL, CLIP and VAE, from the paths of the transformer, vae, t5 and clip."""
    models = _read(paths)
    model, encoders = stock_model(models, weight_dtype), _encoders(models)
    # How newer hosts make a second copy, for hooks or another GPU.
    model.cached_patcher_init = (lambda **options: stock_model(_read(paths), weight_dtype, **options), ())
    encoders.patcher.cached_patcher_init = (lambda **options: _encoders(_read(paths), **options).patcher, ())
    return model, encoders, stock_vae(*models.vae)


def _read(paths: dict[str, Path]) -> ModelSet:
    return read_models(**paths, mapper=comfy.utils.load_torch_file)


def _state_dict(weights: Weights, device: torch.device, fp8_products: bool = False) -> StateDict:
    """In the one spelling of scaled fp8 that every host reads. What that cannot express is multiplied out."""
    state = {}
    for name, stored in weights.tensors.items():
        scale, kind = stored.scale, stored.data.dtype
        castable = kind not in FP8 or memory.supports_cast(device, kind)
        if castable and scale is None:
            state[name] = stored.data
        elif castable and scale is not None and not scale.ndim and kind == torch.float8_e4m3fn:
            layer = name.removesuffix(".weight")
            state[name], state[f"{layer}.scale_weight"] = stored.data, scale
            if fp8_products and stored.input_scale is not None:
                state[f"{layer}.scale_input"] = stored.input_scale.float().reshape(())
            # Two elements ask for full-precision products.
            state["scaled_fp8"] = torch.zeros(0 if fp8_products else 2, dtype=kind)
        else:
            state[name] = stored.dense(_CPU, torch.bfloat16)
    return state


def stock_model(models: ModelSet, weight_dtype: str, **host_options: Any) -> Any:
    config, weights = models.config, models.transformer
    fast, device = weight_dtype.endswith("_fast"), memory.get_torch_device()
    state = _state_dict(weights.renamed(lambda name: name.replace("_norm.weight", "_norm.scale")), device, fast)
    dtype = comfy.utils.weight_dtype(state) if weight_dtype == "default" else FP8[weight_dtype == "fp8_e5m2"]
    if dtype in FP8 and not memory.supports_cast(device, dtype):
        raise FluxError(f"The device {device} has no fp8. Set weight_dtype to default.")
    # Left to itself the host may widen a plain fp8 file, to twice the memory and no gain.
    storage = dtype if dtype in FP8 and "scaled_fp8" not in state else None
    if not (_HOST_INFERS_SIZES or (_HOST_CONVERTS_SCALES and config.width == FluxConfig.width)):
        return _model_on_older_host(config, state, storage, fast)
    model = comfy.sd.load_diffusion_model_state_dict(
        state, {"dtype": storage, "fp8_optimizations": fast}, **host_options
    )
    if type(model).__name__ in ("ModelPatcher", "CoreModelPatcher"):  # not the one that pages on demand
        model.__class__ = OffloadPatcher
    return model


def _model_on_older_host(config: FluxConfig, state: StateDict, storage: torch.dtype | None, fast: bool) -> Any:
    """These hosts' own loader assumes the real sizes, and copies every weight."""
    scaled, device = "scaled_fp8" in state, memory.get_torch_device()
    host_config = comfy.model_detection.model_config_from_unet(state, "")
    host_config.unet_config.update(
        hidden_size=config.width,
        num_heads=config.width // HEAD_SIZE,
        context_in_dim=config.text_width,
        vec_in_dim=config.pooled_width,
    )
    supported = list(host_config.supported_inference_dtypes)
    dtype = storage or memory.unet_dtype(
        model_params=comfy.utils.calculate_parameters(state),
        supported_dtypes=supported,
        weight_dtype=None if scaled else comfy.utils.weight_dtype(state),
    )
    host_config.set_inference_dtype(dtype, memory.unet_manual_cast(dtype, device, supported))
    host_config.optimizations["fp8"] = fast
    model = host_config.get_model(state, "")
    _assign(model.diffusion_model, state if scaled else {name: tensor.to(dtype) for name, tensor in state.items()})
    offload = memory.unet_offload_device()
    return OffloadPatcher(model.to(offload), load_device=device, offload_device=offload)


def _assign(module: nn.Module, state: StateDict) -> None:
    """Use the mapped tensors themselves. The file was checked, so whatever the module lacks is the host's own."""
    tensors = {name: tensor for name, tensor in state.items() if name != "scaled_fp8"}
    module.requires_grad_(False).load_state_dict(tensors, strict=False, assign=True)


def _encoders(models: ModelSet, **host_options: Any) -> Any:
    t5, clip = models.t5, models.clip
    assert t5 and clip  # the loader node always names both
    device, offload = memory.text_encoder_device(), memory.text_encoder_offload_device()
    t5_state = _state_dict(t5[1], device)
    clip_state = {f"text_model.{name}": _unquantised(clip[1], name) for name in clip[1].tensors}
    if _HOST_CONVERTS_SCALES:
        t5_state, _ = comfy.utils.convert_old_quants(t5_state)
    flux = comfy.text_encoders.flux
    encoder_class = flux.flux_clip(**comfy.text_encoders.sd3_clip.t5_xxl_detect(t5_state))
    options = {"t5xxl_model_config": t5[0], "clip_l_model_config": clip[0], "initial_device": offload}
    options["dtype"] = comfy.utils.weight_dtype(clip_state)
    target = comfy.supported_models_base.ClipTarget(flux.FluxTokenizer, encoder_class)
    embeddings = folder_paths.get_folder_paths("embeddings")
    if _HOST_CONVERTS_SCALES:
        return comfy.sd.CLIP(
            target, embeddings, state_dict=[t5_state, clip_state], model_options=options, **host_options
        )
    encoders = comfy.sd.CLIP(target, embeddings, model_options=options)
    _assign(encoders.cond_stage_model.t5xxl.transformer, t5_state)
    _assign(encoders.cond_stage_model.clip_l.transformer, clip_state)
    encoders.cond_stage_model.to(offload)
    encoders.patcher.__class__ = OffloadPatcher
    return encoders


def _unquantised(weights: Weights, name: str) -> Tensor:
    stored = weights.tensors[name]
    return stored.dense(_CPU, torch.bfloat16 if stored.data.dtype in FP8 else stored.data.dtype)


def stock_vae(config: VaeConfig, weights: Weights) -> Any:
    state = {name: _unquantised(weights, name) for name in weights.tensors}
    if config == VaeConfig():
        return comfy.sd.VAE(sd=state)
    # Given its sizes, the host builds a VAE with two convolutions that FLUX's lacks. They become identities.
    for name, channels in (("quant_conv", 2 * LATENT_CHANNELS), ("post_quant_conv", LATENT_CHANNELS)):
        state[f"{name}.weight"], state[f"{name}.bias"] = torch.eye(channels)[..., None, None], torch.zeros(channels)
    sizes = {
        "ch": config.widths[0],
        "ch_mult": [width // config.widths[0] for width in config.widths],
        "num_res_blocks": config.blocks,
        "z_channels": LATENT_CHANNELS,
    }
    usual = {"double_z": True, "resolution": 256, "in_channels": 3, "out_ch": 3, "attn_resolutions": []}
    vae = comfy.sd.VAE(sd=state, config={"params": {"embed_dim": LATENT_CHANNELS, "ddconfig": sizes | usual}})
    vae.latent_channels = LATENT_CHANNELS
    return vae


def load_adapter(path: Path) -> Adapter:
    """The adapter with its `patcher`, kept between runs until the file changes."""
    return _adapter(path, path.stat().st_mtime_ns)


@lru_cache(maxsize=1)
def _adapter(path: Path, changed: int) -> Adapter:
    adapter, weights = read_adapter(path, comfy.ops.manual_cast.Linear)
    _assign(adapter, {name: _unquantised(weights, name) for name in weights.tensors})
    adapter.patcher = OffloadPatcher(adapter, memory.get_torch_device(), memory.unet_offload_device())
    return adapter
