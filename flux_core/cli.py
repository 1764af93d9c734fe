"""The command line's arguments. PyTorch is imported only once they have been read, so `--help` is instant."""

import argparse
import atexit
import gc
import io
import logging
import os
import re
import sys
import warnings
from collections.abc import Sequence
from pathlib import Path

from . import options
from .errors import FluxError
from .options import EditOptions

REFUSED, INTERRUPTED = 2, 130


def _lora(text: str) -> tuple[str, float]:
    match = re.fullmatch(r"(.+):(-?\d*\.?\d+)", text)
    return (match[1], float(match[2])) if match else (text, 1.0)


def _add_models(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("models").add_argument
    add("--demo", action="store_true", help="use the bundled miniature")
    folder = os.environ.get("FLUXSCRIBE_MODELS") or None
    add("--models", type=Path, default=folder, metavar="FOLDER", help="find files in ComfyUI's models folder")
    add("--transformer", metavar="FILE", help="FLUX.1 Fill to edit; dev or schnell to generate")
    for name, title in (("vae", "the VAE"), ("t5", "T5-XXL"), ("clip", "CLIP-L"), ("adapter", "the FLUX-Text adapter")):
        add(f"--{name}", metavar="FILE", help=title)
    add("--lora", type=_lora, action="append", default=[], metavar="FILE[:STRENGTH]", help="may be repeated")
    add("--device", help="cuda, cuda:1, mps or cpu (default: the best present)")
    add("--dtype", choices=("bfloat16", "float16", "float32"), help="default: bfloat16 on a GPU")
    add("--weight-dtype", choices=options.WEIGHT_DTYPES, default="default", help="fp8 halves the memory; lossy")
    add("--memory", type=float, metavar="GIB", help="use at most this much GPU memory, and offload the rest")
    add("--compile", action="store_true", help="compile the blocks; needs Triton on a GPU")


def _add_sampling(parser: argparse.ArgumentParser, steps: int | None) -> None:
    add = parser.add_argument_group("sampling").add_argument
    add("--steps", type=int, default=steps, help=f"default: {steps or '28, and 4 for schnell'}")
    add("--speed", choices=options.SPEEDS, default="exact", help="fast reuses work between steps; lossy")
    add("--seed", type=int, default=0, help="default: 0")
    add("--guidance", type=float, default=options.DEFAULT_GUIDANCE, help="default: %(default)s")


def _add_editing(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("editing").add_argument
    add("--caption", default="", help="what the picture shows and how the text should look, in English")
    add("--attempts", type=int, default=EditOptions.attempts, help="tries for a misspelt region (default: %(default)s)")
    add("--no-verify", dest="verify", action="store_false", help="do not read the result back")
    add("--font", type=Path, metavar="FILE", help="the font of the glyph guide")
    add("--crop-mode", choices=options.CROP_MODES, default="auto", help="whole shows the model all of the picture")
    add("--feather", type=int, default=EditOptions.feather, help="the blend band in pixels (default: %(default)s)")
    add("--no-colour-match", dest="colour_match", action="store_false", help="leave the VAE's colour drift")


def _generate_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("prompt")
    add("-o", "--output", type=Path, required=True, metavar="OUT")
    add("--width", type=int, help="default: 1024, or the image's")
    add("--height", type=int, help="default: 1024, or the image's")
    add("--image", type=Path, help="start from this picture")
    add("--denoise", type=float, help="the share of it to redo (default: 0.75, or 1 with a mask)")
    add("--mask", type=Path, help="redo only the white part of it")


def _edit_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("image", type=Path)
    add("-o", "--output", type=Path, required=True, metavar="OUT")
    add("--regions", type=Path, metavar="FILE", help='JSON: [{"text": ..., "polygon": [[x, y], ...]}]')
    add("--replace", action="append", default=[], metavar="OLD=>NEW", help="find text by OCR; may be repeated")
    add("--mask", type=Path, help="a picture that is white where the text goes")
    add("--text", action="append", default=[], help="once for each painted area, in reading order; '' erases")
    add("--direction", choices=options.DIRECTIONS, default="auto", help="for regions that name none")
    add("--spacing", choices=options.SPACINGS, default="auto", help="off keeps the letters' natural width")


def _batch_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("table", type=Path, help="CSV or XLSX: image, text, and one of box, polygon, mask or find")
    add("-o", "--output", type=Path, required=True, metavar="FOLDER")
    add("--encoding", help="the CSV's, such as gbk, if a message asks for it")
    add("--workers", type=int, metavar="N", help="start this many Ray workers here, one for each GPU")
    add("--ray", metavar="ADDRESS", help="join this Ray cluster")


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="fluxscribe", description="Replace or add text in pictures with FLUX-Text.")
    add = parser.add_subparsers(dest="command", required=True).add_parser

    demo = add("demo", help="edit a sample with the bundled miniature, into the current folder")
    demo.add_argument("--demo", action="store_true", help=argparse.SUPPRESS)
    _add_sampling(demo, steps=4)

    generate = add("generate", help="make a picture with FLUX.1 dev or schnell")
    _generate_arguments(generate)
    _add_sampling(generate, steps=None)

    edit, batch = add("edit", help="write text into a picture"), add("batch", help="edit every picture in a table")
    _edit_arguments(edit)
    _batch_arguments(batch)
    for command in (edit, batch):
        _add_editing(command)

    check = add("check", help="identify your model files, and on request test them")
    check.add_argument("--run", action="store_true", help="edit built-in scenes; report spelling, time and memory")
    for command in (edit, batch, check):
        _add_sampling(command, options.DEFAULT_STEPS)
    for command in (generate, edit, batch, check):
        _add_models(command)
    return parser


def _skip_full_collections() -> None:
    """PyTorch and transformers import many lasting objects. Searching them for garbage takes over a second."""
    young, middle, _ = gc.get_threshold()
    gc.set_threshold(young, middle, 1000)
    atexit.register(gc.freeze)


def main(argv: Sequence[str] | None = None) -> int:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # a Windows pipe's code page may have no Chinese
            stream.reconfigure(errors="backslashreplace")
    arguments = build_parser().parse_args(argv)
    logging.basicConfig(format="fluxscribe: %(message)s")
    warnings.filterwarnings("ignore", module="PIL")  # we have our own limit on size, and message for damaged EXIF
    _skip_full_collections()
    try:
        from .commands import COMMANDS

        return COMMANDS[arguments.command](arguments)
    except FluxError as error:
        print(f"fluxscribe: {error}", file=sys.stderr)
        return REFUSED
    except KeyboardInterrupt:
        return INTERRUPTED
