"""The settings of an edit and their defaults, shared by the nodes, the library and the command line."""

import math
from collections.abc import Callable, Collection
from dataclasses import dataclass
from numbers import Integral, Real
from pathlib import Path

from . import limits
from .errors import FluxError

SPEEDS = ("exact", "fast")
CROP_MODES = ("auto", "whole")
DIRECTIONS = ("auto", "horizontal", "vertical")
SPACINGS = ("auto", "off")
WEIGHT_DTYPES = ("default", "fp8_e4m3fn", "fp8_e4m3fn_fast", "fp8_e5m2")

DEFAULT_STEPS = 28
SCHNELL_STEPS = 4
DEFAULT_GUIDANCE = 3.5
FILL_STEPS = 50
FILL_GUIDANCE = 30.0
MAX_SEED = 2**64 - 1

Progress = Callable[[int, int], None]
"""Called with the work done so far and the total. It may raise, to cancel."""


def check_choice(name: str, value: object, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise FluxError(f"{name} is {value!r}. Choose one of: {', '.join(choices)}.")


def check_number(name: str, value: float, low: float, high: float = math.inf, whole: bool = False) -> None:
    if not isinstance(value, Integral if whole else Real) or not low <= value <= high or value == math.inf:
        span = f"of at least {low}" if high == math.inf else f"from {low} to {high}"
        raise FluxError(f"{name} is {value!r}. Give a {'whole ' if whole else ''}number {span}.")


def check_steps(steps: int) -> None:
    check_number("steps", steps, 1, whole=True)
    limits.STEPS.check(steps)


@dataclass(frozen=True)
class SampleOptions:
    steps: int = DEFAULT_STEPS
    guidance: float = DEFAULT_GUIDANCE
    seed: int = 0
    speed: str = "exact"

    def __post_init__(self) -> None:
        check_steps(self.steps)
        check_number("guidance", self.guidance, 0, 100)
        check_number("seed", self.seed, 0, MAX_SEED, whole=True)
        check_choice("speed", self.speed, SPEEDS)


@dataclass(frozen=True)
class EditOptions(SampleOptions):
    caption: str = ""
    attempts: int = 3
    verify: bool = True
    font: Path | None = None
    crop_mode: str = "auto"
    feather: int = 8
    colour_match: bool = True

    def __post_init__(self) -> None:
        super().__post_init__()
        check_number("attempts", self.attempts, 1, whole=True)
        limits.ATTEMPTS.check(self.attempts)
        check_choice("crop_mode", self.crop_mode, CROP_MODES)
        check_number("feather", self.feather, 0, 256, whole=True)
