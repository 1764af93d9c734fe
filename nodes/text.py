"""The nodes of a text edit, taken step by step."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from ..flux_core.errors import FluxError
from ..flux_core.pictures import as_batch, check_mask, check_picture
from ..flux_core.sampling.fill import fill_tokens
from ..flux_core.sampling.tokens import FluxTokens, check_batch
from . import inputs
from .host import checks, files
from .host.display import comparison, source
from .host.forward import HostForward
from .host.latents import Latent, as_latent
from .host.loaders import load_adapter
from .inputs import CROP_LAYOUT, TOKENS, ModelNode, Node, Schema, number, socket

if TYPE_CHECKING:
    from ..flux_core.text.crops import Crop
    from ..flux_core.text.regions import Region


@dataclass(frozen=True)
class CroppedPicture:
    """One picture's part of a crop layout."""

    image: Tensor
    regions: list["Region"]
    crops: list["Crop"]


def pictures_with_regions(
    image: Tensor, text: str, regions: str, mask: Tensor | None, direction: str, spacing: str
) -> list[tuple[Tensor, list["Region"]]]:
    """Each picture of a batch with its regions. One mask serves them all, or each has its own."""
    from ..flux_core.text.masks import gather_regions

    pictures = check_picture(image).split(1)
    height, width = image.shape[1:3]
    masks = [None] if mask is None else mask.reshape(-1, *mask.shape[-2:]).split(1)
    check_batch(len(masks), len(pictures), "mask")
    found = [gather_regions(width, height, regions, text, one, direction, spacing) for one in masks]
    return list(zip(pictures, found * (len(pictures) // len(found)), strict=True))


class GlyphMaskBuilder(Node):
    DESCRIPTION = "Turns drawn boxes or a painted mask, and their texts, into crops that FLUX-Text can paint."
    RETURN_TYPES = ("IMAGE", "IMAGE", "MASK", "STRING", CROP_LAYOUT, "IMAGE")
    RETURN_NAMES = ("image", "glyph", "mask", "prompt", "layout", "preview")
    OUTPUT_IS_LIST = (True, True, True, True, False, False)
    OUTPUT_TOOLTIPS = (
        "Each crop, at the size that the model sees.",
        "Each crop's text, white on black.",
        "Each crop's area to repaint.",
        "Each crop's prompt, in the form of the training data.",
        "Where the crops came from, for FLUX-Text Stitch.",
        "The picture with its regions numbered, to check which text goes where.",
    )

    @classmethod
    def INPUT_TYPES(cls) -> Schema:
        return {
            "required": {
                "image": inputs.PICTURE,
                "text": inputs.TEXT,
                "caption": inputs.CAPTION,
                "regions": inputs.REGIONS,
                "font": inputs.font(),
                "direction": inputs.DIRECTION,
                "spacing": inputs.SPACING,
                "crop_mode": inputs.CROP_MODE,
            },
            "optional": {"mask": inputs.PAINTED_MASK},
        }

    def run(
        self,
        image: Tensor,
        text: str,
        caption: str,
        regions: str,
        font: str,
        direction: str,
        spacing: str,
        crop_mode: str,
        mask: Tensor | None = None,
    ) -> dict[str, Any]:
        from ..flux_core.text.crops import cut_crop, plan_crops
        from ..flux_core.text.preview import numbered_preview

        path, (height, width) = files.font_path(font), image.shape[1:3]
        pictures = pictures_with_regions(image, text, regions, mask, direction, spacing)
        layout = [
            CroppedPicture(one, found, plan_crops(width, height, found, crop_mode, path)) for one, found in pictures
        ]
        cut = [cut_crop(part.image, crop, part.regions, caption, path) for part in layout for crop in part.crops]
        preview = torch.cat([numbered_preview(part.image, part.regions, path, part.crops) for part in layout])
        lists = ([getattr(crop, name) for crop in cut] for name in ("image", "glyph", "mask", "prompt"))
        return {"ui": source(layout[0].image), "result": (*lists, layout, preview)}


class FluxTextCondition(ModelNode):
    DESCRIPTION = "Encodes a picture, its mask and a glyph image as tokens. Without a glyph image this is plain Fill."
    RETURN_TYPES = (TOKENS,)
    RETURN_NAMES = ("tokens",)
    OUTPUT_TOOLTIPS = ("For FLUX Schedule Shift and the sampler.",)

    @classmethod
    def INPUT_TYPES(cls) -> Schema:
        return {
            "required": {
                "vae": inputs.VAE,
                "image": socket("IMAGE", "The picture or crop to repaint."),
                "mask": socket("MASK", "White where it is repainted."),
                "adapter": inputs.adapter(),
                "strength": number(1.0, 0, 4, "How strongly the adapter acts. It was trained at 1.", step=0.05),
            },
            "optional": {"glyph": socket("IMAGE", "The text to write, from Glyph and Mask Builder or made by hand.")},
        }

    def plan(self, given: dict[str, Any]) -> None:
        check_mask(given["mask"], given["image"].shape[2], given["image"].shape[1])

    def run(
        self, vae: Any, image: Tensor, mask: Tensor, adapter: str, strength: float, glyph: Tensor | None = None
    ) -> tuple[FluxTokens]:
        checks.check_vae(vae)
        layers = None if glyph is None else load_adapter(files.model_path("adapter", adapter))
        return (fill_tokens(vae.encode, image, mask, glyph, layers, strength),)


class FluxTextApply(ModelNode):
    DESCRIPTION = "Puts FLUX-Text's tokens into a MODEL, so that KSampler or any other stock sampler can paint them."
    RETURN_TYPES = ("MODEL", "LATENT")
    OUTPUT_TOOLTIPS = ("For the sampler's model input or its guider. Use cfg 1.", "For the sampler's latent input.")

    @classmethod
    def INPUT_TYPES(cls) -> Schema:
        return {"required": {"model": inputs.MODEL, "tokens": inputs.FLUX_TOKENS}}

    def run(self, model: Any, tokens: FluxTokens) -> tuple[Any, Latent]:
        return HostForward(tokens).patch(model), as_latent(tokens.latent(), tokens)


class FluxTextStitch(Node):
    DESCRIPTION = "Pastes the painted crops into the original picture. Nothing outside the regions' blend band changes."
    INPUT_IS_LIST = True
    RETURN_TYPES = ("IMAGE",)
    OUTPUT_IS_LIST = (True,)
    OUTPUT_TOOLTIPS = ("The edited picture, at its original size.",)

    @classmethod
    def INPUT_TYPES(cls) -> Schema:
        return {
            "required": {
                "layout": socket(CROP_LAYOUT, "From Glyph and Mask Builder."),
                "images": socket("IMAGE", "The painted crops, in their order and at their size."),
                "feather": inputs.FEATHER,
                "colour_match": inputs.COLOUR_MATCH,
            }
        }

    def run(
        self, layout: list[list[CroppedPicture]], images: list[Tensor], feather: list[int], colour_match: list[bool]
    ) -> dict[str, Any]:
        from ..flux_core.text.stitch import stitch

        painted = [one for batch in images for one in batch.split(1)]
        wanted = sum(len(part.crops) for batch in layout for part in batch)
        if len(painted) != wanted:
            raise FluxError(
                f"{len(painted)} pictures arrived for {wanted} crops. Connect the decoder's output as it is."
            )
        remaining = iter(painted)

        def whole(part: CroppedPicture) -> Tensor:
            own = [next(remaining) for _ in part.crops]
            return stitch(part.image, part.regions, part.crops, own, feather[0], colour_match[0])

        results = [as_batch([whole(part) for part in batch]) for batch in layout]
        return {"ui": comparison(layout[0][0].image, results[0]), "result": (results,)}
