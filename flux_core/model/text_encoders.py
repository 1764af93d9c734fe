"""T5 and CLIP: their sizes from a file's shapes, and running them through `transformers`."""

from typing import Any

import torch
from torch import Tensor

from ..errors import FluxError
from .linear import install
from .tokenizers import CLIP_END, CLIP_LENGTH
from .weights import Weights

Settings = dict[str, Any]  # in transformers' words, which ComfyUI's encoders use as well
_T5_VOCABULARY = 32128
_POSITIONS = "embeddings.position_embedding.weight"
_POSITION_BIAS = "encoder.block.0.layer.0.SelfAttention.relative_attention_bias.weight"


def check_t5(weights: Weights) -> tuple[Settings, Weights]:
    vocabulary, width = (weights.size("shared.weight", axis) for axis in (0, 1))
    if vocabulary != _T5_VOCABULARY:
        raise FluxError(f"{weights.source} has {vocabulary:,} tokens, so it is UMT5 or another model. Use T5-XXL 1.1.")
    heads, depth = weights.size(_POSITION_BIAS, 1), weights.count("encoder.block.")
    inner = weights.size("encoder.block.0.layer.0.SelfAttention.q.weight", 0)
    hidden = weights.size("encoder.block.0.layer.1.DenseReluDense.wi_0.weight", 0)
    block = {
        **{f"0.SelfAttention.{name}": (inner, width) for name in "qkv"},
        **{f"1.DenseReluDense.wi_{i}": (hidden, width) for i in (0, 1)},
        **{f"{i}.layer_norm": (width,) for i in (0, 1)},
        "0.SelfAttention.o": (width, inner),
        "1.DenseReluDense.wo": (width, hidden),
    }
    shapes = {f"encoder.block.{i}.layer.{name}.weight": shape for i in range(depth) for name, shape in block.items()}
    shapes |= {"shared.weight": (vocabulary, width), "encoder.final_layer_norm.weight": (width,)}
    shapes[_POSITION_BIAS] = (32, heads)
    settings = {"d_model": width, "d_ff": hidden, "d_kv": inner // heads, "num_heads": heads, "num_layers": depth}
    return settings, weights.exactly(shapes, spare=("decoder.", "lm_head.", "spiece_model"))


def check_clip(weights: Weights) -> tuple[Settings, Weights]:
    tower = weights.under("text_model.")
    width, depth = tower.size("embeddings.token_embedding.weight", 1), tower.count("encoder.layers.")
    hidden = tower.size("encoder.layers.0.mlp.fc1.weight", 0)
    block = {
        **{f"self_attn.{name}_proj": (width, width) for name in ("q", "k", "v", "out")},
        **{f"layer_norm{i}": (width,) for i in (1, 2)},
        "mlp.fc1": (hidden, width),
        "mlp.fc2": (width, hidden),
    }
    layers = {f"encoder.layers.{i}.{name}": shape for i in range(depth) for name, shape in block.items()}
    layers["final_layer_norm"] = (width,)
    shapes = {f"{name}.weight": shape for name, shape in layers.items()}
    shapes |= {f"{name}.bias": shape[:1] for name, shape in layers.items()}
    shapes["embeddings.token_embedding.weight"] = (CLIP_END + 1, width)
    shapes[_POSITIONS] = (CLIP_LENGTH, width)
    if tower.size(_POSITIONS, 0) > CLIP_LENGTH:  # Long-CLIP; our prompts reach only its first positions
        tower.tensors[_POSITIONS] = tower.get(_POSITIONS).rows(torch.arange(CLIP_LENGTH))
    settings = {
        "hidden_size": width,
        "intermediate_size": hidden,
        "num_hidden_layers": depth,
        "num_attention_heads": max(1, width // 64),
    }
    return settings, tower.exactly(shapes, spare=("embeddings.position_ids", "text_projection."))


class T5Encoder:
    """Computes in float32, as ComfyUI does. The token table, 0.5 GB in float32, is never loaded whole."""

    def __init__(self, settings: Settings, weights: Weights, device: torch.device) -> None:
        from transformers import T5Config, T5EncoderModel

        with torch.device("meta"):
            config = T5Config(**settings, feed_forward_proj="gated-gelu", use_cache=False)
            self.module = T5EncoderModel(config).encoder
        del self.module.embed_tokens
        install(self.module, weights.under("encoder."), device, torch.float32)
        self._table, self._device = weights.get("shared.weight"), device

    def __call__(self, ids: tuple[int, ...]) -> Tensor:
        embedded = self._table.rows(torch.tensor(ids)).dense(self._device, torch.float32)
        return self.module(inputs_embeds=embedded[None]).last_hidden_state.cpu()


class ClipEncoder:
    """Runs on the CPU: 77 tokens are little work, and the GPU's memory is better spent on the transformer."""

    def __init__(self, settings: Settings, weights: Weights) -> None:
        from transformers import CLIPTextConfig, CLIPTextModel

        with torch.device("meta"):
            model = CLIPTextModel(CLIPTextConfig(**settings, hidden_act="quick_gelu"))
        self.module: Any = getattr(model, "text_model", model)  # transformers 4 nests the tower
        install(self.module, weights, torch.device("cpu"), torch.float32)

    def __call__(self, ids: tuple[int, ...]) -> Tensor:
        positions = torch.arange(len(ids))[None]
        return self.module(input_ids=torch.tensor([ids]), position_ids=positions).last_hidden_state[:, -1]
