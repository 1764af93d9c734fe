"""The scenes that a miniature is measured on, and the scores of one painted picture."""

import json
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
import torch
from torch import Tensor

from flux_core import Region
from flux_core.picture_files import read_mask, read_picture
from flux_core.text.ocr import read_back

from .scenes import INKS

SCENES = Path(__file__).resolve().parents[1] / "tests" / "data" / "scenes"
_DIRECTIONS = {"line": "horizontal", "vertical": "vertical"}
_NOTICES = (
    "请勿随意触摸展品",
    "营业时间另行通知",
    "新鲜蔬菜每天配送",
    "凭票领取赠品一份",
    "雨天路滑谨慎慢行",
    "欢迎预订婚宴套餐",
    "Keep this door closed",
    "Serial 80B6-35S9",
)


@dataclass(frozen=True)
class Case:
    prompt: str
    source: Tensor
    mask: Tensor
    glyph: Tensor
    regions: list[Region]
    ink: str | None

    def regions_read(self, picture: Tensor) -> int:
        return sum(read_back(picture, region).status == "right" for region in self.regions)

    def ink_error(self, picture: Tensor) -> float | None:
        """The RGB distance, in levels of 255, from the strokes' median colour to the ink that the prompt names."""
        if self.ink is None:
            return None
        inner = cv2.erode((self.glyph[0, ..., 0] > 0.5).byte().numpy(), np.ones((2, 2), np.uint8)) > 0
        return float(np.linalg.norm(255 * np.median(picture[0].numpy()[inner], axis=0) - INKS[self.ink]))

    def masked_psnr(self, one: Tensor, other: Tensor) -> float:
        return float(-10 * (one - other)[self.mask > 0.5].square().mean().log10())


def read_cases(folder: Path = SCENES) -> list[Case]:
    return [
        Case(
            entry["prompt"],
            read_picture(folder / entry["source"]).pixels,
            read_mask(folder / entry["mask"]),
            read_picture(folder / entry["glyph"]).pixels,
            [Region(r["text"], r["polygon"], _DIRECTIONS[r["layout"]]) for r in entry["regions"]],
            entry["ink"],
        )
        for entry in json.loads((folder / "cases.json").read_text("utf-8"))
    ]


def small_print(height: int) -> tuple[Tensor, list[Region]]:
    """A 512 px page, and eight lines for it in boxes `height` pixels high: small enough to be misspelt."""
    page = torch.lerp(
        torch.tensor([0.95, 0.92, 0.8]), torch.tensor([0.7, 0.8, 0.9]), torch.linspace(0, 1, 512)[:, None]
    )
    corners = np.array([[0, 0], [1, 0], [1, 1], [0, 1]]) * (10 * height, height - 1)
    regions = [Region(text, np.add(corners, (40 + 21 * i, 30 + 59 * i))) for i, text in enumerate(_NOTICES)]
    return page.repeat(1, 512, 1, 1), regions
