"""Polygons, masks and pictures that the geometry tests share."""

import math

import cv2
import numpy as np
import torch

from flux_core.text.glyphs import draw_glyphs


def box(x, y, width, height):
    """Covers exactly width x height pixels."""
    return [[x, y], [x + width - 1, y], [x + width - 1, y + height - 1], [x, y + height - 1]]


def tilted(x, y, width, height, degrees):
    """Centred on (x, y), turned clockwise, starting at the text's top-left."""
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    corners = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]]) * [width / 2, height / 2]
    return corners @ np.array([[cos, sin], [-sin, cos]]) + [x, y]


def painted(width, height, *polygons):
    mask = np.zeros((height, width), np.uint8)
    for polygon in polygons:
        cv2.fillPoly(mask, [np.rint(polygon).astype(np.int32)], 255)
    return mask


def ink(width, height, *regions, font=None):
    return draw_glyphs(width, height, regions, font)[0, ..., 0].numpy() > 0


def ink_box(pixels):
    """x, y, width, height"""
    return cv2.boundingRect(pixels.astype(np.uint8))


def bands(pixels, axis):
    """How many separate rows (axis 0) or columns (axis 1) of ink there are."""
    return int((np.diff(pixels.any(axis=1 - axis).astype(int), prepend=0) == 1).sum())


def noise(width, height, seed=0):
    return torch.from_numpy(np.random.default_rng(seed).random((1, height, width, 3), np.float32))
