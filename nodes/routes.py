"""What the canvas asks of the server: glyph previews for the region editor, and the templates' sample files."""

import asyncio
import json
import re
import sys
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import quote

from aiohttp import web

from ..flux_core.errors import FluxError
from ..flux_core.limits import Limit
from .host import files

_PACK = Path(__file__).parent.parent  # unresolved: ComfyUI names a linked pack after the link
_REQUEST_BYTES = Limit(4_000_000, "bytes in a preview request", "Simplify the regions' outlines.")
# One thread: the event loop stays free, and a burst of previews cannot take the cores from a run.
_WORKER = ThreadPoolExecutor(1, "fluxscribe-canvas")


def register_routes() -> None:
    """Does nothing where the pack is imported without a running ComfyUI."""
    server = getattr(getattr(sys.modules.get("server"), "PromptServer", None), "instance", None)
    if server is not None:
        server.routes.post("/fluxscribe/glyphs")(_handler(_glyphs))
        server.routes.post("/fluxscribe/samples")(_handler(_samples))
        if quote(_PACK.name) != _PACK.name:
            # ComfyUI's own routes never match a pack's folder that has a space or Chinese in its name.
            for prefix, folder in (("/extensions", "web"), ("/api/workflow_templates", "example_workflows")):
                route = f"{prefix}/{{pack:{re.escape(_PACK.name)}}}/{{file:.+}}"
                server.app.router.add_get(route, partial(_shipped_file, _PACK / folder))


async def _shipped_file(folder: Path, request: web.Request) -> web.FileResponse:
    shipped = {path.relative_to(folder).as_posix(): path for path in folder.rglob("*.*")}
    if request.match_info["file"] not in shipped:
        raise web.HTTPNotFound
    return web.FileResponse(shipped[request.match_info["file"]])


def _glyphs(asked: dict[str, Any]) -> dict[str, Any]:
    from .glyph_tiles import glyph_tiles

    return {"tiles": glyph_tiles(asked, files.font_path(str(asked.get("font", files.BUNDLED_FONTS))))}


def _samples(asked: dict[str, Any]) -> dict[str, Any]:
    from .samples import install_samples

    return {"added": install_samples(asked.get("names"), files.input_folder())}


def _handler(work: Callable[[dict[str, Any]], dict[str, Any]]) -> Callable[[web.Request], Awaitable[web.Response]]:
    async def handle(request: web.Request) -> web.Response:
        try:
            body = await request.read()
            reply = await asyncio.get_running_loop().run_in_executor(_WORKER, lambda: work(_parsed(body)))
        except FluxError as error:
            return web.json_response({"error": str(error)}, status=400)
        return web.json_response(reply)

    return handle


def _parsed(body: bytes) -> dict[str, Any]:
    _REQUEST_BYTES.check(len(body))
    try:
        asked = json.loads(body)
    except (ValueError, RecursionError) as error:
        raise FluxError(f"The request is not valid JSON ({error}).") from error
    if not isinstance(asked, dict):
        raise FluxError("The request must be a JSON object.")
    return asked
