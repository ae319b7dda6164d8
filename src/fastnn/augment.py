"""Manufactured data: altered copies of the training rows, for an estimator's `augment`."""

from dataclasses import KW_ONLY

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_array

from fastnn._core import parameters as rule
from fastnn._core.constructor import constructor
from fastnn._core.kernels import kernels
from fastnn._core.threads import thread_team
from fastnn._core.types import Array, Seed
from fastnn._core.validation import FLOATS, make_rng, require_memory

__all__ = ["RandomAffine"]

RULES = {
    "image_shape": rule.sequence_of(rule.integer(1), 2),
    "n_copies": rule.integer(1),
    "shift": rule.NON_NEGATIVE,
    "rotate": rule.number(0, 180),
    "scale": rule.number(0, 1, ends="[)"),
    "shear": rule.number(0, 90, ends="[)"),
    "background": rule.AUTO | rule.number(-np.inf, ends="(]"),
}


@constructor
class RandomAffine(BaseEstimator):
    """Copies of images, each shifted, rotated, scaled and sheared at random about its centre.

    Each amount is drawn uniformly between minus and plus its limit, and pixels are interpolated
    bilinearly. A missing pixel (NaN) moves with the image and does not spread. The defaults suit
    small images of digits.

    Parameters
    ----------
    image_shape : (int, int)
        The height and width of the image that each row holds, line by line.
    n_copies : int, default=4
        Distorted copies of each image.
    shift : float, default=0.07
        The largest shift, as a fraction of the height or the width.
    rotate : float, default=12
        The largest rotation, in degrees.
    scale : float, default=0.18
        The largest change of size, as a fraction, drawn for each axis.
    shear : float, default=12
        The largest slant, in degrees.
    background : float or "auto", default="auto"
        What lies outside the image. "auto" is the median of the corners of up to 10,000 images.
    n_threads : int, optional
        By default every core that the process may use.

    Examples
    --------
    >>> copies = RandomAffine((8, 8), n_copies=3)(np.zeros((10, 64)), rng=0)
    >>> copies.shape
    (30, 64)
    """

    image_shape: tuple[int, int]
    n_copies: int = 4
    _: KW_ONLY
    shift: float = 0.07
    rotate: float = 12
    scale: float = 0.18
    shear: float = 12
    background: float | str = "auto"
    n_threads: int | None = None

    def __call__(self, X: ArrayLike, rng: Seed = None) -> Array:
        """Distort every row of X, `n_copies` times.

        Parameters
        ----------
        X : array-like of shape (n_samples, height * width)
        rng : numpy.random.Generator or int, optional

        Returns
        -------
        ndarray of shape (n_copies * n_samples, height * width)
            Copy after copy, without the originals: row ``c * n_samples + i`` comes from row ``i``.
            It is float32 if X is, and otherwise float64.
        """
        rule.check_parameters(self, RULES)
        rows = check_array(X, dtype=FLOATS, order="C", ensure_all_finite="allow-nan")
        height, width = map(int, self.image_shape)
        if rows.shape[1] != height * width:
            raise ValueError(
                f"image_shape={self.image_shape} has {height * width} pixels, "
                f"but X has {rows.shape[1]} columns."
            )
        require_memory(int(self.n_copies) * rows.nbytes, "Augmenting", "Lower n_copies.")
        images = np.require(rows, requirements="A").reshape(-1, height, width)
        copies = np.empty((self.n_copies * len(rows), height, width), rows.dtype)
        limits = np.append(
            np.radians([self.rotate, self.shear]), [self.scale] * 2 + [self.shift] * 2
        )
        seed, warp = make_rng(rng).bit_generator.random_raw(), kernels("images", rows.dtype).warp
        with thread_team(self.n_threads) as team:
            warp(images, limits.astype(float), seed, self._outside(images), copies, team)
        return copies.reshape(len(copies), -1)

    def _outside(self, images: Array) -> float:
        if self.background != "auto":
            return float(self.background)
        corners = images[:: len(images) // 10_000 + 1, [0, 0, -1, -1], [0, -1, 0, -1]]
        known = corners[~np.isnan(corners)]
        return float(np.median(known)) if known.size else 0.0
