"""A real ComfyUI imported into this process, for what a workflow cannot reach."""

import importlib
import sys
from types import SimpleNamespace

import pytest
import torch
from support.server import link_models

from scripts.host import host_path, import_host, import_pack


def host_attributes():
    """What each public name of the host's modules and classes is bound to."""
    modules = {name: module for name, module in sys.modules.items() if name.split(".")[0] == "comfy"}
    found = {(name, key): value for name, module in modules.items() for key, value in vars(module).items()}
    classes = [value for value in found.values() if isinstance(value, type) and value.__module__ in modules]
    found |= {(owner, key): value for owner in classes for key, value in vars(owner).items()}
    return {key: value for key, value in found.items() if callable(value)}


@pytest.fixture(scope="session")
def _host(models, tmp_path_factory):
    base = tmp_path_factory.mktemp("in-process")
    link_models(base, models)
    stock = import_host(cpu=True, use_pytorch_cross_attention=True, base_directory=str(base))
    before = host_attributes()
    pack = import_pack()

    def run(name, **inputs):
        """One of our nodes, with its defaults for the inputs left out."""
        node = pack.NODE_CLASS_MAPPINGS[name]
        for key, (kind, options) in node.INPUT_TYPES()["required"].items():
            inputs.setdefault(key, kind[0] if isinstance(kind, list) else options.get("default"))
        result = node().run(**inputs)
        return result["result"] if isinstance(result, dict) else result

    yield SimpleNamespace(
        base=base,
        stock=stock,
        comfy=sys.modules["comfy"],
        run=run,
        error=sys.modules[f"{pack.__name__}.flux_core"].FluxError,
        module=lambda name: importlib.import_module(f"{pack.__name__}.{name}"),
        replaced=lambda: [key for key, value in host_attributes().items() if before.get(key, value) is not value],
    )
    sys.path.remove(str(host_path()))


@pytest.fixture
def host(_host):
    with torch.inference_mode():  # as ComfyUI runs nodes
        yield _host
