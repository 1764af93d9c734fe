"""The same weights in the other layouts that users' files have. Written apart from the engine's own tables."""

import json
import re

import torch

FP8 = torch.float8_e4m3fn
_TO_DIFFUSERS = [
    (r"^img_in", "x_embedder"),
    (r"^txt_in", "context_embedder"),
    (r"^time_in", "time_text_embed.timestep_embedder"),
    (r"^guidance_in", "time_text_embed.guidance_embedder"),
    (r"^vector_in", "time_text_embed.text_embedder"),
    (r"in_layer", "linear_1"),
    (r"out_layer", "linear_2"),
    (r"^final_layer.linear", "proj_out"),
    (r"^final_layer.adaLN_modulation.1", "norm_out.linear"),
    (r"^double_blocks", "transformer_blocks"),
    (r"^single_blocks", "single_transformer_blocks"),
    (r"img_mod.lin", "norm1.linear"),
    (r"txt_mod.lin", "norm1_context.linear"),
    (r"modulation.lin", "norm.linear"),
    (r"img_attn.proj", "attn.to_out.0"),
    (r"txt_attn.proj", "attn.to_add_out"),
    (r"txt_attn.norm.(q|k)\w+.scale", r"attn.norm_added_\1.weight"),
    (r"(?:img_attn.)?norm.(q|k)\w+.scale", r"attn.norm_\1.weight"),
    (r"img_mlp", "ff.net"),
    (r"txt_mlp", "ff_context.net"),
    (r"net.0", "net.0.proj"),
    (r"linear2", "proj_out"),
]
_FUSED = {
    "img_attn.qkv": ["attn.to_q", "attn.to_k", "attn.to_v"],
    "txt_attn.qkv": ["attn.add_q_proj", "attn.add_k_proj", "attn.add_v_proj"],
    "linear1": ["attn.to_q", "attn.to_k", "attn.to_v", "proj_mlp"],
}


def as_diffusers(tensors):
    width, converted = len(tensors["img_in.weight"]), {}
    for name, tensor in tensors.items():
        for pattern, replacement in _TO_DIFFUSERS:
            name = re.sub(pattern, replacement, name)
        fused = next((key for key in _FUSED if key in name), None)
        if fused:
            slices = tensor.tensor_split([width * (i + 1) for i in range(len(_FUSED[fused]) - 1)])
            converted |= {name.replace(fused, piece): part for piece, part in zip(_FUSED[fused], slices, strict=True)}
        else:
            converted[name] = torch.cat(tensor.chunk(2)[::-1]) if name.startswith("norm_out") else tensor
    return converted


def prefixed(tensors, prefix):
    return {prefix + name: tensor for name, tensor in tensors.items()}


def all_in_one(transformer, vae, t5, clip):
    encoders = prefixed(t5, "t5xxl.transformer.") | prefixed(clip, "clip_l.transformer.")
    return (
        prefixed(transformer, "model.diffusion_model.") | prefixed(vae, "vae.") | prefixed(encoders, "text_encoders.")
    )


def linear_layers(tensors):
    matrices = [name for name, tensor in tensors.items() if tensor.ndim == 2 and not re.search("shared|_bias", name)]
    return [name.removesuffix(".weight") for name in matrices]


def as_scaled_fp8(tensors, spelling):
    """The quantised tensors, their metadata, and the float32 tensors that they stand for."""
    stored, meant, layers = dict(tensors), dict(tensors), linear_layers(tensors)
    for layer in layers:
        scale = tensors[f"{layer}.weight"].abs().max().float() / 400  # about 0.001
        weight = (tensors[f"{layer}.weight"] / scale).to(FP8)
        meant[f"{layer}.weight"] = weight.float() * scale
        stored[f"{layer}.weight"] = weight.view(torch.uint8) if spelling == "per layer" else weight
        stored[f"{layer}.{'scale_weight' if spelling == 'old' else 'weight_scale'}"] = scale
        if spelling == "per layer":
            stored[f"{layer}.comfy_quant"] = torch.tensor(list(b'{"format": "float8_e4m3fn"}'), dtype=torch.uint8)
    if spelling == "old":
        stored["scaled_fp8"] = torch.zeros(0, dtype=FP8)
    header = {
        "_quantization_metadata": json.dumps({"layers": {layer: {"format": "float8_e4m3fn"} for layer in layers}})
    }
    return stored, header if spelling == "header" else None, meant


def write_gguf(tensors, path, kind, architecture="flux"):
    """Returns the float32 tensors that the file stands for, by the gguf library's own arithmetic."""
    import gguf

    writer, kind, meant = gguf.GGUFWriter(path, architecture), gguf.GGMLQuantizationType[kind], {}
    for name, tensor in tensors.items():
        if tensor.ndim == 2 and tensor.shape[1] % 32 == 0:
            blocks = gguf.quantize(tensor.numpy(), kind)
            writer.add_tensor(name, blocks, raw_dtype=kind)
            meant[name] = torch.from_numpy(gguf.dequantize(blocks, kind))
        else:
            writer.add_tensor(name, tensor.numpy())
            meant[name] = tensor
    finish_gguf(writer)
    return meant


def finish_gguf(writer):
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
