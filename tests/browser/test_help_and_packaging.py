"""Help pages, Chinese names, and what ComfyUI Manager reads."""

import re
from urllib.parse import quote

import pytest

from scripts.host import PACK

CHINESE = re.compile(r"[\u4e00-\u9fff]")


@pytest.fixture(scope="module")
def nodes(server):
    ours = {name: info for name, info in server.get("/object_info").items() if info["category"] == "Fluxscribe"}
    assert ours
    return ours


def inputs_of(info):
    return info["input"]["required"] | info["input"].get("optional", {})


def test_every_node_input_and_output_has_its_chinese_entry(server, nodes):
    chinese = server.get("/i18n")["zh"]["nodeDefs"]
    assert chinese.keys() == nodes.keys()
    for name, info in nodes.items():
        entry = chinese[name]
        assert entry["inputs"].keys() == inputs_of(info).keys(), name
        assert list(entry["outputs"]) == [str(index) for index in range(len(info["output"]))], name
        sockets = [*entry["inputs"].values(), *entry["outputs"].values()]
        assert all(socket["name"] for socket in sockets), name
        for text in (entry["display_name"], entry["description"], *(socket["tooltip"] for socket in sockets)):
            assert CHINESE.search(text) or "T5" in text, name
            assert not set(text) & set("{}@|"), name  # the frontend's translator reads these as its own syntax


@pytest.mark.parametrize("page", [".md", "/zh.md"])
def test_every_node_has_a_help_page_that_covers_its_sockets(server, nodes, page):
    for name, info in nodes.items():
        pack = quote(info["python_module"].removeprefix("custom_nodes."))
        text = server.http.get(f"{server.url}/extensions/{pack}/docs/{name}{page}", timeout=60).content.decode()
        assert [socket for socket in (*inputs_of(info), *info["output_name"]) if f"`{socket}`" not in text] == [], name
        assert bool(CHINESE.search(text.splitlines()[0])) == (page == "/zh.md"), name


def test_requirements_name_packages_and_pin_nothing():
    lines = (PACK / "requirements.txt").read_text("utf-8").splitlines()
    packages = [line for line in lines if line and not line.startswith("#")]
    assert packages
    assert [line for line in packages if not re.fullmatch(r"[\w.-]+", line)] == []
