"""Every kind of table gives the same model, and a wrong one is refused by name."""

import copy

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from tests.promises.variants import MAIN_VARIANTS, answers, assert_same, every, leaves, questions
from tests.zoo import train

WITH_GAPS = ("UpPropagation", "UpPropagationClassifier", "SelfOrganizingMap")


def unaligned(array):
    return np.frombuffer(b"." + array.tobytes(), array.dtype, offset=1).reshape(array.shape)


LAYOUTS = {
    "fortran": np.asfortranarray,
    "strided": lambda array: array.repeat(2, axis=-1)[..., ::2],
    "backwards": lambda array: np.flip(np.flip(array).copy()),
    "unaligned": unaligned,
    "byte-swapped": lambda array: array.astype(array.dtype.newbyteorder()),
}
KINDS = LAYOUTS | {
    "list": np.ndarray.tolist,
    "integers": lambda array: array.astype(np.int16),
    "frame": lambda array: (pd.DataFrame if array.ndim == 2 else pd.Series)(array),
}


def read_only_map(array, file):
    np.save(file, array)
    return np.load(file, mmap_mode="r")


@every(among=MAIN_VARIANTS)
def test_all_kinds_of_table_give_the_same_model_and_answers(variant, tmp_path):
    X, y = variant.data()
    X, y = X.round(), y if y is None or y.ndim == 1 else y.round()
    wanted = train(variant.make(), X, y)
    wanted_answers = answers(wanted, X, y)
    given = {kind: (as_kind(X), y if y is None else as_kind(y)) for kind, as_kind in KINDS.items()}
    given["booleans"] = X.astype(bool), y
    given["memory map"] = read_only_map(X, tmp_path / "X.npy"), y
    for kind, data in given.items():
        model = train(variant.make(), *data)
        assert_same({kind: model}, {kind: wanted})
        assert_same({kind: answers(model, *data)}, {kind: wanted_answers})


@every()
def test_input_is_neither_changed_nor_kept(variant, dtype):
    data = variant.data(dtype=dtype)
    model = train(variant.make(), *data)
    found = leaves([model, answers(model, *data)])
    assert_same(data, variant.data(dtype=dtype))
    for path, leaf in found.items():
        assert not any(np.may_share_memory(leaf, given) for given in data), path


@every(among=MAIN_VARIANTS)
@pytest.mark.parametrize("kind", [sparse.csr_array, sparse.coo_matrix])
def test_sparse_input_works_or_is_refused_by_name(variant, kind):
    X, y = variant.data()
    dense = variant.fitted()
    if variant.name in ("CompetitiveLayer", "SelfOrganizingMap"):
        assert_same(train(variant.make(), kind(X), y).predict(kind(X)), dense.predict(X))
        return
    with pytest.raises((TypeError, ValueError), match=r"(?i)sparse"):
        train(variant.make(), kind(X), y)
    with pytest.raises((TypeError, ValueError), match=r"(?i)sparse"):
        answers(dense, kind(X), y)


@every(among=MAIN_VARIANTS)
@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
def test_only_maps_and_up_propagation_take_nan_and_none_takes_infinity(variant, value):
    (X, y), model = variant.data(), variant.fitted()
    X[0, -1] = value
    if np.isnan(value) and variant.name in WITH_GAPS:
        found = leaves(answers(train(model, X, y), X, y))
        assert all(np.isfinite(leaf).all() for leaf in found.values())
        return
    for name, call in (questions(model) | {"fit": lambda *data: train(model, *data)}).items():
        if name not in ("sample", "u_matrix"):
            with pytest.raises(ValueError, match=r"NaN|inf|nan"):
                call(X, y)
    assert_same(model, variant.fitted())


@every(among=MAIN_VARIANTS)
@pytest.mark.parametrize("n_columns", [9, 11])
def test_other_columns_than_those_fitted_are_refused(variant, n_columns):
    for name, question in questions(variant.fitted()).items():
        if name not in ("sample", "u_matrix"):
            with pytest.raises(ValueError, match=r"features|channels"):
                question(*variant.data(n_columns=n_columns))


@every(among=MAIN_VARIANTS)
def test_a_bad_parameter_is_refused_by_name(variant):
    model, data = variant.make(), variant.data()
    for name in model.get_params(deep=False):
        for value in ("nonsense", np.nan, 1j, object()):
            spoilt = copy.deepcopy(model).set_params(**{name: value})
            with pytest.raises((ValueError, TypeError), match=name):
                train(spoilt, *data)
            assert not leaves(spoilt)
