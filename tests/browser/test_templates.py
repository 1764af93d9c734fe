"""The shipped workflows: loaded by the frontend, converted by it, and run through /prompt."""

import io
import json
from urllib.parse import quote

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

from flux_core import Region, find_text
from flux_core.picture_files import read_picture
from flux_core.pictures import from_bytes
from flux_core.text.ocr import read_back
from flux_core.text.regions import parse_regions
from scripts.browser import wait_until_ready
from scripts.canvas_driver import TEMPLATES, on_the_miniature, template
from scripts.template_graphs import MINIATURE, REGIONS

TITLE, SUBTITLE = parse_regions(REGIONS)
FILES = ("transformer", "t5", "clip", "vae", "adapter")
TINY = {"t5": "t5.safetensors", "clip": "clip.safetensors"}  # the other tiny files have the real ones' names


def shrunk(prompt):
    """Only file names, sizes and steps change. Edits get the miniature, which cannot generate."""
    edits = any("adapter" in node["inputs"] for node in prompt.values())
    swaps = (dict.fromkeys(FILES, MINIATURE) if edits else TINY) | {"width": 96, "height": 64, "steps": 1}
    for inputs in (node["inputs"] for node in prompt.values()):
        inputs |= {name: value for name, value in swaps.items() if not isinstance(inputs.get(name, []), list)}
    return prompt


def run(canvas, server, number):
    canvas.load(template(number))
    shown = server.run(shrunk(canvas.prompt())).values()
    return [server.picture(file) for one in shown for file in one.get("images", []) if file["type"] == "output"]


def reads(picture, title, subtitle):
    wanted = Region(title, TITLE.polygon), Region(subtitle, SUBTITLE.polygon)
    return all(read_back(picture, region).status == "right" for region in wanted)


def test_the_server_lists_each_template_with_a_thumbnail(server):
    ((pack, names),) = server.get("/workflow_templates").items()
    assert sorted(names) == [path.stem for path in TEMPLATES]
    for name in names:
        reply = server.http.get(f"{server.url}/api/workflow_templates/{quote(pack)}/{quote(name)}.jpg", timeout=60)
        assert Image.open(io.BytesIO(reply.content)).size == (400, 400)


@pytest.mark.parametrize("path", TEMPLATES, ids=lambda path: path.stem)
def test_every_model_file_has_a_download_link(path):
    nodes = json.loads(path.read_text("utf-8"))["nodes"]
    (note,) = (node["widgets_values"][0] for node in nodes if node["type"] == "MarkdownNote")
    for node in nodes:
        files = [value for value in node.get("widgets_values", []) if str(value).endswith(".safetensors")]
        links = node["properties"].get("models", [])
        assert sorted(link["name"] for link in links) == sorted(files)
        assert all(link["url"].endswith(link["name"]) and link["url"] in note for link in links)


def test_every_template_loads_as_it_was_saved(canvas, renderer):
    for number in range(1, len(TEMPLATES) + 1):
        canvas.load(workflow := template(number))
        assert canvas.page.evaluate("app.graph.nodes.every((node) => node.type in LiteGraph.registered_node_types)")
        prompt, nodes = canvas.prompt(), [node for node in workflow["nodes"] if node["type"] != "MarkdownNote"]
        assert {node["class_type"] for node in prompt.values()} == {node["type"] for node in nodes}
        for node in nodes:  # values are restored by position, so this fails when a node's inputs have moved
            sent, saved = prompt[str(node["id"])]["inputs"], node.get("widgets_values_named", {})
            plain = {name: value for name, value in sent.items() if not isinstance(value, list)}
            assert plain.items() <= saved.items(), node["type"]


def test_the_chain_shows_its_curve_and_a_comparison(canvas, renderer, server):
    page = canvas.page
    canvas.load(on_the_miniature(template(3)))
    canvas.set_widget("FluxScheduleShift", "steps", 2)
    # Different for each renderer, because a cached node sends nothing.
    canvas.set_widget("FluxScheduleShift", "max_shift", {"classic": 2, "vue": 3}[renderer])
    canvas.show("FluxScheduleShift", "FluxTextStitch")
    (curve,) = next(shown["curves"] for shown in server.wait(canvas.run())["outputs"].values() if "curves" in shown)

    for kind in ("shifted", "unshifted"):
        points = page.locator(f".fs-curve .fs-{kind} polyline").get_attribute("points").split()
        top, middle, bottom = (float(point.split(",")[1]) for point in points)
        assert (bottom - middle) / (bottom - top) == pytest.approx(curve[kind][1])

    view = page.locator(".fs-comparison")
    for picture in ("before", "after"):
        view.get_by_alt_text(picture).evaluate("(picture) => picture.decode()")
    box = view.bounding_box()
    for share, title in ((0.03, "山谷观星夜"), (0.97, "夏日音乐节")):
        page.mouse.click(box["x"] + share * box["width"], box["y"] + box["height"] / 2)
        shown = Image.open(io.BytesIO(page.screenshot(clip=box))).convert("RGB")
        assert title in [region.text for region in find_text(from_bytes(np.array(shown)), [])]


@pytest.mark.parametrize("number", [1, 2, 3, 4])
def test_edit_templates_write_their_text(canvas, server, number):
    (picture,) = run(canvas, server, number)
    assert reads(picture, TITLE.text, SUBTITLE.text)


def test_find_template_replaces_part_of_each_line(canvas, server):
    (picture,) = run(canvas, server, 5)
    assert reads(picture, "冬日音乐节", "WINTER MUSIC")


def test_batch_template_writes_its_pictures(canvas, server):
    run(canvas, server, 6)
    assert reads(read_picture(server.base / "output/fluxscribe/autumn.png").pixels, "秋日读书会", "AUTUMN READING")
    assert reads(read_picture(server.base / "output/fluxscribe/winter.png").pixels, "冬日电影节", "WINTER FILMS")


@pytest.mark.parametrize(("number", "size"), [(7, (64, 96)), (8, (64, 96)), (9, (512, 512))])
def test_generation_templates_give_a_picture(canvas, server, number, size):
    (picture,) = run(canvas, server, number)
    assert picture.shape[1:3] == size
    assert picture.std() > 0.01


def test_chinese_reaches_the_nodes_and_the_editor(canvas):
    canvas.setting("Comfy.Locale", "zh")
    canvas.page.reload()
    wait_until_ready(canvas.page)
    canvas.load(template(1))
    assert canvas.on_node("FluxTextEdit", "return node.title") == "FLUX-Text 改字"
    expect(canvas.editor.locator(".fs-status")).to_contain_text("拖动")
    canvas.setting("Comfy.Locale", "en")
