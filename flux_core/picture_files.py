"""Read picture files upright, and write them back with their colour profile, dpi, EXIF, alpha and depth."""

import io
import logging
import os
import secrets
import struct
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import ExifTags, Image, ImageCms, ImageFile
from torch import Tensor

from . import limits
from .deep_pictures import deep_png, deep_tiff, is_deep, read_deep
from .errors import FluxError
from .pictures import check_picture

_JPEG = ("JPEG", {"quality": 95, "subsampling": 0})
_TIFF: tuple[str, dict[str, Any]] = ("TIFF", {})
FORMATS: dict[str, tuple[str, dict[str, Any]]] = {
    ".png": ("PNG", {"compress_level": 4}),
    ".jpg": _JPEG,
    ".jpeg": _JPEG,
    ".webp": ("WEBP", {"lossless": True, "exact": True, "method": 1}),
    ".tif": _TIFF,
    ".tiff": _TIFF,
    ".bmp": ("BMP", {}),
}
_READABLE = ("PNG", "JPEG", "WEBP", "TIFF", "BMP", "GIF", "AVIF")
_DEEP_WRITERS = {"PNG": deep_png, "TIFF": deep_tiff}
_log = logging.getLogger(__name__)
_TAG = ExifTags.Base
# The other tags describe how the old file stored its pixels, or hold a thumbnail with the old text.
_KEPT_TAGS = (_TAG.ImageDescription, _TAG.Make, _TAG.Model, _TAG.Software, _TAG.DateTime, _TAG.Artist, _TAG.Copyright)


@dataclass(frozen=True, eq=False)
class PictureFile:
    pixels: Tensor  # [1, H, W, 3], upright, in the colour space of `profile`
    alpha: np.ndarray | None = None  # float32 [H, W] in 0..1
    bits: int = 8
    profile: bytes | None = None
    dpi: tuple[float, float] | None = None
    exif: bytes | None = None


@contextmanager
def _opened(path: str | Path) -> Iterator[ImageFile.ImageFile]:
    Image.init()
    try:
        with Image.open(path, formats=[name for name in _READABLE if name in Image.OPEN]) as image:
            limits.PICTURE_PIXELS.check(image.width * image.height)
            _check_kind(image, path)
            yield image
    except FileNotFoundError as error:
        raise FluxError(f"There is no picture at {path}. Check the path.") from error
    except Image.DecompressionBombError as error:
        limit = limits.PICTURE_PIXELS
        raise FluxError(f"{path} has too many pixels: the limit is {limit.most:,}. {limit.cure}") from error
    except (OSError, ValueError, SyntaxError, IndexError, EOFError, ImageCms.PyCMSError) as error:
        raise FluxError(f"Cannot read {path} as a picture ({error}). Save it again as PNG or JPEG.") from error


def _check_kind(image: ImageFile.ImageFile, path: str | Path) -> None:
    if image.format != "MPO" and getattr(image, "is_animated", False):  # phones add depth maps to JPEGs as frames
        raise FluxError(f"{path} holds several frames or pages. Save the one to edit as a picture of its own.")
    if image.mode in ("F", "I", "LAB") and image.format != "PNG":
        raise FluxError(f"{path} has 32-bit or Lab pixels. Save it as RGB with 8 or 16 bits a channel.")


def _turn_needed(image: ImageFile.ImageFile) -> int:
    """The EXIF orientation that the decoders leave to us. PNG's own getexif would decode the whole file."""
    orientation = Image.Image.getexif(image).get(_TAG.Orientation, 1)
    return int(orientation) if orientation in range(2, 9) and image.format != "TIFF" else 1


def _upright(pixels: np.ndarray, orientation: int) -> np.ndarray:
    pixels = pixels.swapaxes(0, 1) if orientation >= 5 else pixels
    return pixels[:: -1 if orientation in (3, 4, 7, 8) else 1, :: -1 if orientation in (2, 3, 6, 7) else 1]


def picture_size(path: str | Path) -> tuple[int, int]:
    """The upright width and height, from the header alone."""
    with _opened(path) as image:
        return (image.height, image.width) if _turn_needed(image) >= 5 else image.size


def read_picture(path: str | Path) -> PictureFile:
    with _opened(path) as image:
        orientation, exif = _turn_needed(image), _kept_exif(image)
        profile = image.info.get("icc_profile") or None
        x, y = map(float, image.info.get("dpi", (0, 0)))
        if is_deep(image):
            samples = read_deep(Path(path))
        elif image.mode == "CMYK" and profile:
            srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB"))
            samples = np.asarray(ImageCms.profileToProfile(image, io.BytesIO(profile), srgb, outputMode="RGB"))
            profile = srgb.tobytes()
        else:
            has_alpha = image.mode in ("RGBA", "LA", "PA") or "transparency" in image.info
            samples = np.asarray(image.convert("RGBA" if has_alpha else "RGB"))
    samples, white = _upright(samples, orientation), np.iinfo(samples.dtype).max
    return PictureFile(
        pixels=torch.from_numpy(np.divide(samples[..., :3], white, dtype=np.float32, order="C"))[None],
        alpha=np.divide(samples[..., 3], white, dtype=np.float32, order="C") if samples.shape[2] == 4 else None,
        bits=8 * samples.itemsize,
        profile=profile,
        dpi=((y, x) if orientation >= 5 else (x, y)) if x > 1 and y > 1 else None,
        exif=exif,
    )


