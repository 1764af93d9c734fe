"""What the canvas does after a slip, a change of picture or a change of mind."""

import io
import json
import mimetypes
import re

import pytest
from PIL import Image
from playwright.sync_api import expect

from scripts.canvas_driver import on_the_miniature, template

EDIT, BATCH = "FluxTextEdit", "FluxTextBatch"


def file(name, content):
    return {"name": name, "mimeType": mimetypes.guess_type(name)[0], "buffer": content}


def picture(name, size):
    png = io.BytesIO()
    Image.new("RGB", size, "teal").save(png, "PNG")
    return file(name, png.getvalue())


def open_template(canvas, number):
    canvas.load(on_the_miniature(template(number)))
    canvas.show()
    canvas.settled()


def load_picture(canvas, name, size):
    canvas.upload("LoadImage", [picture(name, size)])
    expect(canvas.editor.locator(".fs-zoom")).to_contain_text("{} × {}".format(*size))


@pytest.fixture(autouse=True)
def no_messages(canvas):
    """They would lie over the nodes."""
    yield
    canvas.page.evaluate("app.extensionManager.toast.dismissAll()")


def test_boxes_left_from_a_picture_of_another_size_can_be_scaled_or_deleted(canvas):
    open_template(canvas, 1)
    drawn, notice = canvas.regions(), canvas.editor.locator(".fs-notice")
    load_picture(canvas, "春季 海报.png", (300, 100))
    load_picture(canvas, "half.png", (256, 256))
    assert canvas.regions() == drawn
    notice.get_by_text("Scale them").click()
    assert canvas.regions()[0]["polygon"][2] == pytest.approx([230, 68], abs=0.5)
    expect(notice).to_be_hidden()

    load_picture(canvas, "strip.png", (300, 60))
    notice.get_by_text("Delete them").click()
    assert canvas.regions() == []
    canvas.page.keyboard.press("Control+z")
    canvas.editor.get_by_text("Select it").click()  # the second box lies below the picture
    canvas.page.keyboard.press("Delete")
    assert [region["text"] for region in canvas.regions()] == [drawn[0]["text"]]


def test_delete_never_reaches_the_node_from_inside_the_editor(canvas):
    open_template(canvas, 1)
    canvas.page.mouse.click(*canvas.at(250, 90))
    canvas.editor.locator(".fs-status").click()
    canvas.page.keyboard.press("Delete")
    assert len(canvas.regions()) == 1
    canvas.page.mouse.click(*canvas.at(250, 185))
    canvas.editor.locator('[data-setting="direction"]').focus()
    canvas.page.keyboard.press("Delete")
    assert canvas.regions() == []


def test_a_missing_picture_shows_once_it_is_uploaded(canvas):
    open_template(canvas, 1)
    canvas.page.route("**/view?filename=absent.png*", lambda route: route.fulfill(body=""))  # a 404 would be logged
    canvas.set_widget("LoadImage", "image", "absent.png")
    expect(canvas.editor.locator(".fs-notice")).to_contain_text("cannot be shown")
    canvas.page.unroute_all()
    load_picture(canvas, "absent.png", (200, 120))


def test_the_last_runs_pictures_never_stand_in_for_a_new_one(canvas, server):
    open_template(canvas, 1)
    canvas.set_widget(EDIT, "steps", 1)
    server.wait(canvas.run())
    canvas.tool("compare").click()
    load_picture(canvas, "next.png", (512, 400))
    expect(canvas.editor.locator(".fs-comparison")).to_be_hidden()

    Image.new("RGB", (320, 200)).save(server.base / "input" / "scan.tiff")  # which no browser shows
    canvas.set_widget("LoadImage", "image", "scan.tiff")
    canvas.editor.locator(".fs-notice").get_by_role("button", name="Run the nodes").click()
    expect(canvas.editor.locator(".fs-zoom")).to_contain_text("320 × 200")


def test_the_large_view_runs_and_a_refusal_shows_its_reason(canvas):
    page = canvas.page
    open_template(canvas, 1)
    canvas.tool("clear").click()
    page.keyboard.press("f")
    canvas.run()
    expect(page.locator("dialog.fs-large")).to_have_count(0)
    expect(page.locator(".fs-report textarea")).to_have_value(re.compile("no place for the text"))


def test_found_regions_go_when_the_search_changes_and_a_failed_search_says_why(canvas):
    open_template(canvas, 5)
    boxes, pairs = canvas.editor.locator("[data-region]"), canvas.widget("FindText", "pairs")
    search = canvas.editor.locator(".fs-notice").get_by_text("Run the nodes before this one")
    search.click()
    expect(boxes).to_have_count(2)
    canvas.set_widget("FindText", "pairs", "SUMMER, WINTER")
    expect(boxes).to_have_count(0)
    search.click()
    expect(canvas.page.get_by_text("needs exactly one =>").first).to_be_visible()
    canvas.set_widget("FindText", "pairs", pairs)
    expect(boxes).to_have_count(2)
    load_picture(canvas, "other.png", (512, 400))
    expect(boxes).to_have_count(0)


def test_a_table_is_uploaded_with_its_pictures_and_again_after_a_change(canvas, server):
    canvas.load(on_the_miniature(template(6)))
    canvas.show()
    canvas.set_widget(BATCH, "steps", 1)
    canvas.set_widget(BATCH, "attempts", 1)
    canvas.set_widget(BATCH, "output_folder", "tags")
    saved = len(canvas.on_node(BATCH, "return node.serialize().widgets_values"))
    assert saved == len(next(node for node in template(6)["nodes"] if node["type"] == BATCH)["widgets_values"])

    tag = picture("价签.png", (200, 100))
    canvas.upload(BATCH, [tag])
    expect(canvas.page.get_by_text("together with their table").first).to_be_visible()
    for price, pictures in (("¥9", [tag]), ("¥7", [])):
        canvas.page.evaluate("app.extensionManager.toast.dismissAll()")
        table = f"image,box,text\n价签.png,20 20 160 60,{price}\n"
        canvas.upload(BATCH, [*pictures, file("价格 表.csv", table.encode())])
        expect(canvas.page.get_by_text(f"价格 表 ({len(pictures) + 1})").first).to_be_visible()
        assert canvas.widget(BATCH, "table") == "fluxscribe/价格 表/价格 表.csv"
        assert "1 picture in" in json.dumps(server.wait(canvas.run())["outputs"])
        assert price in (server.base / "output/tags/report.csv").read_text("utf-8-sig")
