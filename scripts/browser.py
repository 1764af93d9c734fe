"""Headless Chromium on a ComfyUI server, for the browser tests and the templates. Run it to install Chromium."""

import os
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from playwright.sync_api import Browser, Page, sync_playwright

CANVAS_URL = "http://127.0.0.1:8188"
_NAMES = ("chromium", "chromium-browser", "google-chrome")
_MISSING = "Chromium is not on PATH. Install it (Debian: apt-get install chromium), or set CHROMIUM to its program."
_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",  # pages reach the local server and nothing else
]
_SETTINGS = {
    "Comfy.TutorialCompleted": True,
    "Comfy.VueNodes.Enabled": False,
    "Comfy.Locale": "en",
    "Comfy.ColorPalette": "dark",
    "Comfy.Minimap.Visible": False,
    "Comfy.Workflow.ShowMissingModelsWarning": False,
    "Comfy.VersionCompatibility.DisableWarnings": True,
    "Comfy.Notification.ShowVersionUpdates": False,
}
_READY = "() => Boolean(window.app?.extensionManager?.workflow.activeWorkflow && !app.extensionManager.spinner)"


def find_chromium() -> str | None:
    return os.environ.get("CHROMIUM") or next(filter(None, map(shutil.which, _NAMES)), None)


def install() -> None:
    if find_chromium():
        return
    if not shutil.which("apt-get") or (os.geteuid() and not shutil.which("sudo")):
        raise SystemExit(_MISSING)
    apt = [*(["sudo"] if os.geteuid() else []), "env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "-qq"]
    for command in (["update"], ["install", "--yes", "--no-install-recommends", "chromium"]):
        if subprocess.run([*apt, *command], check=False).returncode:
            raise SystemExit(_MISSING)


@contextmanager
def running_browser() -> Iterator[Browser]:
    if not (program := find_chromium()):
        raise FileNotFoundError(_MISSING)
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=program, args=_FLAGS) as browser:
        yield browser


def open_comfyui(browser: Browser, url: str, settings: dict[str, Any] | None = None) -> Page:
    """A page with the frontend ready. `settings` are ComfyUI's, and stay on the server."""
    page = browser.new_page(viewport={"width": 1600, "height": 1000}, reduced_motion="reduce")
    page.set_default_timeout(120_000)
    page.request.post(f"{url}/settings", data=_SETTINGS | (settings or {}))
    page.goto(url)
    wait_until_ready(page)
    return page


def wait_until_ready(page: Page) -> None:
    page.wait_for_function(_READY)


if __name__ == "__main__":
    install()
