import numpy as np
import pandas as pd
import pytest
from sklearn.base import BaseEstimator
from sklearn.utils import check_array

from fastnn._core.conversion import LONG_COLUMN
from fastnn._core.labels import number_labels
from fastnn._core.validation import check_samples


@pytest.mark.parametrize("n_rows", [5, LONG_COLUMN + 1])
@pytest.mark.parametrize(
    "types", ["f4 f4", "f4 i1", "f4 i8", "f8 ?", "? ?", "u1 i2", "f8", "Int64 f8", "O f4"]
)
def test_a_frame_is_read_as_scikit_learn_reads_it(rng, team, n_rows, types):
    frame = pd.DataFrame(rng.integers(99, size=(n_rows, len(types.split())))).add_prefix("x")
    frame = frame.astype(dict(zip(frame, types.split(), strict=True)))
    rows = check_samples(BaseEstimator(), frame, team, reset=True)
    assert rows.flags.c_contiguous
    np.testing.assert_array_equal(rows, check_array(frame, dtype=[float, np.float32]), strict=True)


def test_views_of_any_stride(build, rng, team):
    X = rng.normal(size=(600, 40))
    for view in X[:, :-1], X[::-2, ::3], X[:, ::-1], X.T[:, 1:], np.broadcast_to(X[0], X.shape):
        np.testing.assert_array_equal(check_samples(BaseEstimator(), view, team, reset=True), view)


@pytest.mark.parametrize(
    "classes",
    [[-3, 0, 7], [5, 10**12], [False, True], [1.0, 4.0], ["", "b", "cc"], np.int8([-128, 127])],
)
def test_labels_are_numbered_in_order(rng, classes):
    model, numbers = BaseEstimator(), rng.integers(len(classes), size=300)
    for y in np.array(classes)[numbers], pd.Series(np.array(classes)[numbers]):
        np.testing.assert_array_equal(number_labels(model, y, len(y), None, True), numbers)
        np.testing.assert_array_equal(model.classes_, classes)


@pytest.mark.parametrize("kind", ["str", "string", "category", object])
def test_a_series_of_words_is_numbered_and_a_gap_in_it_refused(kind):
    model, y = BaseEstimator(), pd.Series(["b", "a", "b", None], dtype=kind)
    np.testing.assert_array_equal(number_labels(model, y[:3], 3, None, True), [1, 0, 1])
    assert list(model.classes_) == ["a", "b"]
    with pytest.raises(ValueError, match="NaN"):
        number_labels(model, y, 4, None, True)
