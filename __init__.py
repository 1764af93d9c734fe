"""Fluxscribe's entry point for ComfyUI."""

from .nodes.generation import EncodeT5CLIP, EulerFluxSampler, FluxScheduleShift, PackLatent2x2, VAEDecodeFlux
from .nodes.jobs import FindText, FluxTextBatch, FluxTextEdit
from .nodes.loading import LoadFluxModel
from .nodes.routes import register_routes
from .nodes.text import FluxTextApply, FluxTextCondition, FluxTextStitch, GlyphMaskBuilder

# Literal, because ComfyUI Manager reads this file as text.
NODE_CLASS_MAPPINGS = {
    "LoadFluxModel": LoadFluxModel,
    "EncodeT5CLIP": EncodeT5CLIP,
    "PackLatent2x2": PackLatent2x2,
    "FluxScheduleShift": FluxScheduleShift,
    "EulerFluxSampler": EulerFluxSampler,
    "VAEDecodeFlux": VAEDecodeFlux,
    "GlyphMaskBuilder": GlyphMaskBuilder,
    "FluxTextCondition": FluxTextCondition,
    "FluxTextStitch": FluxTextStitch,
    "FluxTextApply": FluxTextApply,
    "FindText": FindText,
    "FluxTextEdit": FluxTextEdit,
    "FluxTextBatch": FluxTextBatch,
}

NODE_DISPLAY_NAME_MAPPINGS = {
    "LoadFluxModel": "Load FLUX Model",
    "EncodeT5CLIP": "Encode Prompt (T5 + CLIP)",
    "PackLatent2x2": "Pack Latent 2x2",
    "FluxScheduleShift": "FLUX Schedule Shift",
    "EulerFluxSampler": "Euler FLUX Sampler",
    "VAEDecodeFlux": "VAE Decode (FLUX)",
    "GlyphMaskBuilder": "Glyph and Mask Builder",
    "FluxTextCondition": "FLUX-Text Condition",
    "FluxTextStitch": "FLUX-Text Stitch",
    "FluxTextApply": "FLUX-Text for Stock Samplers",
    "FindText": "Find Text",
    "FluxTextEdit": "FLUX-Text Edit",
    "FluxTextBatch": "FLUX-Text Batch",
}

WEB_DIRECTORY = "./web"

register_routes()
