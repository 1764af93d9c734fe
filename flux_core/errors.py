"""The one exception that the engine raises on purpose."""

import importlib
from types import ModuleType


class FluxError(Exception):
    """A refusal. Its message names the cause and the cure, and is fit to show to a user as it is."""


def optional_import(module: str, feature: str, packages: str) -> ModuleType:
    """Import a package that only one feature needs, or refuse that feature."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise FluxError(
            f"{feature} needs a package that cannot be imported ({error}). "
            f"Install it with the Python that runs Fluxscribe: python -m pip install {packages}"
        ) from error
