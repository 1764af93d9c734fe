"""The routes that the canvas calls."""

import base64
import io

import numpy as np
import pytest
from PIL import Image

from flux_core import Region, draw_glyphs

BOX = [[40, 30], [360, 50], [350, 130], [50, 120]]
ASKED = {"width": 400, "height": 300, "regions": [{"text": "Sale 特价", "polygon": BOX}]}


def post(server, route, **body):
    return server.http.post(f"{server.url}/api/fluxscribe/{route}", timeout=120, **body)


def test_a_tile_is_the_engines_glyph_image_and_follows_the_nodes_settings(server):
    overlaps = {}
    for spacing in ("off", 0.5):
        (tile,) = post(server, "glyphs", json=ASKED | {"spacing": spacing}).json()["tiles"]
        left, top, right, bottom = tile["box"]
        picture = Image.open(io.BytesIO(base64.b64decode(tile["picture"].partition(",")[2]))).convert("RGBA")
        shown = np.array(picture.getchannel("A").resize((right - left, bottom - top), Image.Resampling.BOX)) > 127
        drawn = draw_glyphs(400, 300, [Region("Sale 特价", BOX, spacing=0.5)])[0, top:bottom, left:right, 0].numpy() > 0
        overlaps[spacing] = (shown & drawn).sum() / (shown | drawn).sum()
    assert overlaps["off"] < 0.4 < 0.75 < overlaps[0.5]


def test_one_bad_region_leaves_the_others_their_preview(server):
    outside = [[x + 900, y] for x, y in BOX]
    entries = [("🦄", BOX), ("fine", BOX), ("", BOX), ("far", outside), ("flat", BOX[:2])]
    regions = [{"text": text, "polygon": polygon} for text, polygon in entries]
    unknown, fine, erased, far, flat = post(server, "glyphs", json=ASKED | {"regions": regions}).json()["tiles"]
    assert unknown["fault"].startswith("No font has 🦄")
    assert fine.keys() == {"box", "picture"}
    assert erased == {}
    assert "no room inside the 400x300 picture" in far["fault"]
    assert "three or more" in flat["fault"]


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ({"data": "{"}, "not valid JSON"),
        ({"json": [1]}, "JSON object"),
        ({"data": " " * 4_000_001}, "bytes in a preview request"),
        ({"json": ASKED | {"width": "wide"}}, "width is"),
        ({"json": ASKED | {"width": 10**6, "height": 10**6}}, "pixels in a picture"),
        ({"json": ASKED | {"regions": None}}, "no list of regions"),
        ({"json": ASKED | {"regions": ASKED["regions"] * 51}}, "regions in a preview request"),
        ({"json": ASKED | {"font": "../absent.ttf"}}, "There is no font"),
    ],
)
def test_a_bad_request_gets_a_message(server, body, message):
    reply = post(server, "glyphs", **body)
    assert reply.status_code == 400
    assert message in reply.json()["error"]


def test_samples_are_written_when_named_and_replace_nothing(server):
    folder, names = server.base / "input", ["fluxscribe-sample.csv", "fluxscribe-sample.png"]
    for sample in folder.glob("fluxscribe-sample*"):
        sample.unlink()
    assert post(server, "samples", json={"names": ["../other.png", 5]}).json() == {"added": []}
    assert sorted(post(server, "samples", json={"names": names[:1]}).json()["added"]) == names  # with its picture
    assert sorted(path.name for path in folder.glob("fluxscribe-sample*")) == names

    (folder / names[0]).write_text("mine")
    assert post(server, "samples", json={"names": names}).json() == {"added": []}
    assert (folder / names[0]).read_text() == "mine"
    (folder / names[0]).unlink()
