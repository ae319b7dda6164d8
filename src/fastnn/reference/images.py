"""Affine distortion of images."""

import numpy as np
from scipy.ndimage import affine_transform

from fastnn._core.types import Array


def warp(images: Array, maps: Array, background: float, outputs: Array, team: object) -> None:
    for k, matrix in enumerate(maps):
        image = images[k % len(images)]
        total, known = (
            affine_transform(plane, matrix, order=1, mode="grid-constant", cval=outside)
            for plane, outside in [(np.nan_to_num(image), background), (1.0 - np.isnan(image), 1)]
        )
        outputs[k] = total / np.where(known >= 0.5, known, np.nan)
