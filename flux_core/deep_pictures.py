"""PNG and TIFF with 16 bits a channel, which Pillow reduces to 8 and OpenCV writes without metadata."""

import io
import struct
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from PIL import ExifTags, Image, ImageFile, TiffImagePlugin

_TAG = ExifTags.Base
_SWAP_RED_AND_BLUE = [2, 1, 0, 3]
_PNG_HEADER = 33  # the signature and IHDR


def is_deep(image: ImageFile.ImageFile) -> bool:
    """For an opened file that is not loaded yet."""
    return image.format in ("PNG", "TIFF") and image.mode != "CMYK" and ";16" in str(image.tile[0][3])


def read_deep(path: Path) -> np.ndarray:
    """uint16 [H, W, 3] or, with alpha, [H, W, 4]."""
    pixels = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_UNCHANGED)  # imread fails on Unicode paths on Windows
    if pixels is None or pixels.dtype != np.uint16:
        raise ValueError("its 16-bit data cannot be decoded")
    return np.dstack([pixels] * 3) if pixels.ndim == 2 else pixels[..., _SWAP_RED_AND_BLUE[: pixels.shape[2]]]


def deep_png(pixels: np.ndarray, metadata: dict[str, Any]) -> bytes:
    """OpenCV's file for uint16 [H, W, 1, 3 or 4], with the chunks that Pillow writes for the metadata."""
    channels = pixels.shape[2]
    encoded = cv2.imencode(".png", pixels if channels == 1 else pixels[..., _SWAP_RED_AND_BLUE[:channels]])[1].tobytes()
    buffer = io.BytesIO()
    Image.new("L", (1, 1)).save(buffer, "PNG", **metadata)
    carrier, end = buffer.getvalue(), _PNG_HEADER
    while carrier[end + 4 : end + 8] != b"IDAT":
        end += 12 + int.from_bytes(carrier[end : end + 4], "big")
    return encoded[:_PNG_HEADER] + carrier[_PNG_HEADER:end] + encoded[_PNG_HEADER:]


def deep_tiff(pixels: np.ndarray, metadata: dict[str, Any]) -> bytes:
    """An uncompressed file of one strip for uint16 [H, W, 1, 3 or 4]."""
    height, width, channels = pixels.shape
    tags = TiffImagePlugin.ImageFileDirectory_v2(prefix=b"II")
    exif = Image.Exif()
    exif.load(metadata.get("exif", b""))
    tags.update({tag: exif.get_ifd(tag) if tag in (_TAG.ExifOffset, _TAG.GPSInfo) else exif[tag] for tag in exif})
    tags.update(
        {
            _TAG.ImageWidth: width,
            _TAG.ImageLength: height,
            _TAG.BitsPerSample: (16,) * channels,
            _TAG.Compression: 1,
            _TAG.PhotometricInterpretation: 1 if channels == 1 else 2,
            _TAG.StripOffsets: 0,  # Pillow adds the directory's length
            _TAG.SamplesPerPixel: channels,
            _TAG.RowsPerStrip: height,
            _TAG.StripByteCounts: pixels.nbytes,
        }
    )
    if channels == 4:
        tags[_TAG.ExtraSamples] = 2
    if "dpi" in metadata:
        tags[_TAG.XResolution], tags[_TAG.YResolution] = metadata["dpi"]
        tags[_TAG.ResolutionUnit] = 2
    if "icc_profile" in metadata:
        tags[_TAG.InterColorProfile] = metadata["icc_profile"]
    return b"II*\0" + struct.pack("<I", 8) + tags.tobytes(8) + pixels.astype("<u2").tobytes()
