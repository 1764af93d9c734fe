"""RapidOCR's two networks, run straight from the files in its wheel.

RapidOCR's own wrapper downloads a model that it misses, keeps settings from one call to the next and drops the
character probabilities. A bare session does none of that, and may be run from several threads.
"""

import importlib.util
import os
import threading
import unicodedata
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from ..errors import FluxError, optional_import

Array = NDArray[Any]

DETECTOR = "PP-OCRv6_det_small.onnx"
RECOGNISER = "PP-OCRv6_rec_small.onnx"
PACKAGES = '"rapidocr>=3.10,<3.11" onnxruntime'
LINE_HEIGHT = 48
STEP_WIDTH = 8  # pixels of a 48 px line for each step of the recogniser
LINE_WIDTHS = (320, 6400)  # it was trained on lines padded to 320 px; past the upper end, memory grows too fast
DETECTOR_STRIDE = 32
TEXT_PROBABILITY, LINE_PROBABILITY = 0.3, 0.5
UNCLIP = 1.6  # the detector marks a shrunken core of each line; this is the factor that it was trained to undo

_loading = threading.Lock()


@dataclass(frozen=True)
class Character:
    text: str
    confidence: float
    position: float  # along the line, in 0..1


def _model_file(name: str) -> Path | None:
    package = importlib.util.find_spec("rapidocr")
    path = Path(package.origin).parent / "models" / name if package and package.origin else None
    return path if path and path.is_file() else None


def ocr_installed() -> bool:
    return bool(importlib.util.find_spec("onnxruntime") and _model_file(DETECTOR) and _model_file(RECOGNISER))


def require_ocr() -> None:
    if not ocr_installed():
        raise FluxError(
            "Reading text in pictures needs RapidOCR with its PP-OCRv6 models, and onnxruntime. "
            f"Install them with the Python that runs Fluxscribe: python -m pip install {PACKAGES}"
        )


@cache
def _load(name: str) -> Any:
    require_ocr()
    # The official onnxruntime builds upload usage events unless this is set before they start.
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    runtime = optional_import("onnxruntime", "Reading text in pictures", PACKAGES)
    options = runtime.SessionOptions()
    options.log_severity_level = 3
    options.enable_cpu_mem_arena = False  # an arena would hold the largest picture's memory for good
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # the sampler shares these cores
    return runtime.InferenceSession(str(_model_file(name)), options, providers=["CPUExecutionProvider"])


def _session(name: str) -> Any:
    with _loading:
        return _load(name)


def resized(pixels: Array, width: float, height: float) -> Array:
    size = max(1, round(width)), max(1, round(height))
    return cv2.resize(pixels, size, interpolation=cv2.INTER_AREA if size[1] < len(pixels) else cv2.INTER_LINEAR)


def _run(name: str, pixels: Array, least_width: int = 0) -> Array:
    planes = pixels.transpose(2, 0, 1)[None, ::-1].astype(np.float32) * 2 - 1  # both take BGR in -1..1
    planes = np.pad(planes, [(0, 0)] * 3 + [(0, max(0, least_width - planes.shape[3]))])
    return _session(name).run(None, {"x": planes})[0][0]


@cache
def alphabet() -> tuple[str, ...]:
    """The recogniser's classes. The first is CTC's blank. Wide letters and digits are only spread ones, as a rule."""
    listed = _session(RECOGNISER).get_modelmeta().custom_metadata_map["character"].split("\n")
    return ("", *(unicodedata.normalize("NFKC", c) if "０" <= c <= "ｚ" and c.isalnum() else c for c in listed), " ")


def recognise(line: Array) -> tuple[list[Character], Array]:
    """Read one level line, RGB [h, w, 3] in 0..1. Also gives the probabilities, [steps, classes]."""
    width = int(np.clip(LINE_HEIGHT * line.shape[1] / len(line), STEP_WIDTH, LINE_WIDTHS[1]))
    probabilities = _run(RECOGNISER, resized(line, width, LINE_HEIGHT), LINE_WIDTHS[0])
    best = probabilities.argmax(axis=1)
    runs = np.split(np.arange(len(best)), np.flatnonzero(np.diff(best)) + 1)
    characters = [
        Character(alphabet()[best[run[0]]], float(probabilities[run].max()), (run.mean() + 0.5) * STEP_WIDTH / width)
        for run in runs
        if best[run[0]]
    ]
    return characters, probabilities


def detect(pixels: Array, scale: float) -> list[Array]:
    """Loose rectangles around the lines of an RGB picture in 0..1, looked at `scale` times its size.

    Each is four corners [4, 2] in the picture's pixels, clockwise from any of them.
    """
    size = np.array(pixels.shape[1::-1])
    seen = np.maximum(1, np.round(size * scale / DETECTOR_STRIDE)) * DETECTOR_STRIDE
    heat = _run(DETECTOR, resized(pixels, *seen))[0]
    cores = cv2.dilate((heat > TEXT_PROBABILITY).astype(np.uint8), np.ones((2, 2), np.uint8), anchor=(0, 0))
    count, labels, boxes, _ = cv2.connectedComponentsWithStats(cores)
    rectangles = []
    for label in range(1, count):
        x, y, w, h = boxes[label, :4]
        core = labels[y : y + h, x : x + w] == label
        if min(w, h) < 4 or heat[y : y + h, x : x + w][core].mean() < LINE_PROBABILITY:
            continue
        points = (np.argwhere(core)[:, ::-1] + np.array([x + 1, y + 1])) * size / seen
        centre, (length, depth), angle = cv2.minAreaRect(points.astype(np.float32))
        growth = UNCLIP * length * depth / (length + depth)
        rectangles.append(cv2.boxPoints((centre, (length + growth, depth + growth), angle)))
    return rectangles
