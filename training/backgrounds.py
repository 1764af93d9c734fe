"""Random grounds to write on: float32 [side, side, 3] in 0..255."""

import cv2
import numpy as np
from numpy.random import Generator


def log_uniform(rng: Generator, low: float, high: float) -> float:
    return low * (high / low) ** rng.random()


def random_colour(rng: Generator) -> np.ndarray:
    """Half are vivid. The rest lean towards a grey, as paper, walls and night skies do."""
    vivid, grey = rng.uniform(-10, 265, 3), 275 * rng.beta(0.6, 0.6) - 10
    return (grey + (vivid - grey) * min(1, 2 * rng.random())).clip(0, 255).astype(np.float32)


def random_background(rng: Generator, side: int) -> np.ndarray:
    ground = _wash(rng, side)
    if rng.random() < 0.25:
        ground = _with_shapes(rng, ground)
    if rng.random() < 0.25:
        grain = rng.standard_normal((*rng.integers(6, side // 4, 2), 1), np.float32)
        ground += log_uniform(rng, 2, 14) * cv2.resize(grain, (side, side), interpolation=cv2.INTER_CUBIC)[..., None]
    if rng.random() < 0.15:
        ground += log_uniform(rng, 2, 20) * rng.standard_normal((side, side, rng.choice([1, 3])), np.float32)
    return ground.clip(0, 255)


def _wash(rng: Generator, side: int) -> np.ndarray:
    """One colour, or a blend towards another in any direction."""
    angle, across = rng.uniform(0, 2 * np.pi), np.linspace(-0.5, 0.5, side)
    ramp = (0.5 + np.cos(angle) * across + np.sin(angle) * across[:, None]).clip(0, 1)
    first, second = random_colour(rng), random_colour(rng)
    return (first + max(0, rng.uniform(-0.4, 1)) * ramp[..., None] * (second - first)).astype(np.float32)


def _with_shapes(rng: Generator, ground: np.ndarray) -> np.ndarray:
    side = len(ground)
    for _ in range(round(log_uniform(rng, 1, 40))):
        centre, radius, colour = rng.uniform(0, side, 2), log_uniform(rng, 5, side / 3), random_colour(rng).tolist()
        if rng.random() < 0.4:
            cv2.circle(ground, centre.astype(int).tolist(), round(radius), colour, cv2.FILLED)
        else:
            cv2.fillPoly(ground, [rng.normal(centre, radius, (4, 2)).astype(np.int32)], colour)
    return cv2.GaussianBlur(ground, (0, 0), log_uniform(rng, 0.5, 4))
