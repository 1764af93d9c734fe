"""Make the pictures of docs/gallery.md with the miniature: python -m scripts.gallery [NAME ...]"""

import argparse
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np
import torch
from PIL import Image

from flux_core import Pipeline, Region, draw_glyphs, regions_from_mask
from flux_core.pictures import side_by_side, to_bytes
from flux_core.text.crops import plan_crops
from flux_core.text.preview import numbered_preview

FOLDER = Path(__file__).resolve().parents[1] / "docs" / "pictures"
PANEL_WIDTH = 480
Colour = tuple[int, int, int]
NAVY, CREAM, RED, GREEN = (24, 44, 84), (246, 238, 218), (168, 32, 36), (22, 88, 62)


@dataclass(frozen=True)
class Scene:
    image: torch.Tensor
    regions: Sequence[Region]
    caption: str


def box(x: float, y: float, width: float, height: float, degrees: float = 0) -> np.ndarray:
    """Centred on (x, y) and turned clockwise."""
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    corners = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]]) * [width / 2, height / 2]
    return corners @ np.array([[cos, sin], [-sin, cos]]) + [x, y]


def wall(width: int, height: int, plate: Colour, ink: Colour, old: Sequence[Region]) -> torch.Tensor:
    """A mottled wall with a plate behind each old text."""
    mottle = cv2.resize(np.random.default_rng(0).random((18, 24), np.float32), (width, height))
    pixels = (np.array([168, 160, 150], np.float32) + 24 * mottle[..., None]).astype(np.uint8)
    for region in old:
        corners = np.rint(region.polygon).astype(np.int32)
        cv2.fillPoly(pixels, [corners], plate)
        cv2.polylines(pixels, [corners], True, plate, max(28, width // 40), cv2.LINE_AA)
    strokes = cv2.GaussianBlur(draw_glyphs(width, height, old)[0].numpy(), (3, 3), 0.6)
    return torch.from_numpy((pixels * (1 - strokes) + np.array(ink, np.float32) * strokes) / 255)[None]


def swap(size: tuple[int, int], plate: Colour, ink: Colour, caption: str, *edits: tuple[str, Region]) -> Scene:
    """Each edit is the old text and the region that replaces it."""
    image = wall(*size, plate, ink, [replace(region, text=old) for old, region in edits])
    return Scene(image, [region for _, region in edits], caption)


def angles() -> Scene:
    return swap(
        (720, 540),
        NAVY,
        CREAM,
        "signs with white text",
        ("CLOSED", Region("OPEN 营业中", box(250, 100, 380, 70, -12))),
        ("Old Bakery", Region("Corner Books", [[60, 270], [470, 220], [470, 350], [60, 340]])),
        ("欢迎光临", Region("「山谷茶馆」", box(610, 200, 64, 330, 3))),
        ("EXIT", Region("Platform 9", box(620, 465, 400, 64, -10))),
    )


def lines() -> Scene:
    return swap(
        (720, 540),
        CREAM,
        RED,
        "notices with red text",
        ("Closed for the winter", Region("Fresh bread baked every morning since 1987", box(230, 120, 380, 170))),
        ("暂停营业", Region("春眠不觉晓\n处处闻啼鸟", box(590, 200, 140, 330))),
        ("停业装修", Region("开业大吉\nHalf price", box(170, 330, 260, 130))),
        ("15", Region("99", box(405, 330, 90, 90))),
        ("No entry", Region("", box(360, 480, 400, 50))),
    )


def brush() -> Scene:
    places = [box(200, 130, 270, 70), box(530, 126, 230, 70), box(360, 370, 480, 80, 8)]
    old = [Region(text, place, spacing="off") for text, place in zip(["Tea", "茶", "Sold out"], places, strict=True)]
    mask: np.ndarray = np.zeros((540, 720), np.uint8)
    for start, stop, thickness in [
        ((95, 130), (305, 130), 72),
        ((445, 126), (615, 126), 72),
        ((160, 342), (560, 398), 82),
    ]:
        cv2.line(mask, start, stop, (255,), thickness)
    mask = cv2.GaussianBlur(mask, (0, 0), 6)
    mask[[30, 250, 500], [40, 600, 90]] = 255
    damaged = cv2.imdecode(cv2.imencode(".jpg", mask, [cv2.IMWRITE_JPEG_QUALITY, 30])[1], cv2.IMREAD_GRAYSCALE)
    regions = regions_from_mask(np.asarray(damaged), ["Coffee", "咖啡", "今日特价 ¥18"])
    return Scene(wall(720, 540, GREEN, CREAM, old), regions, "boards with yellow text")


def scripts() -> Scene:
    texts = ["臺灣歡迎您", "いらっしゃい", "안녕하세요", "Привет Γειά", "25℃ ① ★", "مرحبا بكم", "สวัสดีครับ", "नमस्ते"]
    places = [box(190 + 340 * (index % 2), 90 + 120 * (index // 2), 280, 66) for index in range(8)]
    edits = [("Hello", Region(text, place, spacing="off")) for text, place in zip(texts, places, strict=True)]
    return swap((720, 540), CREAM, NAVY, "signs with black text", *edits)


def large() -> Scene:
    return swap(
        (4000, 3000),
        RED,
        CREAM,
        "signs with gold text",
        ("旧货市场", Region("城市书店", box(1150, 520, 1700, 400))),
        ("Mon to Fri", Region("Open daily", box(3200, 2450, 1000, 180, -5))),
        ("9 to 5", Region("8 to 22", box(3250, 2700, 600, 150, -5))),
    )


SCENES: dict[str, Callable[[], Scene]] = {scene.__name__: scene for scene in (angles, lines, brush, scripts, large)}


def sheet(pipeline: Pipeline, scene: Scene) -> Image.Image:
    """The picture, the numbered preview and the result, from left to right."""
    _, height, width, _ = scene.image.shape
    preview = numbered_preview(scene.image, scene.regions, crops=plan_crops(width, height, scene.regions))
    result = pipeline.edit(scene.image, scene.regions, scene.caption, steps=2, verify=False).image
    size = PANEL_WIDTH, PANEL_WIDTH * height // width
    before, middle, after = (
        torch.from_numpy(cv2.resize(panel[0].numpy(), size, interpolation=cv2.INTER_AREA))[None]
        for panel in (scene.image, preview, result)
    )
    return Image.fromarray(to_bytes(side_by_side(side_by_side(before, middle), after)[0]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"any of {', '.join(SCENES)}; all by default")
    names = parser.parse_args().names or list(SCENES)
    if unknown := set(names) - set(SCENES):
        parser.error(f"no such scene: {', '.join(sorted(unknown))}")
    FOLDER.mkdir(parents=True, exist_ok=True)
    pipeline = Pipeline.demo()
    for name in names:
        path = FOLDER / f"gallery-{name}.jpg"
        sheet(pipeline, SCENES[name]()).save(path, quality=88, subsampling=0, optimize=True)
        print(path)


if __name__ == "__main__":
    main()