def _kept_exif(image: ImageFile.ImageFile) -> bytes | None:
    old, new = Image.Image.getexif(image), Image.Exif()
    stale = (_TAG.MakerNote, _TAG.ExifInteroperabilityOffset)  # they hold offsets into the old file
    try:
        new.update({tag: old[tag] for tag in _KEPT_TAGS if tag in old})
        for directory in (_TAG.ExifOffset, _TAG.GPSInfo):
            if entries := {tag: value for tag, value in old.get_ifd(directory).items() if tag not in stale}:
                new[directory] = entries
        return new.tobytes() if len(new) else None
    except (TypeError, AttributeError, ValueError, IndexError, struct.error) as error:
        _log.warning("The EXIF data of %s is damaged (%s) and is left out.", image.filename, error)
        return None


def read_mask(path: str | Path) -> Tensor:
    """[1, H, W] with 1 = repaint: the white of an opaque file, the hole in a picture, or strokes on a clear layer."""
    file = read_picture(path)
    brightness = file.pixels.amax(-1)
    if file.alpha is None or file.alpha.min() >= 0.5:
        return brightness
    alpha = torch.from_numpy(file.alpha)[None]
    opaque = brightness[alpha >= 0.5]
    if not len(opaque) or (len(opaque) < alpha.numel() / 2 and float(opaque.std(correction=0)) < 0.05):
        return alpha
    return 1 - alpha  # ComfyUI's mask editor saves the picture with the painted part transparent


def check_output(path: str | Path, inputs: Iterable[str | Path | None] = ()) -> None:
    """Refuse a picture that could not be written, or that would replace one of the inputs."""
    path = Path(path)
    _format(path)
    try:
        if path.is_dir():
            raise FluxError(f"The output {path} is a folder. Give the name of a file.")
        target = path.resolve()
        for source in (Path(source) for source in inputs if source is not None):
            if target.exists() and source.exists() and target.samefile(source):
                raise FluxError(f"The output {path} would overwrite the input {source}. Choose another name.")
        folder = next(parent for parent in target.parents if parent.exists())
        if not folder.is_dir() or not os.access(folder, os.W_OK):
            raise FluxError(f"Cannot write {path}: {folder} is not a folder that you may write to. Choose another.")
    except (OSError, ValueError, RuntimeError, StopIteration) as error:
        raise FluxError(f"Cannot write {path} ({error or 'no such drive'}). Choose another place.") from error


def _format(path: Path) -> tuple[str, dict[str, Any]]:
    if path.suffix.lower() not in FORMATS:
        raise FluxError(f"The output {path} has no known picture suffix. End it in one of: {', '.join(FORMATS)}.")
    return FORMATS[path.suffix.lower()]


@contextmanager
def atomic_path(path: str | Path) -> Iterator[Path]:
    """A temporary path that replaces `path` if the block succeeds, so that no half-written file is ever seen."""
    path = Path(path)
    temporary = path.parent / f".{secrets.token_hex(6)}.part{path.suffix}"
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield temporary
            temporary.replace(path)
        finally:
            temporary.unlink(missing_ok=True)
    except OSError as error:
        raise FluxError(
            f"Cannot write {path} ({error.strerror or error}). Close it if it is open, or choose another place."
        ) from error


def write_picture(path: str | Path, pixels: Tensor, like: PictureFile | None = None) -> None:
    """Write [1, H, W, 3] in the format of the suffix, keeping what that format can hold of `like`."""
    name, options = _format(Path(path))
    if len(pixels := check_picture(pixels)) != 1:
        raise FluxError(f"Got {len(pixels)} pictures for the one file {path}. Write them one at a time.")
    like = like or PictureFile(pixels)
    samples, profile = _samples(pixels[0].numpy(), like, name)
    metadata = {
        key: value for key, value in (("icc_profile", profile), ("dpi", like.dpi), ("exif", like.exif)) if value
    }
    with atomic_path(path) as temporary:
        if samples.dtype == np.uint16:
            temporary.write_bytes(_DEEP_WRITERS[name](samples, metadata))
            return
        try:
            Image.fromarray(samples[..., 0] if samples.shape[2] == 1 else samples).save(
                temporary, name, **options, **metadata
            )
        except ValueError as error:
            raise FluxError(f"{name} cannot hold this picture ({error}). Write it as .png.") from error


def _samples(colours: np.ndarray, like: PictureFile, name: str) -> tuple[np.ndarray, bytes | None]:
    """Integers [H, W, channels] for the format `name`, and the profile that is valid for them."""
    profile = like.profile
    if profile and profile[16:20] != b"RGB ":  # a grey profile fits only a grey file
        if profile[16:20] == b"GRAY" and like.alpha is None and name != "WEBP":
            colours = np.median(colours, axis=-1, keepdims=True)
        else:
            profile = None
    if like.alpha is not None and like.alpha.shape == colours.shape[:2]:
        alpha = like.alpha[..., None]
        colours = colours * alpha + (1 - alpha) if name in ("JPEG", "BMP") else np.dstack([colours, alpha])
    dtype = np.uint16 if like.bits == 16 and name in _DEEP_WRITERS else np.uint8
    scaled = colours.clip(0, 1)
    scaled *= np.iinfo(dtype).max
    return np.rint(scaled, out=scaled).astype(dtype), profile
