"""Short node chains for the in-process tests."""

from contextlib import contextmanager
from types import SimpleNamespace
from unittest.mock import patch

import torch
from support.models import box_mask, random_picture, random_tensor

SIGMAS = torch.tensor([1.0, 0.8, 0.45, 0.0])
PICTURE, MASK = random_picture(96, 64), box_mask(96, 64, 10, 12, 50, 36)
GLYPH = box_mask(96, 64, 20, 20, 40, 24)[..., None].repeat(1, 1, 1, 3)


def loaded(host, name, **files):
    names = {"transformer": name, "t5": "t5", "clip": "clip", "vae": "ae"}
    model, clip, vae = host.run(
        "LoadFluxModel", **{role: f"{file}.safetensors" for role, file in names.items()} | files
    )
    return SimpleNamespace(model=model, clip=clip, vae=vae)


def conditioning(seed=0, **extras):
    return [[random_tensor(1, 7, 64, seed=seed), {"pooled_output": random_tensor(1, 32), "guidance": 3.5, **extras}]]


def empty():
    return {"samples": torch.zeros(1, 16, 8, 12)}


def glyph_tokens(host, vae, **inputs):
    given = {"image": PICTURE, "mask": MASK, "glyph": GLYPH, "adapter": "flux-text-lora.safetensors"} | inputs
    return host.run("FluxTextCondition", vae=vae, **given)[0]


def ours(host, model, text=None, tokens=None, latent=None, sigmas=SIGMAS, **inputs):
    tokens = tokens or host.run("PackLatent2x2", latent=latent or empty())[0]
    given = {"model": model, "conditioning": text or conditioning(), "tokens": tokens, "sigmas": sigmas, "seed": 3}
    return host.run("EulerFluxSampler", **given | inputs)[0]["samples"]


def stock(host, model, text=None, latent=None, sigmas=SIGMAS, sampler="euler", negative=None, cfg=1.0):
    latent, text, comfy = latent or empty(), text or conditioning(), host.comfy
    noise = comfy.sample.prepare_noise(latent["samples"], 3, latent.get("batch_index"))
    arguments = (comfy.samplers.sampler_object(sampler), sigmas, text, negative or text, latent["samples"])
    return comfy.sample.sample_custom(model, noise, cfg, *arguments, latent.get("noise_mask"), disable_pbar=True)


@contextmanager
def partly_loaded(host, share):
    """Give each model a budget of this share of its size, which the host only ever does for a GPU.

    Yields each loaded model's class and whether the host did leave layers out.
    """
    memory, outcomes = host.comfy.model_management, []
    memory.unload_all_models()
    load = memory.LoadedModel.model_load

    def within_budget(self, *_, **options):
        result = load(self, share * self.model.model_size(), **options)
        outcomes.append((type(self.model.model).__name__, self.model.model.model_lowvram))
        return result

    with patch.object(memory.LoadedModel, "model_load", within_budget):
        yield outcomes
    memory.unload_all_models()
