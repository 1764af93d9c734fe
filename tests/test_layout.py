"""The import direction, and what the pack promises about installing."""

import ast
import re
from pathlib import Path
from urllib.parse import unquote

import pytest
import tomllib

ROOT = Path(__file__).parent.parent
SOURCES = sorted([*ROOT.glob("flux_core/**/*.py"), *ROOT.glob("nodes/**/*.py")])
HOST_MODULES = {"comfy", "comfy_extras", "folder_paths", "latent_preview", "server"}
# A module may import from its own rank or a lower one.
RANKS = [
    {"errors", "limits", "options", "bundled"},
    {"model", "pictures", "picture_files", "deep_pictures"},
    {"sampling", "text"},
    {"backend", "local_backend", "editing"},
    {"pipeline"},
    {"batch", "checkup"},
    {"commands", "cli", "__init__", "__main__"},
]


def rank(name):
    return next(number for number, names in enumerate(RANKS) if name in names)


def imports(path):
    """The dotted parts of each import, with relative ones resolved from the root and marked by a leading '.'."""
    package = path.relative_to(ROOT).parent.parts
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = [".", *package[: len(package) - node.level + 1]] if node.level else []
            yield from ([*base, *filter(None, (node.module or "").split(".")), alias.name] for alias in node.names)


@pytest.mark.parametrize("path", SOURCES, ids=lambda path: path.relative_to(ROOT).as_posix())
def test_imports_point_down_and_are_relative(path):
    top, unit = path.relative_to(ROOT).with_suffix("").parts[:2]
    for parts in imports(path):
        assert parts[0] not in ("flux_core", "nodes")
        if top == "flux_core":
            assert parts[0] not in HOST_MODULES
            if parts[0] == ".":
                assert parts[1] == "flux_core" and rank(parts[2]) <= rank(unit), parts
                assert {unit, parts[2]} != {"sampling", "text"}


def test_manager_and_pip_install_the_same_packages():
    listed = [line for line in (ROOT / "requirements.txt").read_text().splitlines() if not line.startswith("#")]
    assert listed == tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]["dependencies"]


@pytest.mark.parametrize("page", sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]), ids=lambda page: page.name)
def test_links_in_the_docs_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        path = page.parent / unquote(target) if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.MULTILINE)
            assert anchor in [heading.lower().replace(" ", "-") for heading in headings]
