"""Rewrite example_workflows/ while `make canvas` runs: python -m scripts.templates [URL]

The frontend itself builds and saves each workflow, so the files have its format and its order of widgets.
"""

import json
import sys
from dataclasses import asdict
from pathlib import Path
from typing import Any

from playwright.sync_api import Page

from .browser import CANVAS_URL, open_comfyui, running_browser
from .host import PACK
from .template_graphs import TEMPLATES, Download, Groups
from .template_notes import NOTES
from .template_thumbnails import thumbnail

_LAYOUT = Path(__file__).with_name("template_layout.js")


def _note(name: str, groups: Groups) -> str:
    nodes = [node for columns in groups.values() for column in columns for node in column]
    files = [value for node in nodes for value in node.inputs.values() if isinstance(value, Download)]
    links = "\n".join(f"- `{file.directory}`: [{file.name}]({file.url})" for file in files)
    downloads = ["**Downloads, by their folder in `ComfyUI/models` · 模型下载**", links] if files else []
    return "\n\n".join([f"### {name.partition(' ')[2]}", *NOTES[name], *downloads])


def _workflow(page: Page, name: str, groups: Groups) -> dict[str, Any]:
    plan = json.loads(json.dumps({"groups": list(groups.items()), "note": _note(name, groups)}, default=asdict))
    workflow = page.evaluate(_LAYOUT.read_text("utf-8"), plan)
    # Without a saved view the frontend fits the graph to the window; the id would differ with every run.
    return {key: value for key, value in workflow.items() if key not in ("id", "revision")} | {"extra": {}}


def _dumped(workflow: dict[str, Any]) -> str:
    """A line for each node, link and group, which keeps the files short and their changes readable."""

    def compact(value: Any) -> str:
        return json.dumps(value, ensure_ascii=False)

    def spread(value: Any) -> str:
        is_table = isinstance(value, list) and value
        return "[\n  " + ",\n  ".join(map(compact, value)) + "\n ]" if is_table else compact(value)

    return "{\n" + ",\n".join(f" {compact(key)}: {spread(value)}" for key, value in workflow.items()) + "\n}\n"


def main(url: str = CANVAS_URL) -> None:
    folder = PACK / "example_workflows"
    with running_browser() as browser:
        page = open_comfyui(browser, url)
        for name, groups in TEMPLATES.items():
            (folder / f"{name}.json").write_text(_dumped(_workflow(page, name, groups)), "utf-8")
    for name in TEMPLATES:
        thumbnail(name).save(folder / f"{name}.jpg", quality=86)


if __name__ == "__main__":
    main(*sys.argv[1:])
