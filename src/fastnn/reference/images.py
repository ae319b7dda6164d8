"""Random affine distortion of images."""

import numpy as np
from scipy.ndimage import affine_transform

from fastnn._core.types import Array
from fastnn.reference.streams import split_mix


def warp(
    images: Array, limits: Array, seed: int, background: float, outputs: Array, team: object
) -> None:
    shape = np.array(images.shape[1:])
    for k in range(len(outputs)):
        image, draws = images[k % len(images)], split_mix(seed + k)
        amounts = limits * [(next(draws) >> 11) / 2**52 - 1 for _ in limits]
        cos, sin, lean = np.cos(amounts[0]), np.sin(amounts[0]), np.tan(amounts[1])
        linear = [[cos, -sin], [sin + lean * cos, cos - lean * sin]] / (1 + amounts[2:4, None])
        offset = (shape - 1) / 2 - linear @ ((shape - 1) / 2 + amounts[4:] * shape)
        total, known = (
            affine_transform(plane, linear, offset, order=1, mode="grid-constant", cval=outside)
            for plane, outside in [(np.nan_to_num(image), background), (1.0 - np.isnan(image), 1)]
        )
        outputs[k] = total / np.where(known >= 0.5, known, np.nan)
