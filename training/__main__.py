"""`python -m training OUT_FOLDER`"""

import argparse
import sys
from pathlib import Path
from statistics import fmean

import torch

from flux_core import FluxError

from .stages import Recipe, train


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        "python -m training",
        description="Train a miniature Fill transformer, then its FLUX-Text adapter.",
    )
    parser.add_argument("folder", type=Path, help="receives both files, and the encoded scenes for a later run")
    for name, default in vars(Recipe()).items():
        parser.add_argument(
            f"--{name.replace('_', '-')}", type=int, default=default, metavar="N", help="default: %(default)s"
        )
    parser.add_argument("--device", help="cpu or cuda; the GPU if there is one")
    parser.add_argument("--dtype", choices=("float32", "bfloat16"), help="bfloat16 is faster on a CPU that has it")
    options = vars(parser.parse_args(arguments))
    folder, device, dtype = (options.pop(name) for name in ("folder", "device", "dtype"))
    try:
        losses = train(folder, Recipe(**options), device, dtype)
    except (FluxError, OSError) as error:
        sys.exit(str(error))
    for stage, values in vars(losses).items():
        few = 1 + len(values) // 50
        print(f"{stage}: the loss went from {fmean(values[:few]):.4f} to {fmean(values[-few:]):.4f}")


if __name__ == "__main__":
    torch.set_flush_denormal(True)  # sharp attention is full of them, and they slow a CPU down
    main()
