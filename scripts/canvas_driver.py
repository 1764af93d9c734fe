"""Uses the canvas as a person does, with the mouse and the keyboard, for the browser tests and the screenshots."""

import json
import re
from typing import Any

from playwright.sync_api import FilePayload, Locator, Page, Response

from .host import PACK
from .template_graphs import MINIATURE

TEMPLATES = sorted((PACK / "example_workflows").glob("*.json"))
Point = tuple[float, float]

_NODE = "app.graph.nodes.find((node) => node.type === kind)"
_SHOW = """(kinds) => {
    const nodes = app.graph.nodes.filter((node) => !kinds.length || kinds.includes(node.type));
    const ends = (pick, edge) => [0, 1].map((axis) => pick(...nodes.map((node) => edge(node, axis))));
    const start = ends(Math.min, (node, axis) => node.pos[axis] - 90 * axis);
    const stop = ends(Math.max, (node, axis) => node.pos[axis] + node.size[axis]);
    const { ds, canvas } = app.canvas;
    const room = [canvas.clientWidth - 120, canvas.clientHeight - 100];
    ds.scale = Math.min(1, ...room.map((length, axis) => length / (stop[axis] - start[axis])));
    ds.offset = room.map((length, axis) => (80 + length / 2) / ds.scale - (start[axis] + stop[axis]) / 2);
    app.canvas.setDirty(true, true);
}"""
# The frontend drops a result that overtakes the reply to /prompt, so messages wait here until it has that reply.
_HOLD_MESSAGES = """() => {
    const { socket } = app.api, held = [];
    const hold = (event) => { event.stopImmediatePropagation(); held.push(event.data); };
    socket.addEventListener("message", hold, true);
    window.releaseMessages = () => {
        socket.removeEventListener("message", hold, true);
        for (const data of held) socket.dispatchEvent(new MessageEvent("message", { data }));
    };
}"""
_UPLOAD_BUTTON = """
    const { y } = node.widgets.find((widget) => widget.name === "upload");
    return app.canvasPosToClientPos([node.pos[0] + node.size[0] / 2, node.pos[1] + y + 10]);
"""
_FRAMES = "async () => { for (let frame = 0; frame < 3; frame++) await new Promise(requestAnimationFrame); }"


def template(number: int) -> dict[str, Any]:
    return json.loads(TEMPLATES[number - 1].read_text("utf-8"))


def on_the_miniature(workflow: dict[str, Any]) -> dict[str, Any]:
    """A template with the miniature in place of every model file."""
    for node in workflow["nodes"]:
        node["properties"].pop("models", None)
    return json.loads(re.sub(r'"[\w.-]+\.safetensors"', json.dumps(MINIATURE), json.dumps(workflow)))


def _answers_a_prompt(reply: Response) -> bool:
    return reply.url.endswith("/prompt") and reply.request.method == "POST"


class Canvas:
    def __init__(self, page: Page) -> None:
        self.page = page
        self.editor = page.locator(".fs-editor")

    def setting(self, name: str, value: Any) -> None:
        self.page.evaluate("([name, value]) => app.extensionManager.setting.set(name, value)", [name, value])

    def load(self, workflow: dict[str, Any]) -> None:
        self.page.evaluate("app.nodeOutputs = {}")  # the tab is reused, and would keep its last results
        self.page.evaluate("async (graph) => { await app.loadGraphData(graph, true, true, 'Fluxscribe'); }", workflow)
        self.page.evaluate(_FRAMES)

    def show(self, *kinds: str) -> None:
        """Bring the nodes of these kinds, or all, into view."""
        self.page.evaluate(_SHOW, list(kinds))
        self.page.evaluate(_FRAMES)

    def on_node(self, kind: str, body: str, value: Any = None) -> Any:
        """Evaluate JavaScript that may use `node` and `value`."""
        return self.page.evaluate(f"([kind, value]) => {{ const node = {_NODE}; {body} }}", [kind, value])

    def widget(self, kind: str, name: str) -> Any:
        return self.on_node(kind, "return node.widgets.find((one) => one.name === value).value", name)

    def set_widget(self, kind: str, name: str, value: Any) -> None:
        self.on_node(kind, "node.widgets.find((one) => one.name === value[0]).value = value[1]", [name, value])

    def regions(self, kind: str = "FluxTextEdit") -> Any:
        return json.loads(self.widget(kind, "regions") or "[]")

    def prompt(self) -> dict[str, Any]:
        return self.page.evaluate("async () => (await app.graphToPrompt()).output")

    def run(self) -> str:
        """Press Ctrl+Enter, and return the prompt's id."""
        self.page.evaluate(_HOLD_MESSAGES)
        with self.page.expect_response(_answers_a_prompt) as sent:
            self.page.keyboard.press("Control+Enter")
        self.page.wait_for_function("!app.processingQueue")
        self.page.evaluate("releaseMessages()")
        return sent.value.json()["prompt_id"]

    def upload(self, kind: str, files: list[FilePayload]) -> None:
        """Press a node's upload button, on the classic canvas, and choose these files."""
        self.page.evaluate(_FRAMES)
        with self.page.expect_file_chooser() as chooser:
            self.page.mouse.click(*self.on_node(kind, _UPLOAD_BUTTON))
        chooser.value.set_files(files)

    def settled(self) -> None:
        """Wait until the editor shows a picture and every region's present glyphs."""
        self.editor.locator(".fs-picture").wait_for()
        self.page.evaluate(_FRAMES)
        self.page.locator('.fs-editor[aria-busy="false"]').wait_for()

    def tool(self, name: str) -> Locator:
        return self.editor.locator(f'[data-tool="{name}"]')

    def at(self, x: float, y: float) -> Point:
        """Where a pixel of the editor's picture is on the screen."""
        script = """(picture, [x, y]) => {
            const { left, top, width } = picture.getBoundingClientRect(), scale = width / picture.offsetWidth;
            return [left + (x + 0.5) * scale, top + (y + 0.5) * scale];
        }"""
        return tuple(self.editor.locator(".fs-picture").evaluate(script, [x, y]))

    def handle(self, name: str | int) -> Point:
        self.page.evaluate(_FRAMES)
        script = """(stage, name) => {
            const box = stage.querySelector(`[data-handle="${name}"]`).getBoundingClientRect();
            return [box.left + box.width / 2, box.top + box.height / 2];
        }"""
        return tuple(self.editor.evaluate(script, name))

    def drag(self, start: Point, stop: Point, holding: str = "") -> None:
        mouse, keyboard = self.page.mouse, self.page.keyboard
        mouse.move(*start)
        if holding:
            keyboard.down(holding)
        mouse.down()
        mouse.move(*stop, steps=2)
        mouse.up()
        if holding:
            keyboard.up(holding)
