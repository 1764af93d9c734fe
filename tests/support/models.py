"""Tiny random model files, and measures of agreement."""

import hashlib
import json
import math
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file, save_file

DATA = Path(__file__).parent.parent / "data"
PARITY = DATA / "parity"


def relative_error(got, expected):
    assert got.shape == expected.shape
    got, expected = got.detach(), expected.detach()
    return float((got.double() - expected.double()).norm() / expected.double().norm())


def write_parity_models(folder):
    """The models that the upstream outputs were computed on. Values come from a hash, so they match everywhere."""
    manifest = json.loads((PARITY / "manifest.json").read_text("utf-8"))
    paths = {}
    for model, entries in manifest["models"].items():
        tensors = {}
        for name, (shape, mean, deviation) in entries.items():
            digest = hashlib.shake_128(f"{manifest['seed']}/{model}/{name}".encode()).digest(2 * math.prod(shape))
            unit = (np.frombuffer(digest, "<u2") - 32767.5) / 32768
            tensors[name] = torch.from_numpy(mean + deviation * math.sqrt(3) * unit).float().view(shape)
        paths[model] = saved(tensors, folder / f"{model}.safetensors")
    return paths


def write_text_encoders(folder):
    """T5 and CLIP as wide as the parity models take, made and saved by transformers."""
    import transformers

    torch.manual_seed(0)
    t5_sizes = {"d_model": 64, "d_kv": 16, "num_heads": 4, "d_ff": 96, "num_layers": 2}
    t5 = transformers.T5EncoderModel(transformers.T5Config(**t5_sizes, feed_forward_proj="gated-gelu"))
    clip_sizes = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2, "num_attention_heads": 1}
    clip = transformers.CLIPTextModel(transformers.CLIPTextConfig(**clip_sizes))
    t5_tensors = {name: tensor for name, tensor in t5.state_dict().items() if "embed_tokens" not in name}
    clip_tensors = {"text_model." + name.removeprefix("text_model."): t for name, t in clip.state_dict().items()}
    return {
        "t5": saved(t5_tensors, folder / "t5.safetensors"),
        "clip": saved(clip_tensors, folder / "clip.safetensors"),
    }


def saved(tensors, path, metadata=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    save_file({name: tensor.contiguous().clone() for name, tensor in tensors.items()}, path, metadata)
    return path


def changed(source, path, change):
    """A copy of a model file whose tensors went through `change`."""
    return saved(change(load_file(source)), path)


def random_tensor(*shape, seed=0):
    return torch.randn(*shape, generator=torch.Generator().manual_seed(seed))


def random_picture(width, height, seed=0, batch=1):
    """Smooth, and on the 8-bit grid so that it survives a PNG."""
    coarse = torch.rand(batch, 3, 4, 4, generator=torch.Generator().manual_seed(seed))
    smooth = torch.nn.functional.interpolate(coarse, (height, width), mode="bilinear")
    return (smooth.movedim(1, -1) * 255).round().contiguous() / 255


def box_mask(width, height, left, top, right, bottom):
    mask = torch.zeros(1, height, width)
    mask[:, top:bottom, left:right] = 1
    return mask
