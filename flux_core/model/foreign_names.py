"""Every tensor name that is not Black Forest Labs' own, as tables. `{}` stands for a block's number."""

import re
from collections.abc import Callable
from itertools import product

import torch

from .weights import Stored, Weights, stack_rows

_EMBEDDERS = {"time_in": "timestep", "guidance_in": "guidance", "vector_in": "text"}
_DOUBLE = {
    "img_mod.lin": ["norm1.linear"],
    "txt_mod.lin": ["norm1_context.linear"],
    "img_attn.qkv": ["attn.to_q", "attn.to_k", "attn.to_v"],
    "txt_attn.qkv": ["attn.add_q_proj", "attn.add_k_proj", "attn.add_v_proj"],
    "img_attn.proj": ["attn.to_out.0"],
    "txt_attn.proj": ["attn.to_add_out"],
    "img_attn.norm.query_norm": ["attn.norm_q"],
    "img_attn.norm.key_norm": ["attn.norm_k"],
    "txt_attn.norm.query_norm": ["attn.norm_added_q"],
    "txt_attn.norm.key_norm": ["attn.norm_added_k"],
    "img_mlp.0": ["ff.net.0.proj"],
    "img_mlp.2": ["ff.net.2"],
    "txt_mlp.0": ["ff_context.net.0.proj"],
    "txt_mlp.2": ["ff_context.net.2"],
}
_SINGLE = {
    "modulation.lin": ["norm.linear"],
    "linear1": ["attn.to_q", "attn.to_k", "attn.to_v", "proj_mlp"],
    "linear2": ["proj_out"],
    "norm.query_norm": ["attn.norm_q"],
    "norm.key_norm": ["attn.norm_k"],
}
# diffusers stores this layer's scale rows before its shift rows; Black Forest Labs, after.
SWAPPED_LAYER = "final_layer.adaLN_modulation.1"

DIFFUSERS_LAYERS: dict[str, list[str]] = {
    "img_in": ["x_embedder"],
    "txt_in": ["context_embedder"],
    "final_layer.linear": ["proj_out"],
    SWAPPED_LAYER: ["norm_out.linear"],
    **{f"{ours}.in_layer": [f"time_text_embed.{theirs}_embedder.linear_1"] for ours, theirs in _EMBEDDERS.items()},
    **{f"{ours}.out_layer": [f"time_text_embed.{theirs}_embedder.linear_2"] for ours, theirs in _EMBEDDERS.items()},
    **{f"double_blocks.{{}}.{k}": [f"transformer_blocks.{{}}.{name}" for name in v] for k, v in _DOUBLE.items()},
    **{f"single_blocks.{{}}.{k}": [f"single_transformer_blocks.{{}}.{name}" for name in v] for k, v in _SINGLE.items()},
}
"""A layer of ours, and the diffusers layers whose rows it stacks."""

XLABS_LAYERS = {
    "double_blocks.{}.processor.qkv_lora1": "double_blocks.{}.img_attn.qkv",
    "double_blocks.{}.processor.qkv_lora2": "double_blocks.{}.txt_attn.qkv",
    "double_blocks.{}.processor.proj_lora1": "double_blocks.{}.img_attn.proj",
    "double_blocks.{}.processor.proj_lora2": "double_blocks.{}.txt_attn.proj",
}

_DIFFUSERS_VAE = {
    r"mid_block\.resnets\.0": "mid.block_1",
    r"mid_block\.resnets\.1": "mid.block_2",
    r"mid_block\.attentions\.0": "mid.attn_1",
    r"down_blocks": "down",
    r"resnets": "block",
    r"(up|down)samplers\.0": r"\1sample",
    r"conv_shortcut": "nin_shortcut",
    r"conv_norm_out": "norm_out",
    r"group_norm": "norm",
    r"to_out\.0": "proj_out",
    r"to_([qkv])": r"\1",
}
_GGUF_T5 = {
    r"^token_embd": "shared",
    r"^enc\.output_norm": "encoder.final_layer_norm",
    r"^enc\.blk": "encoder.block",
    r"attn_rel_b": "layer.0.SelfAttention.relative_attention_bias",
    r"attn_norm": "layer.0.layer_norm",
    r"attn_([qkvo])": r"layer.0.SelfAttention.\1",
    r"ffn_norm": "layer.1.layer_norm",
    r"ffn_gate": "layer.1.DenseReluDense.wi_0",
    r"ffn_up": "layer.1.DenseReluDense.wi_1",
    r"ffn_down": "layer.1.DenseReluDense.wo",
}


def _renamer(table: dict[str, str]) -> Callable[[str], str]:
    def rename(name: str) -> str:
        for pattern, replacement in table.items():
            name = re.sub(pattern, replacement, name)
        return name

    return rename


def swap_halves(tensor: Stored) -> Stored:
    return tensor.rows(torch.arange(tensor.shape[0]).roll(tensor.shape[0] // 2))


def transformer_from_diffusers(weights: Weights) -> Weights:
    """Fused and renamed. A name outside the table stays, for the completeness check to report."""
    converted = dict(weights.tensors)
    blocks = max(weights.count("transformer_blocks."), weights.count("single_transformer_blocks."))
    for (layer, pieces), block, leaf in product(DIFFUSERS_LAYERS.items(), range(blocks), ("weight", "bias")):
        names = [f"{piece.format(block)}.{leaf}" for piece in pieces]
        if any(name in converted for name in names):
            tensor = stack_rows([weights.get(name) for name in names])
            for name in names:
                del converted[name]
            converted[f"{layer.format(block)}.{leaf}"] = swap_halves(tensor) if layer == SWAPPED_LAYER else tensor
    return Weights(weights.source, converted)


def vae_from_diffusers(weights: Weights) -> Weights:
    top = weights.count("decoder.up_blocks.") - 1
    levels = {rf"up_blocks\.{level}\.": f"up.{top - level}." for level in range(top + 1)}
    renamed = weights.renamed(_renamer(levels | _DIFFUSERS_VAE))
    # diffusers keeps the attention projections as matrices, not as 1x1 kernels.
    kernels = {k: Stored.plain(v.data[..., None, None]) for k, v in renamed.tensors.items() if len(v.shape) == 2}
    return Weights(weights.source, renamed.tensors | kernels)


def t5_from_gguf(weights: Weights) -> Weights:
    return weights.renamed(_renamer(_GGUF_T5))
