"""Each tool as a backend of the same pipeline, so that all get the same inputs. The peers' code stays outside."""

import importlib
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save_file
from torch import Tensor

from flux_core import Prompt
from flux_core.local_backend import LocalBackend, Runtime
from flux_core.model.transformer import HEAD_SIZE
from flux_core.sampling.euler import euler
from flux_core.sampling.run import Run
from flux_core.sampling.tokens import pack, to_raw, token_ids, unpack
from scripts.host import import_host, import_pack

from .random_models import Scale, adapter_tensors, random_models, random_tensor

OnStep = Callable[[int], None]


@dataclass(frozen=True)
class Setup:
    scale: Scale
    device: str
    fill: bool
    official: str | None = None
    weight_dtype: str = "default"
    memory_gib: float | None = None
    compile: bool = False


def _with_adapter(setup: Setup, load: Callable[[Path | None], Any]) -> Any:
    if not setup.fill:
        return load(None)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        path = Path(folder, "adapter.safetensors")
        save_file(adapter_tensors(setup.scale.config(fill=True), setup.scale.rank), path)
        return load(path)


def library(setup: Setup) -> Any:
    runtime = Runtime(setup.device, torch.bfloat16, setup.weight_dtype, setup.memory_gib, setup.compile)
    return _with_adapter(setup, lambda path: LocalBackend(random_models(setup.scale, setup.fill), path, runtime))


def nodes(setup: Setup) -> Any:
    """The path that the nodes take, under ComfyUI's memory manager."""
    reserve = torch.cuda.mem_get_info()[1] / 2**30 - setup.memory_gib if setup.memory_gib else None
    precision = {"bf16_unet": setup.weight_dtype == "default", "bf16_vae": True}
    import_host(cpu=setup.device == "cpu", use_pytorch_cross_attention=True, reserve_vram=reserve, **precision)
    pack_name = import_pack().__name__
    loaders, backend = (importlib.import_module(f"{pack_name}.nodes.host.{name}") for name in ("loaders", "backend"))
    models = random_models(setup.scale, setup.fill)
    model, vae = loaders.stock_model(models, setup.weight_dtype), loaders.stock_vae(*models.vae)
    if setup.device == "cpu":  # where the host would compute in float32, unlike the others
        model.set_model_compute_dtype(torch.bfloat16)
    if setup.compile:
        importlib.import_module("comfy_api.torch_helpers").set_torch_compile_wrapper(model, "inductor")
    adapter = _with_adapter(setup, lambda path: path and loaders.load_adapter(path))
    return backend.HostBackend(model, None, vae, adapter, "", previews=False)


def stock(setup: Setup) -> Any:
    """The same MODEL and VAE under ComfyUI's own Euler sampler and forward pass."""
    backend, comfy = nodes(setup), sys.modules["comfy"]

    def sample(prompt: Prompt, guidance: float, run: Run, on_step: OnStep) -> Tensor:
        text = [[prompt.t5, {"pooled_output": prompt.pooled, "guidance": guidance}]]
        inputs = (run.noise, 1.0, comfy.samplers.sampler_object("euler"), run.sigmas, text, text, run.tokens.latent())
        return comfy.sample.sample_custom(backend._model, *inputs, None, lambda i, *_: on_step(i + 1), True)

    backend.sample = sample
    return backend


class Diffusers:
    """diffusers' transformer and VAE. For Fill, FluxText's own forward pass and its PEFT adapter on top of them."""

    def __init__(self, setup: Setup) -> None:
        diffusers = importlib.import_module("diffusers")
        self.config, self.device, self.adapter = setup.scale.config(setup.fill), setup.device, setup.fill or None
        sizes = {"in_channels": self.config.in_channels, "out_channels": 64, "guidance_embeds": True}
        sizes |= {"num_attention_heads": self.config.width // HEAD_SIZE, "joint_attention_dim": self.config.text_width}
        levels: dict[str, Any] = {f"{way}_block_types": [kind] * 4 for way, kind in _VAE_BLOCKS.items()}
        levels |= {"block_out_channels": setup.scale.vae.widths, "use_quant_conv": False, "use_post_quant_conv": False}
        with torch.device("meta"):
            model = diffusers.FluxTransformer2DModel(**sizes)
            self.vae = diffusers.AutoencoderKL(**levels, layers_per_block=2, latent_channels=16)
            self.forward = _official_forward(model, setup) if setup.fill else model
        for module in (model, self.vae):
            tensors = {
                name: random_tensor(name, tuple(t.shape)).to(self.device) for name, t in module.state_dict().items()
            }
            module.eval().load_state_dict(tensors, assign=True)
        if setup.compile:
            model.compile_repeated_blocks(fullgraph=True)

    def _here(self, tensor: Tensor) -> Tensor:
        return tensor.to(self.device, torch.bfloat16)

    def encode(self, pixels: Tensor) -> Tensor:
        return self.vae.encode(self._here(pixels.movedim(-1, 1) * 2 - 1)).latent_dist.mean.float().cpu()

    def decode(self, latent: Tensor) -> Tensor:
        return (self.vae.decode(self._here(latent)).sample / 2 + 0.5).clamp(0, 1).movedim(1, -1).float().cpu()

    def sample(self, prompt: Prompt, guidance: float, run: Run, on_step: OnStep) -> Tensor:
        tokens, sigmas = run.tokens, self._here(run.sigmas)
        ids = self._here(token_ids(tokens.height, tokens.width))
        fixed = {"encoder_hidden_states": self._here(prompt.t5), "pooled_projections": self._here(prompt.pooled)}
        fixed |= {
            "img_ids": ids,
            "txt_ids": ids.new_zeros(prompt.t5.shape[1], 3),
            "guidance": ids.new_full((1,), guidance),
        }
        context = [] if tokens.context is None else [self._here(tokens.context)]
        if tokens.glyph:
            fixed |= {"condition_latents": self._here(tokens.glyph.positioned.tokens), "condition_ids": ids}

        def velocity(x: Tensor, step: int) -> Tensor:
            img = torch.cat([self._here(x), *context], dim=-1)
            return self.forward(hidden_states=img, timestep=sigmas[step, None], return_dict=False, **fixed)[0].float()

        x = euler(velocity, pack(run.noise).to(self.device), run.sigmas.tolist(), torch.bfloat16, on_step)
        return to_raw(unpack(x, tokens.height, tokens.width))


_VAE_BLOCKS = {"down": "DownEncoderBlock2D", "up": "UpDecoderBlock2D"}


def _official_forward(model: Any, setup: Setup) -> Callable[..., Any]:
    import peft

    sys.path.insert(0, str(setup.official))
    names = {
        name.removeprefix("transformer.").rsplit(".", 2)[0] for name in adapter_tensors(setup.scale.config(True), 1)
    }
    peft.inject_adapter_in_model(peft.LoraConfig(r=setup.scale.rank, target_modules=sorted(names)), model)
    forward = importlib.import_module("src.flux.transformer").tranformer_forward
    return lambda **inputs: forward(model, condition_type_ids=None, **inputs)


CONTESTANTS: dict[str, Callable[[Setup], Any]] = {
    "library": library,
    "nodes": nodes,
    "stock ComfyUI": stock,
    "diffusers": Diffusers,
    "official": Diffusers,
}
