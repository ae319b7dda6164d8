import numpy as np
import pytest

from fastnn._core.manufactured import repeat_for_copies, with_copies
from fastnn.augment import RandomAffine

STILL = {"shift": 0, "rotate": 0, "scale": 0, "shear": 0}


def test_copies_follow_one_another_in_the_type_of_the_input(rng, dtype):
    X = rng.random((5, 12)).astype(dtype)
    X[0, 5] = np.nan
    copies = RandomAffine((3, 4), 3, **STILL)(X, rng)
    np.testing.assert_array_equal(copies, np.tile(X, (3, 1)), strict=True)


@pytest.mark.parametrize(
    ("limit", "reach"),
    [
        ({"shift": 0.1}, (4.1, 6.1)),
        ({"rotate": 30}, (10 - 10 * np.cos(np.pi / 6), 5)),
        ({"scale": 0.2}, (2, 0)),
        ({"shear": 45}, (0, 10)),
    ],
)
def test_a_spot_above_the_centre_moves_as_far_as_the_limit_allows(limit, reach):
    grid = np.indices((41, 61)).reshape(2, -1).T
    spot = np.exp(-((grid - (10, 30)) ** 2).sum(axis=1) / 4)
    copies = RandomAffine((41, 61), 300, **STILL | limit)([spot], 0)
    moves = copies @ grid / copies.sum(axis=1, keepdims=True) - (10, 30)
    np.testing.assert_allclose(np.abs(moves).max(axis=0), reach, atol=0.15)


def test_missing_pixels_neither_spread_nor_darken_their_neighbours(rng):
    X = np.ones((200, 16, 16))
    X[:, 5:11, 5:11] = np.nan
    copies = RandomAffine((16, 16))(X.reshape(200, -1), rng)
    assert np.isnan(copies).mean() == pytest.approx(np.isnan(X).mean(), rel=0.05)
    np.testing.assert_allclose(copies[~np.isnan(copies)], 1)


def test_a_seed_gives_the_same_copies_at_any_thread_count(digits):
    one, three = (RandomAffine((8, 8), n_threads=n)(digits[0], 1) for n in (1, 3))
    np.testing.assert_array_equal(one, three)


def test_a_wrong_shape_is_refused():
    with pytest.raises(ValueError, match="64 pixels, but X has 63 columns"):
        RandomAffine((8, 8))(np.zeros((2, 63)))


def test_targets_are_repeated_for_the_copies(rng):
    X = np.arange(3.0)[:, None]
    rows = with_copies(lambda X, rng: np.vstack([X, X]), X, rng)
    np.testing.assert_array_equal(rows, repeat_for_copies(X, 9))


@pytest.mark.parametrize(
    ("augment", "complaint"),
    [
        (lambda X, rng: X[1:], "whole copies"),
        (lambda X, rng: X[:, 1:], "whole copies"),
        (lambda X, rng: None, "whole copies"),
        (lambda X, rng: X * np.nan, "NaN"),
        (lambda X, rng: np.add(X, 1, out=X), "read-only"),
    ],
)
def test_a_faulty_augment_is_refused(rng, augment, complaint):
    with pytest.raises(ValueError, match=complaint):
        with_copies(augment, np.ones((3, 2)), rng)
