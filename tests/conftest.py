import pytest
from support.models import write_parity_models, write_text_encoders
from support.server import link_models, running_server

from flux_core import Pipeline


@pytest.fixture(scope="session")
def models(tmp_path_factory):
    """Paths of the tiny random models: flux1-dev, flux1-schnell, flux1-fill, ae, flux-text-lora, t5 and clip."""
    folder = tmp_path_factory.mktemp("models")
    return write_parity_models(folder) | write_text_encoders(folder)


@pytest.fixture(scope="session")
def load(models):
    """Loads a tiny model by name, on the CPU."""

    def load_pipeline(name, **options):
        files = {"vae": models["ae"], "t5": models["t5"], "clip": models["clip"], "device": "cpu"}
        adapter = {"adapter": models["flux-text-lora"]} if name == "flux1-fill" else {}
        return Pipeline.load(**{"transformer": models[name]} | files | adapter | options)

    return load_pipeline


@pytest.fixture(scope="session")
def miniature():
    return Pipeline.demo(device="cpu")


@pytest.fixture(scope="session")
def server(models, tmp_path_factory):
    """One real ComfyUI for all tests, with the tiny models in its folders."""
    base = tmp_path_factory.mktemp("comfyui")
    link_models(base, models)
    with running_server(base, "--preview-method", "latent2rgb", "--use-pytorch-cross-attention") as running:
        yield running
