"""Random posters whose text is known to the pixel, drawn without Fluxscribe's own typesetting."""

from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont
from torch import Tensor

from flux_core.bundled import FONTS
from flux_core.pictures import from_bytes

BUNDLED_FONTS = (FONTS / "LiberationSans-Regular.ttf", FONTS / "DroidSansFallback.ttf")
ENGLISH = ["Summer", "Coffee", "Market", "Fresh", "Garden", "Winter", "Bakery", "Premium", "Delivery", "Tonight"]
CHINESE = ["新品上市", "限时特价", "欢迎光临", "手工面包", "会员专享", "周末活动", "全场包邮", "今日推荐", "山间茶园"]


@dataclass(frozen=True)
class Poster:
    image: Tensor
    old: str
    new: str
    target: np.ndarray  # bool: the ink of the old text
    others: np.ndarray  # bool: all other ink


def backdrop(rng: np.random.Generator, width: int, height: int) -> tuple[np.ndarray, np.ndarray]:
    """A blotchy, grainy gradient [h, w, 3] in 0..255, and an ink that shows on it."""
    dark = rng.random() < 0.5
    corners = rng.uniform(*((0, 100) if dark else (160, 255)), (2, 2, 3))
    blotches = rng.normal(0, rng.uniform(0, 8), (height // 24 + 2, width // 24 + 2, 3))
    pixels = cv2.resize(corners, (width, height)) + cv2.resize(blotches, (width, height), interpolation=cv2.INTER_CUBIC)
    ink = rng.uniform(*((170, 255) if dark else (0, 90)), 3)
    return pixels + rng.normal(0, rng.uniform(0, 5), (height, width, 1)), ink


def inked(paper: np.ndarray, ink: np.ndarray, coverage: np.ndarray) -> Tensor:
    return from_bytes((paper + (ink - paper) * coverage[..., None]).clip(0, 255).astype(np.uint8))


def letter(
    lines: list[list[str]],
    size: tuple[int, int] = (512, 384),
    em: int = 40,
    degrees: float = 0,
    column: bool = False,
    leading: float = 1.3,
    spread: float = 0,
    fonts: tuple[Path, Path] = BUNDLED_FONTS,
) -> list[np.ndarray]:
    """Centred lines, or columns from the right, each given in pieces. The coverage of each piece, in 0..1."""
    latin, chinese = (ImageFont.truetype(str(path), em) for path in fonts)
    turn = cv2.getRotationMatrix2D((size[0] / 2, size[1] / 2), degrees, 1)

    def advance(character: str) -> float:
        return em * spread + (
            1.08 * em if column else (latin if character < "\u2e80" else chinese).getlength(character)
        )

    layers = []
    for index, pieces in enumerate(lines):
        across = (index - (len(lines) - 1) / 2) * leading * em
        along = -sum(map(advance, "".join(pieces))) / 2
        for piece in pieces:
            layer = Image.new("L", size)
            for character in piece:
                x, y = (-across, along + em / 2) if column else (along + advance(character) / 2, across)
                place = (size[0] / 2 + x, size[1] / 2 + y + 0.36 * em)
                ImageDraw.Draw(layer).text(place, character, 255, latin if character < "\u2e80" else chinese, "ms")
                along += advance(character)
            layers.append(cv2.warpAffine(np.asarray(layer), turn, size) / 255)
    return layers


def random_poster(seed: int, fonts: tuple[Path, Path] = BUNDLED_FONTS) -> Poster:
    """Three close lines, level, tilted or in columns. The old text is the middle line or a part of it."""
    rng = np.random.default_rng(seed)
    column = seed % 5 == 4
    chinese = column or rng.random() < 0.5
    above, below, before, after, old, new = rng.choice(CHINESE if chinese else ENGLISH, 6, replace=False).tolist()
    if not column and rng.random() < 0.4:
        old, new = (f"¥{price}" for price in rng.choice(900, 2, replace=False) + 100)
    space = "" if chinese else " "
    middle = [before + space if rng.random() < 0.6 else "", old, space + after if rng.random() < 0.5 else ""]
    degrees = 0 if column or rng.random() < 0.6 else rng.uniform(-30, 30)
    em = int(rng.integers(22, 39))
    layers = letter([[above], middle, [below]], (512, 512), em, degrees, column, rng.uniform(1.2, 1.7), fonts=fonts)
    others = np.max(layers[:2] + layers[3:], axis=0)
    image = inked(*backdrop(rng, 512, 512), np.maximum(others, layers[2]))
    return Poster(image, old, new, layers[2] > 0.5, others > 0.5)


def repeating_poster(seed: int, fonts: tuple[Path, Path] = BUNDLED_FONTS) -> tuple[Tensor, str, list[tuple[int, int]]]:
    """One text four times, from a headline to small print, on up to 12 MP. Also the middle of each occurrence."""
    rng = np.random.default_rng(seed)
    width, height = ((1080, 1440), (2480, 3508), (4032, 3024), (750, 1000))[seed % 4]
    chinese = rng.random() < 0.5
    word, before, after = rng.choice(CHINESE if chinese else ENGLISH, 3, replace=False).tolist()
    old, space = word if rng.random() < 0.6 else f"¥{rng.integers(100, 1000)}", "" if chinese else " "
    coverage, middles, top = np.zeros((height, width), np.float32), [], 0
    for row, shares in enumerate(((0.08, 0.2), (0.03, 0.06), (0.015, 0.03), (0.004, 0.01))):
        em = max(12, int(width * rng.uniform(*shares)))
        pieces = ["", old, ""] if row < 2 else [before + space, old, space + after]
        spread = float(rng.choice([0, 0, 0.3, 0.9])) if row == 1 else 0
        layers = letter([pieces], (width, 2 * em), em, spread=spread, fonts=fonts)
        coverage[top : top + 2 * em] = np.max(layers, axis=0)
        x, y, w, h = cv2.boundingRect((layers[1] > 0.3).astype(np.uint8))
        middles.append((x + w // 2, top + y + h // 2))
        top += 2 * em + height // 20
    return inked(*backdrop(rng, width, height), coverage), old, middles
