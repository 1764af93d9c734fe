"""The region editor under a real mouse and keyboard, on the classic canvas and in Vue nodes."""

import io
import json
import math
import re

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

from flux_core import draw_glyphs
from flux_core.text.frames import tilt
from flux_core.text.ocr import read_back
from flux_core.text.regions import parse_regions
from scripts.browser import wait_until_ready
from scripts.canvas_driver import template

EDIT = "FluxTextEdit"
BOX = {"text": "OPEN", "polygon": [[100, 100], [300, 100], [300, 160], [100, 160]]}


def start(canvas, regions):
    """The try-it template with `regions`, a list or its text, in place of its own."""
    canvas.load(template(1))
    canvas.set_widget(EDIT, "regions", regions if isinstance(regions, str) else json.dumps(regions))
    canvas.show(EDIT)
    canvas.editor.locator(".fs-picture").wait_for()
    if isinstance(regions, list):
        expect(canvas.editor.locator("[data-region]")).to_have_count(len(regions))
    canvas.settled()


def assert_corners(canvas, expected):
    assert np.abs(np.array(canvas.regions()[0]["polygon"]) - expected).max() <= 2


def compose(page, pinyin, text):
    """As an input method types: letters first, an Enter that is its own, then the chosen characters."""
    session = page.context.new_cdp_session(page)
    session.send("Input.imeSetComposition", {"text": pinyin, "selectionStart": 0, "selectionEnd": len(pinyin)})
    session.send("Input.dispatchKeyEvent", {"type": "rawKeyDown", "key": "Enter", "windowsVirtualKeyCode": 229})
    expect(page.locator(".fs-inspector textarea")).to_be_focused()
    session.send("Input.insertText", {"text": text})
    session.detach()


def test_draw_rotate_type_chinese_run_save_and_reload(canvas, renderer, server):
    page = canvas.page
    start(canvas, [])
    assert page.locator("[data-node-id] .fs-editor").count() == (renderer == "vue")
    canvas.drag(canvas.at(100, 130), canvas.at(400, 210))
    compose(page, "huan'ying'guang'lin", "欢迎光临")
    canvas.drag(canvas.handle("rotate"), canvas.at(250 - 27, 170 - 100), holding="Shift")
    (region,) = parse_regions(drawn := canvas.widget(EDIT, "regions"))
    assert region.text == "欢迎光临"
    assert math.degrees(tilt(np.array(region.polygon))) == pytest.approx(-15, abs=0.1)

    canvas.set_widget(EDIT, "steps", 1)
    outputs = server.wait(canvas.run())["outputs"]
    (saved,) = (shown["images"][0] for shown in outputs.values() if "images" in shown)
    assert read_back(server.picture(saved), region).text == "欢迎光临"
    expect(page.locator(".fs-report textarea")).to_have_value(re.compile("right: asked '欢迎光临'"))
    canvas.tool("compare").click()
    expect(canvas.editor.locator(".fs-comparison")).to_be_visible()

    page.keyboard.press("Control+s")
    page.get_by_role("dialog").get_by_role("textbox").fill(f"drawn-{renderer}")
    page.keyboard.press("Enter")
    page.wait_for_function("() => app.extensionManager.workflow.activeWorkflow.isPersisted")
    page.reload()
    wait_until_ready(page)
    canvas.load(server.get(f"/userdata/workflows%2Fdrawn-{renderer}.json"))
    expect(canvas.editor.locator("[data-region]")).to_have_count(1)
    assert canvas.widget(EDIT, "regions") == drawn


def test_move_resize_perspective_delete_and_undo(canvas, renderer):
    keyboard = canvas.page.keyboard
    start(canvas, [BOX])
    canvas.drag(canvas.at(200, 130), canvas.at(240, 230))
    assert_corners(canvas, [[140, 200], [340, 200], [340, 260], [140, 260]])
    canvas.drag(canvas.handle(2), canvas.at(400, 300))
    assert_corners(canvas, [[140, 200], [400, 200], [400, 300], [140, 300]])
    canvas.drag(canvas.handle(1), canvas.at(400, 160), holding="Alt")
    assert_corners(canvas, [[140, 200], [400, 160], [400, 300], [140, 300]])
    canvas.drag(canvas.handle(0), canvas.at(500, 500), holding="Alt")  # through the box, which must not fold
    assert parse_regions(json.dumps([canvas.regions()[0] | {"oriented": True}]))

    shaped = canvas.regions()
    keyboard.press("Delete")
    assert canvas.regions() == []  # and the node is still there
    keyboard.press("Control+z")
    assert canvas.regions() == shaped
    while canvas.regions() != [BOX]:
        expect(canvas.tool("undo")).to_be_enabled()
        keyboard.press("Control+z")
    keyboard.press("Control+Shift+z")
    keyboard.press("Shift+ArrowRight")
    assert_corners(canvas, [[150, 200], [350, 200], [350, 260], [150, 260]])


