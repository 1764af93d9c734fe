"""What each command does. Inputs are checked first, and models load last."""

import sys
from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import fields, replace
from functools import partial
from pathlib import Path
from typing import Any

from torch import Tensor
from tqdm import tqdm

from .bundled import DEMO, DEMO_FILES
from .editing import Edit
from .errors import FluxError
from .model.survey import ModelFolder, choose_files
from .options import EditOptions, Progress
from .picture_files import check_output, read_mask, read_picture, write_picture
from .pictures import check_mask, side_by_side
from .pipeline import Pipeline
from .text.find import find_text, parse_pairs
from .text.masks import LINE_BREAK, regions_from_mask
from .text.ocr_models import PACKAGES, ocr_installed
from .text.regions import Region, read_regions

_DEMO_OUTPUT = Path("fluxscribe-demo.png")
_REWORK_SHARE = 0.75


@contextmanager
def progress_bar(unit: str = "step") -> Iterator[Progress]:
    bars: list[tqdm] = []  # made at the first report, so that a refusal is the only thing printed

    def report(done: int, total: int) -> None:
        if not bars:
            bars.append(tqdm(total=total, unit=unit))
        bars[0].total = total
        bars[0].update(done - bars[0].n)

    try:
        yield report
    finally:
        for bar in bars:
            bar.close()


def loader(arguments: Namespace, editing: bool) -> Callable[[], Pipeline]:
    """Chooses the files now and loads them when called, here or on a worker."""
    named = {role: getattr(arguments, role) for role in DEMO_FILES}
    folder = ModelFolder(arguments.models) if arguments.models and not arguments.demo else None
    files = choose_files(named, DEMO_FILES if arguments.demo else folder, editing)
    loras = [((folder.named(name) if folder else Path(name)).resolve(), strength) for name, strength in arguments.lora]
    settings: dict[str, Any] = {
        name: getattr(arguments, name) for name in ("device", "dtype", "weight_dtype", "compile")
    }
    settings.update(files)
    return partial(Pipeline.load, **settings, memory_gib=arguments.memory, loras=loras)


def edit_options(arguments: Namespace, **fixed: Any) -> EditOptions:
    given = {field.name: getattr(arguments, field.name) for field in fields(EditOptions) if field.name in arguments}
    return EditOptions(**given | fixed)


def demo(arguments: Namespace) -> int:
    check_output(_DEMO_OUTPUT)
    before = read_picture(DEMO / "demo.png").pixels
    pending = Edit(before, read_regions(DEMO / "demo.json"), edit_options(arguments, caption="gold text"))
    with progress_bar() as progress:
        result = Pipeline.demo().finish([pending], progress)
    write_picture(_DEMO_OUTPUT, side_by_side(before, result.image))
    print(f"{result.summary}\nWrote {_DEMO_OUTPUT}: before and after, painted by the miniature.")
    return 0


def generate(arguments: Namespace) -> int:
    check_output(arguments.output, [arguments.image, arguments.mask])
    source = read_picture(arguments.image) if arguments.image else None
    mask = read_mask(arguments.mask) if arguments.mask else None
    height, width = source.pixels.shape[1:3] if source else (1024, 1024)
    usual: dict[str, Any] = {
        "width": width,
        "height": height,
        "denoise": _REWORK_SHARE if source and mask is None else 1.0,
    }
    settings = {name: value if (given := getattr(arguments, name)) is None else given for name, value in usual.items()}
    settings |= {name: getattr(arguments, name) for name in ("prompt", "steps", "guidance", "seed", "speed")}
    pipeline = loader(arguments, editing=False)()
    with progress_bar() as progress:
        picture = pipeline.generate(**settings, image=source.pixels if source else None, mask=mask, progress=progress)
    write_picture(arguments.output, picture, like=source)
    print(f"Wrote {arguments.output}")
    return 0


def edit(arguments: Namespace) -> int:
    check_output(arguments.output, [arguments.image, arguments.mask, arguments.regions])
    options, load = edit_options(arguments), loader(arguments, editing=True)
    source = read_picture(arguments.image)
    pending, pipeline = Edit(source.pixels, _regions(arguments, source.pixels), options), load()
    with progress_bar() as progress:
        result = pipeline.finish([pending], progress)
    write_picture(arguments.output, result.image, like=source)
    print(f"{result.summary}\nWrote {arguments.output}")
    if options.verify and not ocr_installed():
        print(f"To have the spelling checked: python -m pip install {PACKAGES}", file=sys.stderr)
    return 0


def _regions(arguments: Namespace, image: Tensor) -> list[Region]:
    if not (arguments.regions or arguments.replace or arguments.mask):
        raise FluxError("Say where the text goes: give --regions FILE, --replace 'OLD=>NEW', or --mask with --text.")
    if bool(arguments.mask) != bool(arguments.text):
        raise FluxError("--mask and --text go together: one --text for each painted area, and --text '' to erase one.")
    lettering = {"direction": arguments.direction, "spacing": arguments.spacing}
    regions = read_regions(arguments.regions, **lettering) if arguments.regions else []
    if arguments.mask:
        mask = check_mask(read_mask(arguments.mask), image.shape[2], image.shape[1])
        texts = [text.replace(LINE_BREAK, "\n") for text in arguments.text]
        regions += [replace(region, **lettering) for region in regions_from_mask(mask, texts)]
    if arguments.replace:
        chosen = {name: value for name, value in lettering.items() if value != "auto"}
        regions += [replace(region, **chosen) for region in find_text(image, parse_pairs(arguments.replace))]
    return regions


def batch(arguments: Namespace) -> int:
    from .batch import plan_batch, run_batch, run_on_ray

    plan = plan_batch(arguments.table, arguments.output, edit_options(arguments), encoding=arguments.encoding)
    load = loader(arguments, editing=True)
    with progress_bar("picture") as progress:
        if arguments.workers is None and arguments.ray is None:
            result = run_batch(plan, load(), progress)
        else:
            result = run_on_ray(plan, load, arguments.workers, arguments.ray, progress)
    print(result.summary)
    return 1 if result.failed else 0


def check(arguments: Namespace) -> int:
    from .checkup import inventory, trial

    named = [Path(path) for role in DEMO_FILES if (path := getattr(arguments, role)) and Path(path).exists()]
    paths = (
        list(DEMO_FILES.values()) if arguments.demo else ModelFolder(arguments.models).paths if arguments.models else []
    )
    if not paths + named:
        raise FluxError("Say which files to check: give --models with ComfyUI's models folder, or --demo.")
    print(inventory(list(dict.fromkeys(paths + named)), arguments.device), flush=True)
    if arguments.run:
        options, load = edit_options(arguments, attempts=1), loader(arguments, editing=True)
        with progress_bar("edit") as progress:
            report = trial(load, options, progress)
        print(report)
    return 0


COMMANDS = {"demo": demo, "generate": generate, "edit": edit, "batch": batch, "check": check}
