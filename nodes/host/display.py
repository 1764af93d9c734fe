"""Pictures that a node shows on the canvas."""

import secrets
from pathlib import Path
from typing import Any

import folder_paths
import torch
from PIL import Image
from torch import Tensor

from ...flux_core.pictures import to_bytes

_LONGEST_SIDE = 1536


def comparison(before: Tensor, after: Tensor) -> dict[str, list[dict[str, Any]]]:
    """The message for the before-and-after view, from the first picture of each batch."""
    return {"comparison": [_original(before) | {"after": _saved(after[0])}]}


def source(image: Tensor) -> dict[str, list[dict[str, Any]]]:
    """The message that gives the region editor a picture which no file holds."""
    return {"source": [_original(image)]}


def _original(image: Tensor) -> dict[str, Any]:
    # The file may be a reduced copy, and regions are in the full picture's pixels.
    return {"before": _saved(image[0]), "size": [image.shape[2], image.shape[1]]}


def _saved(picture: Tensor) -> dict[str, str]:
    import cv2

    folder, name = Path(folder_paths.get_temp_directory()), f"fluxscribe-{secrets.token_hex(8)}.jpg"
    folder.mkdir(parents=True, exist_ok=True)
    factor = -(-max(picture.shape[:2]) // _LONGEST_SIDE)
    size = (max(1, picture.shape[1] // factor), max(1, picture.shape[0] // factor))
    small = torch.from_numpy(cv2.resize(picture.numpy(), size, interpolation=cv2.INTER_AREA))
    Image.fromarray(to_bytes(small)).save(folder / name, quality=92)
    return {"filename": name, "subfolder": "", "type": "temp"}