def test_zoom_pan_and_the_large_view_keep_the_pictures_pixels(canvas, renderer, server):
    page = canvas.page
    turned, exif = Image.new("RGB", (4000, 3000), "teal"), Image.Exif()
    exif[0x0112] = 6  # held upright, as a phone saves it
    turned.save(server.base / "input" / "phone photo #1.jpg", exif=exif)
    start(canvas, [])
    canvas.set_widget("LoadImage", "image", "phone photo #1.jpg")
    expect(canvas.editor.locator(".fs-zoom")).to_contain_text("3000 × 4000")

    page.mouse.click(*(pointer := canvas.at(1500, 1000)))
    graph_scale, before = page.evaluate("app.canvas.ds.scale"), canvas.at(0, 0)
    page.mouse.wheel(0, -200)
    canvas.settled()
    assert canvas.at(0, 0)[0] < before[0] - 30
    assert canvas.at(1500, 1000) == pytest.approx(pointer, abs=1.5)
    assert page.evaluate("app.canvas.ds.scale") == graph_scale

    page.keyboard.press("f")
    canvas.settled()
    assert canvas.editor.bounding_box()["width"] > 1400
    x, y = canvas.at(1500, 2000)
    canvas.drag((x, y), (x + 200, y), holding="Space")
    canvas.settled()
    assert canvas.at(1500, 2000) == pytest.approx((x + 200, y), abs=1)
    canvas.drag(canvas.at(500, 3000), canvas.at(2500, 3400))
    assert_corners(canvas, [[500, 3000], [2500, 3000], [2500, 3400], [500, 3400]])
    for _ in ("the text", "the box", "the large view"):
        page.keyboard.press("Escape")
    expect(page.locator("dialog.fs-large")).to_have_count(0)
    expect(canvas.editor).to_be_visible()


def test_the_preview_is_the_engines_drawing_with_direction_and_spacing(canvas, renderer):
    skewed = {"text": "山谷观星", "polygon": [[80, 60], [420, 100], [400, 420], [100, 460]]}
    start(canvas, [skewed])
    canvas.page.mouse.click(*canvas.at(250, 250))
    canvas.editor.locator('[data-setting="direction"]').select_option(label="vertical")
    canvas.editor.locator('[data-setting="spacing"]').select_option(label="0.25 em")
    assert canvas.regions() == [skewed | {"direction": "vertical", "spacing": 0.25}]

    canvas.page.keyboard.press("Escape")
    canvas.settled()
    (left, top), (right, bottom) = canvas.at(-0.5, -0.5), canvas.at(511.5, 511.5)
    screen = Image.open(io.BytesIO(canvas.page.screenshot())).convert("RGB")
    shown = np.array(screen.resize((512, 512), box=(left, top, right, bottom)))[..., 2] > 160
    drawn = draw_glyphs(512, 512, parse_regions(canvas.widget(EDIT, "regions")))[0, ..., 0].numpy() > 0
    shown[:, :150] = shown[:, 350:] = shown[:80] = shown[440:] = False  # the poster's own bright parts
    assert (shown & drawn).sum() / (shown | drawn).sum() > 0.6


def test_what_the_editor_does_not_know_is_kept_and_text_stays_text(canvas, renderer):
    markup = '<img src=x onerror="window.injected=1">{a|b}//c'
    known = BOX | {"id": 2**64 - 1, "holes": [[[110, 110], [120, 110], [120, 120]]]}
    start(canvas, json.dumps({"source": "shop", "regions": [known]}))
    expect(canvas.editor.locator("[data-region]")).to_have_count(1)
    canvas.page.mouse.dblclick(*canvas.at(200, 130))
    canvas.page.keyboard.insert_text(markup)
    canvas.settled()
    sent = next(node for node in canvas.prompt().values() if node["class_type"] == EDIT)["inputs"]
    assert json.loads(sent["regions"]) == {"source": "shop", "regions": [known | {"text": markup}]}
    assert not {"editor", "report"} & sent.keys()
    assert canvas.page.locator('img[src="x"]').count() == 0

    canvas.page.keyboard.insert_text("🦄")
    expect(canvas.editor.locator(".fs-status")).to_contain_text("1: No font has 🦄")

    for broken in ('[{"text": "unfinished', '[{"text": "no polygon"}]'):
        canvas.set_widget(EDIT, "regions", broken)
        canvas.drag(canvas.at(100, 300), canvas.at(140, 330))
        canvas.page.keyboard.press("Control+z")
        expect(canvas.editor.locator(".fs-status")).to_contain_text("left as it is")
        assert canvas.widget(EDIT, "regions") == broken


def test_a_copied_node_keeps_its_regions_and_shows_a_computed_picture(canvas, renderer):
    start(canvas, [BOX])
    copy_behind_a_scaler = """
        app.canvas.copyToClipboard([node]);
        app.graph.remove(node);
        app.canvas.pasteFromClipboard();
        const find = (type) => app.graph.nodes.find((one) => one.type === type);
        const scaler = LiteGraph.createNode("ImageScaleBy");
        app.graph.add(scaler);
        scaler.widgets[1].value = 1.5;
        find("LoadImage").connect(0, scaler, 0);
        scaler.connect(0, find("FluxTextEdit"), "image");
        app.canvas.bringToFront(find("FluxTextEdit"));
    """
    canvas.on_node(EDIT, copy_behind_a_scaler)
    canvas.show(EDIT)
    canvas.editor.locator(".fs-notice").get_by_text("Run the nodes before this one").click()
    expect(canvas.editor.locator(".fs-zoom")).to_contain_text("768 × 768")
    expect(canvas.editor.locator("[data-region]")).to_have_count(1)
    assert canvas.regions() == [BOX]


def test_found_regions_are_shown_and_can_be_taken_over(canvas, renderer):
    canvas.load(template(5))
    canvas.show(EDIT)
    notice = canvas.editor.locator(".fs-notice")
    notice.get_by_text("Run the nodes before this one").click()  # although the template's models are not there
    expect(canvas.editor.locator("[data-region]")).to_have_count(2)
    canvas.drag(canvas.at(100, 300), canvas.at(140, 330))
    assert canvas.regions() == []
    notice.get_by_text("Disconnect and edit them here").click()
    sent = next(node for node in canvas.prompt().values() if node["class_type"] == EDIT)["inputs"]
    assert [region.text for region in parse_regions(sent["regions"])] == ["冬日", "WINTER"]
