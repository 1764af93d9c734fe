"""Time the editor with 50 regions on a 12 MP picture while `make canvas` runs: python -m scripts.editor_speed [URL]"""

import io
import json
import statistics
import sys
import time
from collections.abc import Callable

from PIL import Image
from playwright.sync_api import FilePayload

from flux_core.bundled import DEMO

from .browser import CANVAS_URL, open_comfyui, running_browser
from .canvas_driver import Canvas, template

_PICTURE = "fluxscribe-12mp.jpg"
_NEXT_FRAME = "() => new Promise(requestAnimationFrame)"


def _regions() -> str:
    def region(index: int) -> dict[str, object]:
        x, y = 60 + 790 * (index % 5), 60 + 290 * (index // 5)
        return {"text": f"特价 No.{index}", "polygon": [[x, y], [x + 700, y], [x + 700, y + 180], [x, y + 180]]}

    return json.dumps([region(index) for index in range(50)])


def _upload(canvas: Canvas, url: str) -> None:
    jpeg = io.BytesIO()
    poster = Image.open(DEMO / "demo.png").convert("RGB").resize((4000, 3000))
    Image.blend(poster, Image.effect_noise(poster.size, 40).convert("RGB"), 0.1).save(jpeg, "JPEG", quality=92)
    file: FilePayload = {"name": _PICTURE, "mimeType": "image/jpeg", "buffer": jpeg.getvalue()}
    canvas.page.request.post(f"{url}/upload/image", multipart={"image": file, "type": "temp"})


def _report(what: str, repeats: int, action: Callable[[int], object]) -> None:
    times = []
    for index in range(repeats):
        start = time.perf_counter()
        action(index)
        times.append(1000 * (time.perf_counter() - start))
    print(f"{what}: median {statistics.median(times):.0f} ms, slowest {max(times):.0f} ms")


def measure(canvas: Canvas) -> None:
    page, mouse = canvas.page, canvas.page.mouse

    def show_picture(_: int) -> None:
        canvas.set_widget("LoadImage", "image", f"{_PICTURE} [temp]")
        canvas.editor.get_by_text("4000 × 3000").wait_for()

    def show_regions(_: int) -> None:
        canvas.set_widget("FluxTextEdit", "regions", _regions())
        page.wait_for_function("document.querySelectorAll('.fs-glyphs img').length === 50")

    def type_a_letter(index: int) -> None:
        with page.expect_response("**/fluxscribe/glyphs"):
            page.keyboard.type(str(index % 10))
        page.evaluate(_NEXT_FRAME)

    def zoom(_: int) -> None:
        mouse.wheel(0, -40)
        page.evaluate(_NEXT_FRAME)

    _report("picture shown", 1, show_picture)
    _report("50 previews shown", 1, show_regions)
    canvas.tool("enlarge").click()
    canvas.settled()
    x, y = canvas.at(2000, 1310)
    mouse.move(x, y)
    mouse.down()
    _report("a step of a drag", 60, lambda index: mouse.move(x + 4 + index, y))  # each move waits for a frame
    mouse.up()
    page.keyboard.press("Enter")
    canvas.settled()
    _report("a letter until its preview", 15, type_a_letter)
    _report("a step of zoom", 20, zoom)


def main(url: str = CANVAS_URL) -> None:
    with running_browser() as browser:
        canvas = Canvas(open_comfyui(browser, url))
        _upload(canvas, url)
        canvas.load(template(1))
        canvas.settled()
        measure(canvas)


if __name__ == "__main__":
    main(*sys.argv[1:])
