"""Retake docs/pictures/canvas-*.jpg while `make canvas` runs: python -m scripts.screenshots [URL]"""

import sys

from playwright.sync_api import Browser, expect

from .browser import CANVAS_URL, open_comfyui, running_browser
from .canvas_driver import Canvas, on_the_miniature, template
from .host import PACK


def _opened(browser: Browser, url: str, palette: str, width: int, vue: bool) -> Canvas:
    settings = {"Comfy.ColorPalette": palette, "Comfy.VueNodes.Enabled": vue, "Comfy.Graph.CanvasInfo": False}
    page = open_comfyui(browser, url, settings | {"Comfy.Canvas.SelectionToolbox": False})
    page.set_viewport_size({"width": width, "height": 1080})
    return Canvas(page)


def _save(canvas: Canvas, name: str) -> None:
    canvas.page.mouse.move(700, 15)
    canvas.page.wait_for_load_state("networkidle")
    canvas.page.wait_for_timeout(3000)  # notices fade, and the classic canvas draws its pictures
    canvas.page.screenshot(path=PACK / "docs" / "pictures" / f"canvas-{name}.jpg", quality=80)
    canvas.page.context.close()


def editor(canvas: Canvas) -> None:
    canvas.load(template(1))
    canvas.show("LoadImage", "FluxTextEdit", "SaveImage")
    canvas.settled()
    canvas.drag(canvas.at(40, 412), canvas.at(250, 462))
    canvas.page.keyboard.insert_text("免费入场")
    canvas.drag(canvas.handle("rotate"), canvas.at(132, 337))
    canvas.run()
    expect(canvas.page.locator(".fs-report textarea")).not_to_be_empty(timeout=120_000)
    _save(canvas, "editor")


def chain(canvas: Canvas) -> None:
    canvas.load(on_the_miniature(template(3)))
    canvas.set_widget("FluxScheduleShift", "steps", 12)
    canvas.show("LoadImage", "GlyphMaskBuilder", "PreviewImage", "FluxTextStitch")
    canvas.run()
    canvas.page.locator(".fs-comparison").wait_for()
    canvas.page.locator('img[src*="ComfyUI_temp"]').first.wait_for()  # the numbered preview
    _save(canvas, "chain")


def main(url: str = CANVAS_URL) -> None:
    with running_browser() as browser:
        editor(_opened(browser, url, "dark", 1400, vue=False))
        chain(_opened(browser, url, "light", 1700, vue=True))


if __name__ == "__main__":
    main(*sys.argv[1:])
